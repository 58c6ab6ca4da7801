//! The few tables of TFLite's FlatBuffers schema that a detector uses. Each field is verified as it is read.

use std::cell::Cell;

use flatbuffers::{Follow, ForwardsUOffset, InvalidFlatbuffer, Vector, Verifiable, Verifier, VerifierOptions};

use super::codes::Code;
use crate::base::limits;
use crate::onnx::parts::volume;
use crate::onnx::tensor::DataType;
use crate::{Error, Result};

fn damaged(error: impl std::fmt::Display) -> Error {
    let cause = error.to_string();
    Error::Invalid(format!(
        "the TFLite file is truncated or damaged ({})",
        cause.lines().next().unwrap_or_default().trim()
    ))
}

/// A table whose fields are known by their place in the schema.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Follow<'a> for Table<'a> {
    type Inner = Self;

    unsafe fn follow(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }
}

impl Verifiable for Table<'_> {
    fn run_verifier(verifier: &mut Verifier<'_, '_>, position: usize) -> Result<(), InvalidFlatbuffer> {
        verifier.visit_table(position).map(|table| _ = table.finish())
    }
}

impl<'a> Table<'a> {
    pub(super) fn root(bytes: &'a [u8]) -> Result<Self> {
        flatbuffers::root::<Table<'_>>(bytes).map_err(damaged)
    }

    pub(super) fn get<T: Follow<'a> + Verifiable + 'a>(self, place: u16) -> Result<Option<T::Inner>> {
        let (options, slot) = (VerifierOptions::default(), flatbuffers::field_index_to_field_offset(place));
        let mut verifier = Verifier::new(&options, self.bytes);
        verifier
            .visit_table(self.position)
            .and_then(|table| table.visit_field::<T>("", slot, false))
            .map_err(damaged)?;
        // SAFETY: the table, and this field as a `T`, have just been verified.
        Ok(unsafe { flatbuffers::Table::new(self.bytes, self.position).get::<T>(slot, None) })
    }

    pub(super) fn table(self, place: u16) -> Result<Option<Self>> {
        self.get::<ForwardsUOffset<Self>>(place)
    }

    pub(super) fn tables(self, place: u16) -> Result<Vec<Self>> {
        let tables = self.get::<ForwardsUOffset<Vector<'a, ForwardsUOffset<Self>>>>(place)?.unwrap_or_default();
        limits::LAYERS.check(tables.len())?;
        Ok(tables.iter().collect())
    }

    /// The bytes of a list whose items have `width` bytes each. Old files do not align such lists.
    pub(super) fn list(self, place: u16, width: usize) -> Result<&'a [u8]> {
        let Some(start) = self.get::<ForwardsUOffset<Vector<'a, u8>>>(place)? else { return Ok(&[]) };
        let offset = start.bytes().as_ptr().addr() - self.bytes.as_ptr().addr();
        self.bytes.get(offset..offset + start.len() * width).ok_or_else(|| damaged("a list runs past the end"))
    }

    /// A shape, or the tensors of one operator. `count` adds them up, since many tables may share one list.
    fn ints(self, place: u16, count: &Cell<usize>) -> Result<Vec<i64>> {
        let ints = self.list(place, 4)?.as_chunks().0;
        count.set(count.get() + ints.len());
        limits::TFLITE_ENTRIES.check(count.get())?;
        Ok(ints.iter().map(|&int| i32::from_le_bytes(int).into()).collect())
    }

    /// The bytes of a buffer. Some converters put them behind the tables, and give their place in the file.
    fn buffer(self) -> Result<&'a [u8]> {
        let (Some(start @ 2..), Some(size)) = (self.get::<u64>(1)?, self.get::<u64>(2)?) else {
            return self.list(0, 1);
        };
        let rest = self.bytes.get(start as usize..);
        rest.and_then(|rest| rest.get(..size as usize)).ok_or_else(|| damaged("a buffer runs past the end"))
    }
}

/// The types of element that detectors use.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    Common(DataType),
    I16,
}

impl Element {
    fn of(code: i8) -> Option<Self> {
        Some(Self::Common(match code {
            0 => DataType::F32,
            1 => DataType::F16,
            2 => DataType::I32,
            3 => DataType::U8,
            4 => DataType::I64,
            6 => DataType::Bool,
            7 => return Some(Self::I16),
            9 => DataType::I8,
            _ => return None,
        }))
    }

    fn bytes(self) -> usize {
        if let Self::Common(data_type) = self { data_type.bytes() } else { 2 }
    }

    fn widen(self, bytes: &[u8]) -> Vec<f32> {
        match self {
            Self::Common(data_type) => data_type.widen(bytes),
            Self::I16 => bytes.as_chunks().0.iter().map(|&pair| i16::from_le_bytes(pair).into()).collect(),
        }
    }
}

/// What a tensor's elements stand for, which settles their type in ONNX.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Floats and quantised numbers, as float32.
    Real,
    /// Indices, as int64.
    Whole,
    Truth,
}

pub(super) struct Tensor<'a> {
    pub name: &'a [u8],
    pub shape: Vec<i64>,
    /// `None` for a type that no detector uses.
    pub element: Option<Element>,
    /// Empty unless it is a constant.
    pub data: &'a [u8],
    scales: &'a [[u8; 4]],
    zeros: &'a [[u8; 8]],
    quantised_axis: usize,
}

impl Tensor<'_> {
    pub(super) fn data_type(&self) -> Option<DataType> {
        if let Element::Common(data_type) = self.element? { Some(data_type) } else { None }
    }

    pub(super) fn is_float(&self) -> bool {
        matches!(self.data_type(), Some(DataType::F32 | DataType::F16))
    }

    pub(super) fn kind(&self) -> Kind {
        match self.data_type() {
            Some(DataType::I32 | DataType::I64) if self.scales.is_empty() => Kind::Whole,
            Some(DataType::Bool) => Kind::Truth,
            _ => Kind::Real,
        }
    }

    /// The bytes that a constant takes in ONNX.
    pub(super) fn converted_bytes(&self) -> usize {
        self.data.len() / self.element.map_or(1, Element::bytes) * if self.kind() == Kind::Real { 4 } else { 8 }
    }

    /// Real = scale * (stored - zero), for one place along the quantised axis.
    pub(super) fn quantisation(&self, place: usize) -> Option<(f32, f32)> {
        let scale = self.scales.get(place).filter(|_| !self.is_float())?;
        let zero = self.zeros.get(place).or(self.zeros.first()).map_or(0, |&zero| i64::from_le_bytes(zero));
        Some((f32::from_le_bytes(*scale), zero as f32))
    }

    /// The least and the most that a quantised tensor can hold.
    pub(super) fn range(&self) -> Option<[f32; 2]> {
        let stored = match self.data_type()? {
            DataType::U8 => [0.0, 255.0],
            DataType::I8 => [-128.0, 127.0],
            _ => return None,
        };
        self.quantisation(0).map(|(scale, zero)| stored.map(|stored| scale * (stored - zero)))
    }

    /// The type of a constant that has all of its elements.
    fn stored_as(&self) -> Result<Element> {
        let is_complete = |element: &Element| {
            volume(&self.shape).and_then(|count| count.checked_mul(element.bytes() as i64))
                == Some(self.data.len() as i64)
        };
        self.element.filter(is_complete).ok_or_else(|| {
            Error::Invalid(format!(
                "a constant of the shape {:?} is missing, computed at run time, sparse or of an unknown type",
                self.shape
            ))
        })
    }

    /// The values of a constant of indices or sizes, brought into a range that is safe to multiply.
    pub(super) fn ints(&self) -> Result<Vec<i64>> {
        let safe = |int: i64| int.clamp(i32::MIN.into(), i32::MAX.into());
        Ok(match self.stored_as()? {
            Element::Common(DataType::I32) => {
                self.data.as_chunks().0.iter().map(|&int| i32::from_le_bytes(int).into()).collect()
            }
            Element::Common(DataType::I64) => {
                self.data.as_chunks().0.iter().map(|&int| safe(i64::from_le_bytes(int))).collect()
            }
            other => other.widen(self.data).into_iter().map(|value| safe(value as i64)).collect(),
        })
    }

    /// The real values of a constant.
    pub(super) fn floats(&self) -> Result<Vec<f32>> {
        let mut values = self.stored_as()?.widen(self.data);
        // Some converters give a bias the axis of its weights.
        let axis = self.quantised_axis.min(self.shape.len().saturating_sub(1));
        let run = self.shape.get(axis + 1..).and_then(volume).unwrap_or(1).max(1) as usize;
        for (place, run) in values.chunks_mut(run).enumerate() {
            if let Some((scale, zero)) = self.quantisation(place % self.scales.len().max(1)) {
                run.iter_mut().for_each(|value| *value = scale * (*value - zero));
            }
        }
        Ok(values)
    }
}

pub(super) struct Operator<'a> {
    /// `None` for an operator that is newer than our list.
    pub code: Option<Code>,
    number: i32,
    pub custom_name: &'a [u8],
    /// Tensors by index; -1 for one that is left out.
    pub inputs: Vec<i64>,
    pub outputs: Vec<i64>,
    options: Option<Table<'a>>,
    pub custom_options: &'a [u8],
}

impl<'a> Operator<'a> {
    /// A scalar of its built-in options.
    pub(super) fn option<T: Follow<'a, Inner = T> + Verifiable + Into<i64> + 'a>(
        &self,
        place: u16,
        default: i64,
    ) -> Result<i64> {
        Ok(self.options.map(|options| options.get::<T>(place)).transpose()?.flatten().map_or(default, Into::into))
    }

    /// Whether a boolean of its built-in options is set.
    pub(super) fn flag(&self, place: u16) -> Result<bool> {
        Ok(self.option::<u8>(place, 0)? != 0)
    }

    /// The first of its built-in options, where that is a float.
    pub(super) fn factor(&self) -> Result<f32> {
        Ok(self.options.map(|options| options.get::<f32>(0)).transpose()?.flatten().unwrap_or(0.0))
    }

    pub(super) fn name(&self) -> String {
        match (self.custom_name, self.code) {
            ([], Some(code)) => code.to_string(),
            ([], None) => format!("built-in code {}, of a newer TFLite", self.number),
            (name, _) => String::from_utf8_lossy(name).chars().take(80).collect(),
        }
    }
}

/// The first subgraph of a file.
pub(super) struct Subgraph<'a> {
    pub tensors: Vec<Tensor<'a>>,
    pub operators: Vec<Operator<'a>>,
    pub inputs: Vec<i64>,
    pub outputs: Vec<i64>,
    /// What TFLite's metadata writer says of the model; empty if it says nothing.
    pub description: &'a [u8],
}

impl<'a> Subgraph<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Result<Self> {
        if bytes.get(4..8) != Some(b"TFL3") {
            return Err(Error::Invalid("this is not a TFLite file: it lacks the mark `TFL3`".into()));
        }
        let (model, entries) = (Table::root(bytes)?, &Cell::new(0));
        let (codes, buffers) = (model.tables(1)?, model.tables(4)?);
        let graph = *model.tables(2)?.first().ok_or_else(|| damaged("it has no graph"))?;
        let entry = |tables: &[Table<'a>], index: Option<u32>| {
            tables.get(index.unwrap_or(0) as usize).copied().ok_or_else(|| damaged("an index is out of range"))
        };
        let tensor = |table: Table<'a>| {
            let (shape, quantisation) = (table.ints(0, entries)?, table.table(4)?);
            limits::AXES.check(shape.len())?;
            let elements =
                shape.iter().fold(1, |all: i64, &dim| all.saturating_mul(if dim < 0 { i64::MAX } else { dim.max(1) }));
            limits::TENSOR_ELEMENTS.check(elements)?;
            let list = |place, width| quantisation.map_or(Ok(&[][..]), |table| table.list(place, width));
            Ok(Tensor {
                name: table.list(3, 1)?,
                shape,
                element: Element::of(table.get::<i8>(1)?.unwrap_or(0)),
                data: entry(&buffers, table.get::<u32>(2)?)?.buffer()?,
                scales: list(2, 4)?.as_chunks().0,
                zeros: list(3, 8)?.as_chunks().0,
                quantised_axis: quantisation.map(|table| table.get::<u32>(6)).transpose()?.flatten().unwrap_or(0)
                    as usize,
            })
        };
        let operator = |table: Table<'a>| {
            let code = entry(&codes, table.get::<u32>(0)?)?;
            // Old files have only the first of these, and codes above 127 only the second.
            let number = i32::from(code.get::<i8>(0)?.unwrap_or(0)).max(code.get::<i32>(3)?.unwrap_or(0));
            Ok(Operator {
                code: Code::of(number),
                number,
                custom_name: code.list(1, 1)?,
                inputs: table.ints(1, entries)?,
                outputs: table.ints(2, entries)?,
                options: table.table(4)?,
                custom_options: table.list(5, 1)?,
            })
        };
        let mut description = &[][..];
        for table in model.tables(6)? {
            if table.list(0, 1)? == b"TFLITE_METADATA" {
                description = entry(&buffers, table.get::<u32>(1)?)?.buffer()?;
            }
        }
        Ok(Self {
            tensors: graph.tables(0)?.into_iter().map(tensor).collect::<Result<_>>()?,
            operators: graph.tables(3)?.into_iter().map(operator).collect::<Result<_>>()?,
            inputs: graph.ints(1, entries)?,
            outputs: graph.ints(2, entries)?,
            description,
        })
    }

    /// The tensor that the entry `place` of `list` names.
    pub(super) fn tensor(&self, list: &[i64], place: usize) -> Result<&Tensor<'a>> {
        let index = list.get(place).and_then(|&index| usize::try_from(index).ok());
        index.and_then(|index| self.tensors.get(index)).ok_or_else(|| damaged("an operator lacks a tensor"))
    }
}
