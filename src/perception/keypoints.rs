//! A frame's keypoints as a point cloud, with a row for each detection and a column for each of its points.

use std::cell::LazyCell;

use super::sink::{Output, Sink};
use crate::io::messages::{Header, PointCloud2, PointField};
use crate::{Detection, Result, Task};

const FIELDS: [&str; 6] = ["x", "y", "z", "u", "v", "score"];

/// One frame's published detections, and where their keypoints are.
pub(super) struct Poses<'a> {
    pub header: &'a Header,
    pub task: Task,
    pub detections: &'a [Detection],
    /// For each detection and each of its keypoints, in the camera's optical frame. Empty without depth.
    pub metres: &'a [Vec<Option<[f64; 3]>>],
}

impl Poses<'_> {
    /// Gives `sink` the frame's `keypoints`, if the model gives any.
    pub fn publish<S: Sink>(&self, sensor: usize, tag: &S::Tag, sink: &mut S) -> Result<()> {
        let Task::Pose { keypoints } = self.task else { return Ok(()) };
        let values = LazyCell::new(|| self.values());
        let fields = FIELDS.map(|name| (name, PointField::FLOAT32));
        let size = (keypoints as u32, self.detections.len() as u32);
        sink.publish(sensor, Output::Keypoints, tag, || PointCloud2 {
            is_dense: values.iter().all(|point| point[0].is_finite()),
            ..PointCloud2::packed(self.header, &fields, size, bytemuck::cast_slice(&values))
        })
    }

    fn values(&self) -> Vec<[f32; FIELDS.len()]> {
        let rows = self.detections.iter().enumerate().flat_map(|(row, found)| {
            found.keypoints.iter().enumerate().map(move |(column, point)| {
                let metres = self.metres.get(row).and_then(|row| row[column]);
                let [x, y, z] = metres.map_or([f32::NAN; 3], |metres| metres.map(|axis| axis as f32));
                [x, y, z, point.x, point.y, point.score]
            })
        });
        rows.collect()
    }
}
