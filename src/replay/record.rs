//! A line of `detect`'s output, which `eval` and `compare` read back.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Detection;
use crate::data::detection::Rle;
use crate::data::object::Box3d;
use crate::io::media::{FrameKey, Origin};
use crate::perception::locate::Located;
use crate::perception::sink::{Detected, Scanned};

/// One frame. `Display` gives its JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub key: FrameKey,
    pub width: u32,
    pub height: u32,
    pub detections: Vec<RecordedBox>,
}

/// The numbers are `f64`, as in the ROS message, so that both hold the very same values.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct RecordedBox {
    pub class_index: u32,
    pub class_name: Arc<str>,
    pub score: f64,
    #[serde(rename = "box")]
    pub corners: [f64; 4],
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub track_id: Option<u64>,
    /// Metres in `target_frame`, or else in the camera's optical frame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<[f64; 3]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Rle>,
    /// x, y and a score for each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keypoints: Vec<[f64; 3]>,
    /// Each keypoint's metres in the camera's optical frame, where it has depth.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keypoint_positions: Vec<Option<[f64; 3]>>,
    /// The centre's x and y, the width, the height and the angle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rbox: Option<[f64; 5]>,
}

impl From<&Detection> for RecordedBox {
    fn from(found: &Detection) -> Self {
        Self {
            class_index: found.class_index,
            class_name: found.class.clone(),
            score: found.score.into(),
            corners: found.bounds.corners().map(f64::from),
            track_id: found.track_id,
            position: None,
            mask: found.mask.as_ref().map(Rle::from),
            keypoints: found.keypoints.iter().map(|point| [point.x, point.y, point.score].map(f64::from)).collect(),
            keypoint_positions: Vec::new(),
            rbox: found.oriented.map(|turned| turned.numbers().map(f64::from)),
        }
    }
}

impl Record {
    fn new(origin: &Origin, (width, height): (u32, u32), detections: &[Detection]) -> Self {
        Self { key: origin.key.clone(), width, height, detections: detections.iter().map(Into::into).collect() }
    }
}

impl From<&Detected<Origin>> for Record {
    fn from(frame: &Detected<Origin>) -> Self {
        Self::new(&frame.input.tag, frame.size, &frame.detections)
    }
}

impl From<&Located<Origin>> for Record {
    fn from(frame: &Located<Origin>) -> Self {
        let mut record = Self::new(&frame.tag, frame.region.frame.into(), &frame.detections);
        for (found, position) in record.detections.iter_mut().zip(frame.positions.iter().flatten()) {
            let placed = position.as_ref().ok().zip(frame.in_target.as_ref().ok());
            found.position = placed.map(|(position, camera)| position.seen_from(&camera.pose).0.into());
        }
        for (found, metres) in record.detections.iter_mut().zip(&frame.keypoints) {
            found.keypoint_positions.clone_from(metres);
        }
        record
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

/// The line of a lidar's sweep.
pub(crate) fn of_sweep(
    Scanned { input, boxes, pillars, left_out, .. }: &Scanned<Origin>,
) -> Result<String, serde_json::Error> {
    #[derive(Serialize)]
    struct Found<'a> {
        class_index: u32,
        class_name: &'a str,
        score: f64,
        box_3d: [f64; 7],
        #[serde(skip_serializing_if = "Option::is_none")]
        velocity: Option<[f64; 2]>,
    }

    #[derive(Serialize)]
    struct Line<'a> {
        #[serde(flatten)]
        key: &'a FrameKey,
        points: u64,
        pillars: usize,
        points_left_out: u64,
        pillars_left_out: u64,
        detections: Vec<Found<'a>>,
    }

    let detections = boxes.iter().map(|Box3d { cuboid, velocity, .. }| Found {
        class_index: cuboid.label.class_index,
        class_name: &cuboid.label.class,
        score: cuboid.label.score.into(),
        box_3d: cuboid.numbers(),
        velocity: velocity.map(|(velocity, _)| velocity.xy().into()),
    });
    serde_json::to_string(&Line {
        key: &input.tag.key,
        points: input.reading.sweeps.iter().map(|sweep| u64::from(sweep.count())).sum(),
        pillars: *pillars,
        points_left_out: left_out.points,
        pillars_left_out: left_out.pillars,
        detections: detections.collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"{"source":"a.jpg","frame":0,"width":640,"height":480,"detections":[{"class_index":0,"class_name":"person","score":0.91,"box":[10.5,20.0,200.25,400.0],"track_id":3}]}"#;
    const FROM_BAG: &str =
        r#"{"source":"b","frame":1,"topic":"/c","stamp_ns":1700000000123456789,"width":2,"height":2,"detections":[]}"#;

    #[test]
    fn lines_are_written_as_they_were_read() {
        for line in [LINE, FROM_BAG] {
            assert_eq!(serde_json::from_str::<Record>(line).unwrap().to_string(), line);
        }
    }
}
