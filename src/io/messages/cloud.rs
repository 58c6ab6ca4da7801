//! The points of a `PointCloud2` in any driver's layout, and clouds of our own.

use super::{Header, PointCloud2, PointField};
use crate::base::limits;
use crate::{Error, Result};

/// Where one coordinate lies in a point, and how it is stored.
#[derive(Clone, Copy)]
struct Coordinate {
    offset: usize,
    is_double: bool,
    is_bigendian: bool,
}

impl Coordinate {
    fn read(self, point: &[u8]) -> Option<f32> {
        let bytes = point.get(self.offset..)?;
        Some(match (self.is_double, self.is_bigendian) {
            (false, false) => f32::from_le_bytes(*bytes.first_chunk()?),
            (false, true) => f32::from_be_bytes(*bytes.first_chunk()?),
            (true, false) => f64::from_le_bytes(*bytes.first_chunk()?) as f32,
            (true, true) => f64::from_be_bytes(*bytes.first_chunk()?) as f32,
        })
    }
}

impl<'a> PointCloud2<'a> {
    /// A cloud of `height` rows, whose `fields` are each a name and a type of four bytes, in this machine's order.
    pub(crate) fn packed(
        header: &Header,
        fields: &[(&str, u8)],
        (width, height): (u32, u32),
        data: &'a [u8],
    ) -> Self {
        let point_step = 4 * fields.len() as u32;
        let field = |(&(name, datatype), offset): (&(&str, u8), u32)| PointField {
            name: name.into(),
            offset,
            datatype,
            count: 1,
        };
        Self {
            header: header.clone(),
            height,
            width,
            fields: fields.iter().zip((0..).step_by(4)).map(field).collect(),
            is_bigendian: cfg!(target_endian = "big"),
            point_step,
            row_step: point_step * width,
            data,
            is_dense: true,
        }
    }

    /// The x, y and z of each return. Drivers mark a beam that had none with NaN or with zeros, whatever
    /// `is_dense` says, and those are left out.
    pub(crate) fn points(&self) -> Result<Vec<[f32; 3]>> {
        let count = u64::from(self.width) * u64::from(self.height);
        limits::POINTS.check(count)?;
        if count == 0 {
            return Ok(Vec::new());
        }
        let [x, y, z] = [self.coordinate("x")?, self.coordinate("y")?, self.coordinate("z")?];
        let (step, height) = (self.point_step as usize, self.height as usize);
        let row = self.width as usize * step;
        // Some drivers leave `row_step` unset in a cloud of one row, which has no use for it.
        let row_step = if height == 1 { row } else { self.row_step as usize };
        if row_step < row {
            return Err(self.refuse(format!("has a row_step of {row_step} bytes, and a row takes {row}")));
        }
        let needed = row_step * (height - 1) + row;
        let Some(data) = self.data.get(..needed) else {
            return Err(self.refuse(format!("has {} bytes, and needs {needed}", self.data.len())));
        };
        let read = |point: &[u8]| Some([x.read(point)?, y.read(point)?, z.read(point)?]);
        let is_return = |point: &[f32; 3]| point.iter().all(|axis| axis.is_finite()) && *point != [0.0; 3];
        let mut points = Vec::with_capacity(count as usize);
        for padded in data.chunks(row_step) {
            points.extend(padded[..row].chunks_exact(step).filter_map(read).filter(is_return));
        }
        Ok(points)
    }

    fn coordinate(&self, name: &str) -> Result<Coordinate> {
        let mut named = self.fields.iter().filter(|field| field.name == name);
        let field = match (named.next(), named.next()) {
            (Some(field), None) => field,
            (Some(_), Some(_)) => return Err(self.refuse(format!("has two fields `{name}`"))),
            (None, _) => return Err(self.refuse(format!("has no field `{name}`"))),
        };
        let size = match field.datatype {
            PointField::FLOAT32 => 4,
            PointField::FLOAT64 => 8,
            other => {
                return Err(
                    self.refuse(format!("has `{name}` as datatype {other}, not float32 (7) or float64 (8)"))
                );
            }
        };
        let (offset, step) = (field.offset as usize, self.point_step as usize);
        if offset + size > step {
            return Err(
                self.refuse(format!("has `{name}` at byte {offset}, beyond its point_step of {step}"))
            );
        }
        Ok(Coordinate { offset, is_double: size == 8, is_bigendian: self.is_bigendian })
    }

    fn refuse(&self, problem: String) -> Error {
        Error::Invalid(format!("the {}x{} point cloud {problem}", self.width, self.height))
    }
}
