//! Constant tensors, and the budget that bounds the time and memory spent on them.

use std::cell::Cell;
use std::rc::Rc;

use super::refusal::{Result, damaged};
use crate::base::limits;

/// Counts the values that an import makes or copies. None is ever given back.
pub(super) struct Budget {
    spent: Cell<usize>,
    /// What a file may spend for its size alone, since its weights are copied a few times.
    allowance: usize,
}

impl Budget {
    pub(super) fn new(file_bytes: usize) -> Self {
        Self { spent: Cell::new(0), allowance: 2 * file_bytes }
    }

    pub(super) fn spend(&self, values: usize) -> Result<()> {
        let spent = self.spent.get().saturating_add(values);
        self.spent.set(spent);
        limits::FOLDED_VALUES.check(spent.saturating_sub(self.allowance))?;
        Ok(limits::MODEL_BYTES.check(4 * spent)?)
    }
}

/// The number of elements. A shape that passes has strides that cannot overflow.
pub(super) fn volume(dims: &[usize]) -> Result<usize> {
    limits::AXES.check(dims.len())?;
    limits::TENSOR_ELEMENTS.check(dims.iter().fold(1usize, |all, &dim| all.saturating_mul(dim.max(1))))?;
    Ok(dims.iter().product())
}

/// Numbers from the file as a shape.
pub(super) fn lengths(numbers: &[i64]) -> Result<Vec<usize>> {
    let Ok(dims) = numbers.iter().map(|&number| number.try_into()).collect::<std::result::Result<Vec<_>, _>>() else {
        return damaged(format!("{numbers:?} has a negative length"));
    };
    volume(&dims).map(|_| dims)
}

/// An axis that may count from the end.
pub(super) fn axis(index: i64, rank: usize) -> Result<usize> {
    match usize::try_from(if index < 0 { index + rank as i64 } else { index }) {
        Ok(axis) if axis < rank => Ok(axis),
        _ => damaged(format!("it names axis {index} of {rank}")),
    }
}

/// The shape of arithmetic on tensors of these two shapes.
pub(super) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let length = |dims: &[usize], back: usize| dims.iter().rev().nth(back).copied().unwrap_or(1);
    let joined = |back| match (length(a, back), length(b, back)) {
        (1, other) | (other, 1) => Ok(other),
        (first, second) if first == second => Ok(first),
        _ => damaged(format!("the shapes {a:?} and {b:?} do not fit together")),
    };
    (0..a.len().max(b.len())).rev().map(joined).collect()
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Held as `f32`.
    Float,
    /// Held as `i32`, which saturates.
    Whole,
}

/// How one axis of a result runs through the elements of its source.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub count: usize,
    pub stride: isize,
}

/// A tensor in row-major order. Its clones share their values.
#[derive(Clone)]
pub(super) struct Array {
    dims: Vec<usize>,
    pub kind: Kind,
    bits: Rc<Vec<u32>>,
}

impl Array {
    /// Takes each element from its index.
    pub(super) fn from_fn(dims: Vec<usize>, kind: Kind, budget: &Budget, value: impl Fn(usize) -> f64) -> Result<Self> {
        let count = volume(&dims)?;
        budget.spend(count)?;
        let bits = (0..count).map(value).map(|value| match kind {
            Kind::Float => (value as f32).to_bits(),
            Kind::Whole => (value as i32).cast_unsigned(),
        });
        Ok(Self { dims, kind, bits: Rc::new(bits.collect()) })
    }

    pub(super) fn dims(&self) -> &[usize] {
        &self.dims
    }

    pub(super) fn len(&self) -> usize {
        self.bits.len()
    }

    pub(super) fn get(&self, index: usize) -> f64 {
        match self.kind {
            Kind::Float => f32::from_bits(self.bits[index]).into(),
            Kind::Whole => self.bits[index].cast_signed().into(),
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = f64> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub(super) fn scalar(&self) -> Result<f64> {
        if self.len() == 1 { Ok(self.get(0)) } else { damaged(format!("{:?} is not one number", self.dims)) }
    }

    /// A short list, such as a shape or the padding of each axis.
    pub(super) fn ints(&self) -> Result<Vec<i64>> {
        limits::AXES.check(self.len())?;
        Ok(self.values().map(|value| (value as i32).into()).collect())
    }

    pub(super) fn reshaped(&self, dims: Vec<usize>) -> Result<Self> {
        if volume(&dims)? != self.len() {
            return damaged(format!("{:?} cannot become {dims:?}", self.dims));
        }
        Ok(Self { dims, kind: self.kind, bits: self.bits.clone() })
    }

    /// Each axis, read whole.
    pub(super) fn runs(&self) -> Vec<Run> {
        let stride = |axis: usize| self.dims[axis + 1..].iter().product::<usize>() as isize;
        self.dims.iter().enumerate().map(|(axis, &count)| Run { count, stride: stride(axis) }).collect()
    }

    /// The elements that `runs` reach from `start`, in the shape `dims`. They must all lie inside this array.
    /// Slices, transposes, tiles and broadcasts differ only in their runs.
    pub(super) fn gather(&self, start: isize, runs: &[Run], dims: Vec<usize>, budget: &Budget) -> Result<Self> {
        let count = volume(&dims)?;
        budget.spend(count)?;
        let runs: Vec<_> = runs.iter().rev().filter(|run| run.count != 1).collect();
        let (mut bits, mut steps, mut at) = (Vec::with_capacity(count), vec![0; runs.len()], start);
        for _ in 0..count {
            bits.push(self.bits[at as usize]);
            for (run, step) in runs.iter().zip(&mut steps) {
                (*step, at) = (*step + 1, at + run.stride);
                if *step < run.count {
                    break;
                }
                (*step, at) = (0, at - run.stride * run.count as isize);
            }
        }
        Ok(Self { dims, kind: self.kind, bits: Rc::new(bits) })
    }

    /// Repeats the axes of length 1, to give a shape that [`broadcast`] made from this one.
    pub(super) fn stretched(&self, dims: &[usize], budget: &Budget) -> Result<Self> {
        if volume(dims)? == self.len() {
            return self.reshaped(dims.into());
        }
        let mut runs: Vec<_> = dims.iter().map(|&count| Run { count, stride: 0 }).collect();
        for (run, own) in runs.iter_mut().rev().zip(self.runs().iter().rev()) {
            run.stride = if own.count == 1 { 0 } else { own.stride };
        }
        self.gather(0, &runs, dims.into(), budget)
    }

    /// Joins `parts` along `axis`, to give the shape `dims` that they add up to.
    pub(super) fn concat(parts: &[Self], axis: usize, dims: Vec<usize>, budget: &Budget) -> Result<Self> {
        let (count, rows) = (volume(&dims)?, dims[..axis].iter().product::<usize>());
        budget.spend(count + rows * parts.len())?;
        let mut bits = Vec::with_capacity(count);
        for row in 0..rows {
            for part in parts {
                let length = part.len() / rows;
                bits.extend_from_slice(&part.bits[row * length..][..length]);
            }
        }
        Ok(Self { dims, kind: parts.first().map_or(Kind::Float, |part| part.kind), bits: Rc::new(bits) })
    }
}
