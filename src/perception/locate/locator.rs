//! Pairs one camera's results with its calibration and its depth images, by stamp. No I/O and no clock.

use std::collections::VecDeque;

use super::{Calibration, Camera, DepthImage, Mounting, Position, Unlocated, View};
use crate::io::messages::{CameraInfo, Header, Image};
use crate::{Detection, Result};

/// The furthest that a depth image's stamp may be from its frame's.
pub(super) const TOLERANCE_NS: u64 = 25_000_000;
/// Where the stamps never agree exactly, a depth image this near is taken without waiting for a nearer.
const NEAR_NS: u64 = 15_000_000;
/// How many frames may wait, and how many depth images are kept for frames that are yet to come.
const BACKLOG: usize = 64;
const BACKLOG_BYTES: usize = 256 << 20;

/// Where the range comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    Depth,
    Ground(Mounting),
}

impl Method {
    /// Whether an object's mask gives it a better position than its box does.
    pub(crate) fn uses_masks(self) -> bool {
        !matches!(self, Self::Ground(_))
    }
}

/// What became of one frame.
#[derive(Debug)]
pub(crate) struct Located<T> {
    pub(crate) tag: T,
    pub(crate) header: Header,
    /// The frame's width and height.
    pub(crate) size: (u32, u32),
    pub(crate) detections: Vec<Detection>,
    /// One for each detection, or the reason why the whole frame has none.
    pub(crate) positions: Result<Vec<Result<Position, Unlocated>>, Unlocated>,
    /// For each detection, where each of its keypoints is. Empty for a frame with no depth image.
    pub(crate) keypoints: Vec<Vec<Option<[f64; 3]>>>,
}

impl<T> Located<T> {
    /// The detections that have a position. `None` where no detection could have had one, since an empty list
    /// would claim that nothing is there.
    pub(crate) fn placed(&self) -> Option<Vec<(Detection, Position)>> {
        let pairs = self.detections.iter().zip(self.positions.as_ref().ok()?);
        Some(pairs.filter_map(|(found, position)| Some((found.clone(), *position.as_ref().ok()?))).collect())
    }

    /// The frame's reason, or one for each detection that has no position.
    pub(crate) fn problems(&self) -> impl Iterator<Item = &Unlocated> {
        let of_boxes = self.positions.iter().flatten().filter_map(|position| position.as_ref().err());
        self.positions.as_ref().err().into_iter().chain(of_boxes)
    }
}

#[derive(Debug)]
struct WaitingFrame<T> {
    tag: T,
    header: Header,
    size: (u32, u32),
    detections: Vec<Detection>,
}

type StampedDepth = (i64, Result<DepthImage<'static>, Unlocated>);

/// Takes a camera's three streams in any interleaving. Each frame comes out once, in order.
///
/// A frame waits until it has a calibration and any depth image that it needs. It stops waiting when a later
/// frame has those, or when the backlog is full.
#[derive(Debug)]
pub(crate) struct Locator<T> {
    method: Method,
    view: View,
    calibration: Option<Result<Calibration, Unlocated>>,
    frames: VecDeque<WaitingFrame<T>>,
    depths: VecDeque<StampedDepth>,
    last_frame_ns: Option<i64>,
    /// Whether the last pair had the very same stamp, so that the next is worth waiting for.
    synchronised: bool,
}

impl<T> Locator<T> {
    pub(crate) fn new(method: Method, view: View) -> Self {
        Self {
            method,
            view,
            calibration: None,
            frames: VecDeque::new(),
            depths: VecDeque::new(),
            last_frame_ns: None,
            synchronised: false,
        }
    }

    pub(crate) fn method(&self) -> Method {
        self.method
    }

    /// The newest calibration holds until another comes.
    pub(crate) fn camera_info(&mut self, info: &CameraInfo) -> Vec<Located<T>> {
        // A frame may arrive just before its own `CameraInfo`, and keeps waiting for it. Frames that are older
        // than the first calibration get no positions, since those would come too late to be of use.
        let from = info.header.stamp.ns() - TOLERANCE_NS as i64;
        let stale = self.frames.iter().take_while(|frame| frame.header.stamp.ns() < from).count();
        let mut done = self.release(if self.calibration.is_none() { stale } else { 0 });
        self.calibration = Some(Calibration::from_message(info, self.view));
        done.append(&mut self.release_ready());
        done
    }

    pub(crate) fn depth(&mut self, image: &Image<'_>) -> Vec<Located<T>> {
        if self.method != Method::Depth {
            return Vec::new();
        }
        let stamp = image.header.stamp.ns();
        self.synchronised |= self.last_frame_ns == Some(stamp);
        self.depths.retain(|(other, _)| *other != stamp);
        self.depths.push_back((stamp, DepthImage::from_message(image)));
        let done = self.release_ready();
        let bytes = |depths: &VecDeque<StampedDepth>| -> usize {
            depths.iter().flat_map(|(_, depth)| depth).map(DepthImage::bytes).sum()
        };
        while self.depths.len() > BACKLOG || (self.depths.len() > 1 && bytes(&self.depths) > BACKLOG_BYTES) {
            self.depths.pop_front();
        }
        done
    }

    /// Takes the published boxes of a frame of `size`, as width and height.
    pub(crate) fn detections(
        &mut self,
        tag: T,
        header: Header,
        size: (u32, u32),
        detections: Vec<Detection>,
    ) -> Vec<Located<T>> {
        self.last_frame_ns = Some(header.stamp.ns());
        self.frames.push_back(WaitingFrame { tag, header, size, detections });
        self.release_ready()
    }

    /// Settles the frames that still wait, with what there is.
    pub(crate) fn finish(&mut self) -> Vec<Located<T>> {
        self.release(self.frames.len())
    }

    /// What the waiting frames lack, if any wait.
    pub(crate) fn waiting_for(&self) -> Option<Unlocated> {
        self.frames.front().map(|frame| self.camera(frame).err().unwrap_or(Unlocated::NoDepthImage))
    }

    fn camera(&self, frame: &WaitingFrame<T>) -> Result<Camera, Unlocated> {
        let calibration = self.calibration.as_ref().ok_or(Unlocated::NoCameraInfo)?;
        Camera::new(calibration.as_ref().map_err(Clone::clone)?, self.view, frame.size)
    }

    fn nearest_depth(&self, stamp: i64) -> Option<&StampedDepth> {
        let gap = |depth: &&StampedDepth| depth.0.abs_diff(stamp);
        self.depths.iter().filter(|depth| gap(depth) <= TOLERANCE_NS).min_by_key(gap)
    }

    fn is_ready(&self, frame: &WaitingFrame<T>) -> bool {
        let stamp = frame.header.stamp.ns();
        let paired = || {
            self.nearest_depth(stamp).is_some_and(|(nearest, _)| {
                let none_nearer_to_come = self.depths.back().is_some_and(|(newest, _)| *newest >= stamp);
                let gap = nearest.abs_diff(stamp);
                gap == 0 || none_nearer_to_come || (!self.synchronised && gap <= NEAR_NS)
            })
        };
        self.calibration.is_some()
            && (self.method != Method::Depth || self.camera(frame).is_err() || paired())
    }

    fn release_ready(&mut self) -> Vec<Located<T>> {
        let ready = self.frames.iter().rposition(|frame| self.is_ready(frame)).map_or(0, |last| last + 1);
        self.release(ready.max(self.frames.len().saturating_sub(BACKLOG)))
    }

    fn release(&mut self, count: usize) -> Vec<Located<T>> {
        let mut done = Vec::with_capacity(count);
        while done.len() < count
            && let Some(frame) = self.frames.pop_front()
        {
            let (positions, keypoints) =
                (self.place(&frame), self.place_keypoints(&frame).unwrap_or_default());
            let stamp = frame.header.stamp.ns();
            if let Some(&(paired, _)) = self.nearest_depth(stamp) {
                self.synchronised = paired == stamp;
                self.depths.retain(|(other, _)| *other >= paired);
            }
            let WaitingFrame { tag, header, size, detections } = frame;
            done.push(Located { tag, header, size, detections, positions, keypoints });
        }
        done
    }

    fn place(&self, frame: &WaitingFrame<T>) -> Result<Vec<Result<Position, Unlocated>>, Unlocated> {
        let camera = self.camera(frame)?;
        let detections = frame.detections.iter();
        Ok(match &self.method {
            Method::Ground(mounting) => {
                detections.map(|found| camera.locate_on_ground(&found.bounds, mounting)).collect()
            }
            Method::Depth => {
                let depth = self.depth_of(frame)?;
                detections.map(|found| camera.locate_object_in_depth(found, depth)).collect()
            }
        })
    }

    fn place_keypoints(&self, frame: &WaitingFrame<T>) -> Result<Vec<Vec<Option<[f64; 3]>>>, Unlocated> {
        let (depth, camera) = (self.depth_of(frame)?, self.camera(frame)?);
        let place = |point| camera.locate_keypoint_in_depth(point, depth).ok();
        Ok(frame.detections.iter().map(|found| found.keypoints.iter().map(place).collect()).collect())
    }

    fn depth_of(&self, frame: &WaitingFrame<T>) -> Result<&DepthImage<'static>, Unlocated> {
        let (_, depth) = self.nearest_depth(frame.header.stamp.ns()).ok_or(Unlocated::NoDepthImage)?;
        depth.as_ref().map_err(Clone::clone)
    }
}

/// Reads `data` as a depth image and as a calibration, and places a box with whichever it is.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_positions(data: &[u8]) {
    use crate::io::messages::decode;

    let pinhole =
        || CameraInfo { k: [50.0, 0.0, 32.0, 0.0, 50.0, 24.0, 0.0, 0.0, 1.0], ..CameraInfo::default() };
    let (info, header) = (decode(data).unwrap_or_else(|_| pinhole()), decode(data).unwrap_or_default());
    let found = [Detection::new(0, "", 1.0, [8.0, 8.0, 64.0, 40.0].into())];
    let methods = Mounting::new(1.0, 0.1).map(Method::Ground).into_iter().chain([Method::Depth]);
    for (method, view) in methods.flat_map(|method| [(method, View::Raw), (method, View::Rectified)]) {
        let mut locator = Locator::new(method, view);
        locator.camera_info(&info);
        if let Ok(image) = decode(data) {
            locator.depth(&image);
        }
        let settled = locator
            .detections((), Header::clone(&header), (64, 48), found.to_vec())
            .into_iter()
            .chain(locator.finish());
        for (_, position) in settled.filter_map(|frame| frame.placed()).flatten() {
            assert!(position.centre.iter().all(|metres| metres.is_finite()), "{position:?}");
        }
    }
}
