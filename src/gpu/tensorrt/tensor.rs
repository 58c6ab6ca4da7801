//! Typed, shaped memory on the GPU.

use super::{DataType, Stream};
use crate::gpu::cuda::Buffer;
use crate::{Error, Result};

/// A Rust type that a [`Tensor`] can hold.
pub trait Element: bytemuck::Pod {
    /// The type's name in a network.
    const TYPE: DataType;
}

macro_rules! elements {
    ($($type:ty => $name:ident),*) => {$(
        impl Element for $type {
            const TYPE: DataType = DataType::$name;
        }
    )*};
}

elements!(f32 => F32, half::f16 => F16, u8 => U8, i8 => I8, i32 => I32, i64 => I64);

/// A row-major tensor on the GPU. All work on it goes through the one stream that it was made for.
///
/// Its memory only ever grows, so reusing a tensor for shapes that it has held allocates nothing on the GPU.
/// It at least doubles when it grows, and is freed only with the tensor.
pub struct Tensor {
    buffer: Buffer,
    /// The most bytes that any of its shapes has needed.
    longest: usize,
    /// Freeing memory waits for all work on the GPU, so these stay. Together they are smaller than `buffer`.
    outgrown: Vec<Buffer>,
    data_type: DataType,
    shape: Vec<i64>,
    pub(super) stream: Stream,
}

fn byte_length(data_type: DataType, shape: &[i64]) -> Result<usize> {
    let length = shape.iter().try_fold(data_type.bytes(), |length, &axis| length.checked_mul(axis.try_into().ok()?));
    length.ok_or_else(|| Error::Usage(format!("no tensor can have the shape {shape:?}")))
}

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(stream: &Stream, data_type: DataType, shape: &[i64]) -> Result<Self> {
        let buffer = Buffer::new(stream, byte_length(data_type, shape)?)?;
        Ok(Self {
            longest: buffer.len(),
            outgrown: Vec::new(),
            buffer,
            data_type,
            shape: shape.into(),
            stream: stream.clone(),
        })
    }

    /// A tensor with no elements yet, as for an output.
    pub fn empty<T: Element>(stream: &Stream) -> Result<Self> {
        Self::zeros(stream, T::TYPE, &[0])
    }

    /// A copy of `values` on the GPU.
    pub fn from_slice<T: Element>(stream: &Stream, shape: &[i64], values: &[T]) -> Result<Self> {
        let mut tensor = Self::empty::<T>(stream)?;
        tensor.upload(shape, values).map(|()| tensor)
    }

    /// Replaces its shape and its values.
    pub fn upload<T: Element>(&mut self, shape: &[i64], values: &[T]) -> Result<()> {
        self.check_type::<T>()?;
        if byte_length(T::TYPE, shape)? != size_of_val(values) {
            return Err(Error::Usage(format!("{} values do not fill the shape {shape:?}", values.len())));
        }
        self.resize(shape)?;
        self.write_bytes(bytemuck::cast_slice(values))
    }

    /// Waits for the work on its stream, and copies its values to the host. A `Bool` tensor reads as `u8`.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.check_type::<T>()?;
        Ok(bytemuck::pod_collect_to_vec(&self.to_bytes()?))
    }

    /// Gives it another shape. Its values stay as they lie in memory, unless it has to grow: then they are zeros.
    pub fn resize(&mut self, shape: &[i64]) -> Result<()> {
        let length = byte_length(self.data_type, shape)?;
        if length > self.buffer.len() {
            let larger = Buffer::new(&self.stream, length.max(2 * self.buffer.len()))?;
            self.outgrown.push(std::mem::replace(&mut self.buffer, larger));
        } else if length > self.longest {
            self.buffer.clear(&self.stream)?;
        }
        self.longest = self.longest.max(length);
        shape.clone_into(&mut self.shape);
        Ok(())
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[i64] {
        &self.shape
    }

    /// The type of its elements.
    pub fn data_type(&self) -> DataType {
        self.data_type
    }

    /// Its CUDA device address, for kernels of your own on its stream. It changes when the tensor grows.
    pub fn address(&self) -> u64 {
        self.buffer.address()
    }

    pub(crate) fn write_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.write(&self.stream, bytes)
    }

    pub(crate) fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; byte_length(self.data_type, &self.shape)?];
        self.buffer.read(&self.stream, &mut bytes).map(|()| bytes)
    }

    fn check_type<T: Element>(&self) -> Result<()> {
        match (self.data_type, T::TYPE) {
            (own, asked) if own == asked => Ok(()),
            (DataType::Bool, DataType::U8) => Ok(()),
            (own, asked) => Err(Error::Usage(format!("the tensor holds {own}, not {asked}"))),
        }
    }
}

impl std::fmt::Debug for Tensor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Tensor({} {:?})", self.data_type, self.shape)
    }
}

#[cfg(test)]
mod needs_gpu {
    use super::*;

    #[test]
    #[ignore = "needs a GPU"]
    fn tensor_that_grows_step_by_step_seldom_moves_and_is_zeros_each_time() -> Result<()> {
        let mut tensor = Tensor::empty::<u8>(&Stream::new(0)?)?;
        let mut addresses = std::collections::BTreeSet::new();
        for length in 1..=1024 {
            tensor.resize(&[length as i64])?;
            assert_eq!(tensor.to_vec::<u8>()?, vec![0; length]);
            tensor.upload(&[length as i64], &vec![7u8; length])?;
            addresses.insert(tensor.address());
        }
        assert_eq!(addresses.len(), 11);
        Ok(())
    }
}
