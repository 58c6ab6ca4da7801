//! Holds one camera's results until their calibration, scans and transforms have come. No I/O and no clock.

use std::collections::VecDeque;
use std::sync::Arc;

use super::located::Located;
use super::placing::{Method, Placing, Unplaced};
use super::scans::{DEPTH_TOLERANCE_NS, Ranges, Scans};
use super::{Calibration, Camera, DepthImage, Unlocated, View};
use crate::io::messages::{CameraInfo, CompressedImage, Header, Image};
use crate::perception::transforms::TransformTree;

/// How many frames may wait.
const BACKLOG: usize = 64;
/// How long a frame waits for a transform, by the stamps of the frames that follow it.
const TRANSFORM_WAIT_NS: i64 = 1_000_000_000;

/// Takes a camera's streams in any interleaving. Each frame comes out once, in order.
///
/// A frame waits until it has a calibration, and any scan and transforms that it needs. It stops waiting when a
/// later frame has those, when time jumps back, or when the backlog is full.
#[derive(Debug)]
pub(crate) struct Locator<T> {
    placing: Placing,
    view: View,
    calibration: Option<Result<Calibration, Unlocated>>,
    frames: VecDeque<Unplaced<T>>,
    scans: Scans,
    last_frame_ns: Option<i64>,
}

impl<T> Locator<T> {
    pub(crate) fn new(placing: Placing, view: View) -> Self {
        Self { placing, view, calibration: None, frames: VecDeque::new(), scans: Scans::default(), last_frame_ns: None }
    }

    pub(crate) fn placing(&self) -> &Placing {
        &self.placing
    }

    /// The newest calibration holds until another comes.
    pub(crate) fn camera_info(&mut self, info: &CameraInfo, tree: &TransformTree) -> Vec<Located<T>> {
        // A frame may arrive just before its own `CameraInfo`, and keeps waiting for it. Frames that are older
        // than the first calibration get no positions, since those would come too late to be of use.
        let from = info.header.stamp.ns() - DEPTH_TOLERANCE_NS as i64;
        let stale = self.frames.iter().take_while(|frame| frame.header.stamp.ns() < from).count();
        let mut done = self.release(if self.calibration.is_none() { stale } else { 0 }, tree);
        self.calibration = Some(Calibration::from_message(info, self.view));
        done.append(&mut self.release_ready(tree));
        done
    }

    pub(crate) fn depth(&mut self, image: &Image<'_>, tree: &TransformTree) -> Vec<Located<T>> {
        self.take_depth(&image.header, DepthImage::from_message(image), tree)
    }

    pub(crate) fn compressed_depth(&mut self, image: &CompressedImage<'_>, tree: &TransformTree) -> Vec<Located<T>> {
        let mut room = Vec::new();
        let unpacked = image.depth(&mut room).map_err(|error| Unlocated::BadDepthImage(error.to_string()));
        self.take_depth(&image.header, unpacked.and_then(|depth| DepthImage::from_message(&depth)), tree)
    }

    fn take_depth(
        &mut self,
        header: &Header,
        depth: Result<DepthImage<'static>, Unlocated>,
        tree: &TransformTree,
    ) -> Vec<Located<T>> {
        self.scans.push(header.clone(), Ranges::Depth(depth), self.last_frame_ns);
        self.release_ready(tree)
    }

    pub(crate) fn sweep(
        &mut self,
        header: Header,
        points: Arc<Vec<[f32; 3]>>,
        tree: &TransformTree,
    ) -> Vec<Located<T>> {
        self.scans.push(header, Ranges::Points(points), self.last_frame_ns);
        self.release_ready(tree)
    }

    /// If the frame's stamp shows that time has jumped back, `tree` learns of it.
    pub(crate) fn detections(&mut self, frame: Unplaced<T>, tree: &mut TransformTree) -> Vec<Located<T>> {
        let (stamp_ns, mut done) = (frame.header.stamp.ns(), Vec::new());
        match self.last_frame_ns.replace(stamp_ns) {
            Some(last_ns) if stamp_ns < last_ns => {
                done = self.finish(tree);
                self.scans.restart();
                tree.follow_time(last_ns, stamp_ns);
            }
            // Where the stamps stand still, the next scan is this frame's and not an earlier one's.
            Some(last_ns) if stamp_ns == last_ns && self.placing.method.uses_scans() => done = self.finish(tree),
            _ => {}
        }
        self.frames.push_back(frame);
        done.append(&mut self.release_ready(tree));
        done
    }

    /// Settles the frames that still wait, with what there is.
    pub(crate) fn finish(&mut self, tree: &TransformTree) -> Vec<Located<T>> {
        self.release(self.frames.len(), tree)
    }

    /// Settles the frames that need wait no longer. Call it when `tree` has grown.
    pub(crate) fn release_ready(&mut self, tree: &TransformTree) -> Vec<Located<T>> {
        let ready = self.frames.iter().rposition(|frame| self.lack(frame, tree).is_none());
        self.release(ready.map_or(0, |last| last + 1).max(self.frames.len().saturating_sub(BACKLOG)), tree)
    }

    /// What the waiting frames lack, if any wait.
    pub(crate) fn waiting_for(&self, tree: &TransformTree) -> Option<Unlocated> {
        self.lack(self.frames.front()?, tree)
    }

    /// What is worth waiting for.
    fn lack(&self, frame: &Unplaced<T>, tree: &TransformTree) -> Option<Unlocated> {
        let stamp_ns = frame.header.stamp.ns();
        if let Err(problem) = self.camera(frame) {
            return self.calibration.is_none().then_some(problem);
        }
        if self.placing.method.uses_scans() && !self.scans.is_settled(stamp_ns) {
            return Some(self.no_scan(stamp_ns));
        }
        self.last_frame_ns.filter(|last_ns| last_ns - stamp_ns < TRANSFORM_WAIT_NS)?;
        self.placing.missing_transform(&frame.header, self.scans.nearest(stamp_ns), tree)
    }

    fn camera(&self, frame: &Unplaced<T>) -> Result<Camera, Unlocated> {
        let calibration = self.calibration.as_ref().ok_or(Unlocated::NoCameraInfo)?;
        Camera::new(calibration.as_ref().map_err(Clone::clone)?, self.view, frame.region.frame.into())
            .map(|camera| camera.looking_at(frame.region))
    }

    fn no_scan(&self, stamp_ns: i64) -> Unlocated {
        match self.placing.method {
            _ if self.scans.has_served(stamp_ns) => Unlocated::RepeatedStamp,
            Method::Lidar => Unlocated::NoSweep,
            _ => Unlocated::NoDepthImage,
        }
    }

    fn release(&mut self, count: usize, tree: &TransformTree) -> Vec<Located<T>> {
        let mut done = Vec::with_capacity(count);
        while done.len() < count
            && let Some(frame) = self.frames.pop_front()
        {
            let (camera, stamp_ns) = (self.camera(&frame), frame.header.stamp.ns());
            let scan = self.scans.nearest(stamp_ns).ok_or_else(|| self.no_scan(stamp_ns));
            done.push(self.placing.place(frame, camera, scan, tree));
            self.scans.serve(stamp_ns);
        }
        done
    }
}

/// Reads `data` as a depth image, a point cloud and a calibration, and places a box with whichever it is.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz_positions(data: &[u8]) {
    use super::Mounting;
    use crate::Detection;
    use crate::data::crop::Crop;
    use crate::io::messages::{PointCloud2, decode};

    let pinhole = || CameraInfo { k: [50.0, 0.0, 32.0, 0.0, 50.0, 24.0, 0.0, 0.0, 1.0], ..CameraInfo::default() };
    let (info, header) = (decode(data).unwrap_or_else(|_| pinhole()), decode::<Header>(data).unwrap_or_default());
    let points = decode::<PointCloud2>(data).and_then(|cloud| cloud.points());
    let points = Arc::new(points.unwrap_or_else(|_| vec![[0.1, 0.0, 5.0]]));
    let methods = [Method::Ground(Mounting::new(1.0, 0.1).ok()), Method::Depth, Method::Lidar];
    for (method, view) in methods.into_iter().flat_map(|method| [(method, View::Raw), (method, View::Rectified)]) {
        let (mut locator, mut tree) = (Locator::new(Placing::plain(method), view), TransformTree::default());
        locator.camera_info(&info, &tree);
        match (method, decode(data)) {
            (Method::Depth, Ok(image)) => drop(locator.depth(&image, &tree)),
            (Method::Depth, Err(_)) => {
                decode(data).iter().for_each(|image| drop(locator.compressed_depth(image, &tree)))
            }
            (Method::Lidar, _) => drop(locator.sweep(header.clone(), points.clone(), &tree)),
            _ => {}
        }
        let detections = vec![Detection::new(0, "car", 1.0, [8.0, 8.0, 64.0, 40.0].into())];
        let frame =
            Unplaced { tag: (), header: header.clone(), region: Crop::whole([64, 48]), detections, ranges: None };
        for frame in locator.detections(frame, &mut tree).into_iter().chain(locator.finish(&tree)) {
            for (_, position) in frame.placed().into_iter().flatten() {
                assert!(position.centre.iter().all(|metres| metres.is_finite()), "{position:?}");
            }
        }
    }
}
