//! The points of a `PointCloud2` in any driver's layout, and clouds of our own.

use super::{Header, PointCloud2, PointField};
use crate::base::limits;
use crate::data::cloud::{Field, Layout, kind};
use crate::{Error, Result};

impl<'a> PointCloud2<'a> {
    /// A cloud of `height` rows, whose `fields` are each a name and a type of four bytes, in this machine's order.
    pub(crate) fn packed(header: &Header, fields: &[(&str, u8)], (width, height): (u32, u32), data: &'a [u8]) -> Self {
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

    /// The x, y and z of each return, whatever `is_dense` says.
    pub(crate) fn points(&self) -> Result<Vec<[f32; 3]>> {
        Ok(self.whole_layout()?.places(self.data))
    }

    /// The [`layout`](Self::layout), if the data holds all of its points.
    pub(crate) fn whole_layout(&self) -> Result<Layout> {
        let layout = self.layout()?;
        match layout.byte_length() {
            needed if needed > self.data.len() => {
                Err(self.refuse(format!("has {} bytes, and needs {needed}", self.data.len())))
            }
            _ => Ok(layout),
        }
    }

    /// An intensity that cannot be read counts as missing, since few uses need one.
    pub(crate) fn layout(&self) -> Result<Layout> {
        let count = u64::from(self.width) * u64::from(self.height);
        limits::POINTS.check(count)?;
        if count == 0 {
            return Ok(Layout::default());
        }
        let intensity = self.field("intensity").unwrap_or_default();
        let fields = [self.coordinate("x")?, self.coordinate("y")?, self.coordinate("z")?, intensity];
        let (row, row_step) = (u64::from(self.width) * u64::from(self.point_step), self.row_step);
        // Some drivers leave `row_step` unset in a cloud of one row, which has no use for it.
        if self.height > 1 && u64::from(row_step) < row {
            return Err(self.refuse(format!("has a row_step of {row_step} bytes, and a row takes {row}")));
        }
        let (width, step, is_bigendian) = (self.width, self.point_step, self.is_bigendian.into());
        Ok(Layout { count: count as u32, width, step, row_step, fields, is_bigendian, unused: 0 })
    }

    fn coordinate(&self, name: &str) -> Result<Field> {
        match self.field(name)? {
            field @ Field { kind: kind::F32 | kind::F64, .. } => Ok(field),
            Field { kind, .. } => {
                Err(self.refuse(format!("has `{name}` as datatype {kind}, not float32 (7) or float64 (8)")))
            }
        }
    }

    fn field(&self, name: &str) -> Result<Field> {
        let mut named = self.fields.iter().filter(|field| field.name == name);
        let field = match (named.next(), named.next()) {
            (Some(field), None) => Field { offset: field.offset, kind: field.datatype.into() },
            (Some(_), Some(_)) => return Err(self.refuse(format!("has two fields `{name}`"))),
            (None, _) => return Err(self.refuse(format!("has no field `{name}`"))),
        };
        let (offset, step) = (field.offset as usize, self.point_step as usize);
        if offset + field.bytes().unwrap_or(0) > step {
            return Err(self.refuse(format!("has `{name}` at byte {offset}, beyond its point_step of {step}")));
        }
        Ok(field)
    }

    fn refuse(&self, problem: String) -> Error {
        Error::Invalid(format!("the {}x{} point cloud {problem}", self.width, self.height))
    }
}
