//! What is known of the type, shape and values of a graph's tensors. `infer` works it out.

use std::collections::HashMap;

use super::parts::volume;
use super::proto::{Tensor, elem};

/// Values are followed only in tensors as small as a shape.
const MAX_VALUES: i64 = 32;
/// Keeps the product of any two dimensions inside an `i64`.
pub(super) const MAX_DIMENSION: i64 = i32::MAX as i64;

/// What is known of one tensor.
#[derive(Clone, Debug, Default)]
pub(super) struct Fact {
    elem: i32,
    shape: Option<Vec<i64>>,
    values: Option<Vec<f64>>,
}

impl Fact {
    pub(super) fn new(elem: i32, shape: Option<Vec<i64>>, values: impl FnOnce() -> Option<Vec<f64>>) -> Self {
        let shape = shape
            .filter(|dims| dims.len() as i64 <= MAX_VALUES && dims.iter().all(|dim| (0..=MAX_DIMENSION).contains(dim)));
        let count = shape.as_deref().and_then(volume).filter(|&count| count <= MAX_VALUES);
        let values = count.and_then(|count| values().filter(|values| values.len() as i64 == count));
        Self { elem, shape, values }
    }

    pub(super) fn of(tensor: &Tensor) -> Self {
        Self::new(tensor.data_type, Some(tensor.dims.clone()), || tensor.numbers())
    }
}

/// The facts of a whole graph, by tensor name.
#[derive(Default)]
pub(crate) struct Facts(HashMap<String, Fact>);

impl Facts {
    pub(super) fn insert(&mut self, name: &str, fact: Fact) {
        self.0.insert(name.into(), fact);
    }

    pub(crate) fn elem(&self, name: &str) -> i32 {
        self.0.get(name).map_or(elem::UNKNOWN, |fact| fact.elem)
    }

    pub(crate) fn shape(&self, name: &str) -> Option<&[i64]> {
        self.0.get(name)?.shape.as_deref()
    }

    pub(crate) fn values(&self, name: &str) -> Option<&[f64]> {
        self.0.get(name)?.values.as_deref()
    }

    /// Values as integers, with "to the end" and its kin brought into a range that is safe to multiply.
    pub(crate) fn ints(&self, name: &str) -> Option<Vec<i64>> {
        Some(self.values(name)?.iter().map(|&value| i64::from(value as i32)).collect())
    }

    /// The name and element count of the largest tensor.
    pub(crate) fn largest(&self) -> Option<(&str, i64)> {
        let sizes = self
            .0
            .iter()
            .filter_map(|(name, fact)| Some((name.as_str(), volume(fact.shape.as_deref()?).unwrap_or(i64::MAX))));
        sizes.max_by_key(|&(name, size)| (size, name))
    }
}
