//! A lidar's points as a driver or a file packed them. `kernels/lidar/pillars.cu` has the twin of the reading.

use bytemuck::{Pod, Zeroable};

use crate::base::limits;
use crate::{Error, Result};

/// The types that a field may have. The numbers are those of `sensor_msgs/PointField`.
pub(crate) mod kind {
    pub const I8: u32 = 1;
    pub const U8: u32 = 2;
    pub const I16: u32 = 3;
    pub const U16: u32 = 4;
    pub const I32: u32 = 5;
    pub const U32: u32 = 6;
    pub const F32: u32 = 7;
    pub const F64: u32 = 8;
}

/// Where one number lies in a point, and its [`kind`]. Any other kind stands for a field that is not there.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Field {
    pub offset: u32,
    pub kind: u32,
}

impl Field {
    pub fn bytes(self) -> Option<usize> {
        [1, 1, 2, 2, 4, 4, 4, 8].get((self.kind as usize).checked_sub(1)?).copied()
    }

    #[inline]
    fn read(self, point: &[u8], is_bigendian: bool) -> Option<f32> {
        let bytes = point.get(self.offset as usize..)?;
        macro_rules! read {
            ($type:ty) => {{
                let bytes = *bytes.first_chunk()?;
                (if is_bigendian { <$type>::from_be_bytes(bytes) } else { <$type>::from_le_bytes(bytes) }) as f32
            }};
        }
        Some(match self.kind {
            kind::F32 => read!(f32),
            kind::F64 => read!(f64),
            kind::I8 => read!(i8),
            kind::U8 => read!(u8),
            kind::I16 => read!(i16),
            kind::U16 => read!(u16),
            kind::I32 => read!(i32),
            kind::U32 => read!(u32),
            _ => return None,
        })
    }
}

/// How the points lie in a cloud's bytes.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Layout {
    pub count: u32,
    /// The points in a row, and the distances in bytes between two points and two rows.
    pub width: u32,
    pub step: u32,
    pub row_step: u32,
    /// x, y, z and the intensity.
    pub fields: [Field; 4],
    pub is_bigendian: u32,
    pub unused: u32,
}

impl Layout {
    /// One row of points of so many little-endian `floats`, of which the first are x, y, z and the intensity.
    pub fn of_floats(count: usize, floats: u32) -> Result<Self> {
        limits::POINTS.check(count)?;
        let field = |index| Field { offset: 4 * index, kind: if index < floats { kind::F32 } else { 0 } };
        let (count, fields) = (count as u32, [0, 1, 2, 3].map(field));
        Ok(Self { count, width: count, step: 4 * floats, fields, ..Self::default() })
    }

    fn start_of(&self, index: u32) -> usize {
        (index / self.width) as usize * self.row_step as usize + (index % self.width) as usize * self.step as usize
    }

    /// The bytes from the first point to the end of the last.
    pub fn byte_length(&self) -> usize {
        self.count.checked_sub(1).map_or(0, |last| self.start_of(last) + self.step as usize)
    }

    /// The x, y and z of a point that is a return. Drivers mark a beam that had none with NaN or with zeros.
    #[inline]
    fn place(&self, point: &[u8]) -> Option<[f32; 3]> {
        let read = |axis: usize| self.fields[axis].read(point, self.is_bigendian != 0);
        Some([read(0)?, read(1)?, read(2)?])
            .filter(|place| place.iter().all(|axis| axis.is_finite()) && *place != [0.0; 3])
    }

    /// The x, y and z of each return in `bytes`, which must be long enough.
    pub fn places(&self, bytes: &[u8]) -> Vec<[f32; 3]> {
        let mut places = Vec::with_capacity(self.count as usize);
        for first in (0..self.count).step_by(self.width.max(1) as usize) {
            let points = bytes[self.start_of(first)..].chunks_exact(self.step as usize);
            places.extend(points.take(self.width as usize).filter_map(|point| self.place(point)));
        }
        places
    }
}

/// One sweep that owns its bytes, which are known to hold all of its points.
pub(crate) struct Cloud {
    bytes: Box<dyn AsRef<[u8]> + Send + Sync>,
    layout: Layout,
}

impl Cloud {
    /// Each field of `layout` must lie within its step.
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static, layout: Layout) -> Result<Self> {
        let (length, needed) = (bytes.as_ref().len(), layout.byte_length());
        limits::MESSAGE_BYTES.check(needed)?;
        match length < needed {
            true => Err(Error::Frame(format!("{} points need {needed} bytes, and there are {length}", layout.count))),
            false => Ok(Self { bytes: Box::new(bytes), layout }),
        }
    }

    /// Points of x, y, z and intensity.
    pub fn of_points(points: &[[f32; 4]]) -> Result<Self> {
        let bytes: Vec<u8> = points.as_flattened().iter().flat_map(|number| number.to_le_bytes()).collect();
        Self::new(bytes, Layout::of_floats(points.len(), 4)?)
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    pub fn bytes(&self) -> &[u8] {
        (*self.bytes).as_ref()
    }

    pub fn has_intensity(&self) -> bool {
        self.layout.fields[3].bytes().is_some()
    }

    /// The same cloud, as if it had no intensities.
    pub fn without_intensity(mut self) -> Self {
        self.layout.fields[3] = Field::default();
        self
    }

    /// The place and the intensity of the point with this `index`, if it is a return. An intensity that is missing, or
    /// is no number, is 0.
    pub fn point(&self, index: u32) -> Option<([f32; 3], f32)> {
        let point = &self.bytes()[self.layout.start_of(index)..];
        let intensity = self.layout.fields[3].read(point, self.layout.is_bigendian != 0);
        Some((self.layout.place(point)?, intensity.filter(|number| number.is_finite()).unwrap_or(0.0)))
    }
}
