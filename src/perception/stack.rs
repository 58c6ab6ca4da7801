//! Brings a lidar's sweep, and the ones before it, into the frame that its model looks in. No I/O and no clock.

use std::collections::VecDeque;
use std::sync::Arc;

use nalgebra::Isometry3;

use super::transforms::{TransformTree, frame_name};
use crate::data::cloud::Cloud;
use crate::data::sweeps::PosedSweep;
use crate::io::messages::{Header, Time};
use crate::{Error, Result, Settings};

/// How long a sweep waits for its transforms, as in Autoware.
pub(crate) const TRANSFORM_WAIT_NS: i64 = 500_000_000;
/// After a longer gap, the earlier sweeps show another scene.
const LONGEST_GAP_NS: i64 = 600_000_000;

/// The ground is looked for among so many points, this near, in layers of this thickness in metres.
const GROUND_SAMPLE: u32 = 1024;
const GROUND_REACH: f32 = 25.0;
const GROUND_LAYER: f32 = 0.3;
/// It is the lowest layer that holds this share of them.
const GROUND_SHARE: f32 = 0.15;
/// A model copes with ground that is this far from z = 0.
const GROUND_TOLERANCE: f32 = 0.7;

/// How one lidar's sweeps are prepared. Each field is the setting of its name.
#[derive(Clone, Debug)]
pub(crate) struct Scanning {
    pub lidar_height: f64,
    pub past_sweeps: usize,
    pub max_range: Option<f64>,
    pub target_frame: Option<String>,
    pub fixed_frame: Option<String>,
}

impl Scanning {
    pub fn new(own: &Settings) -> Self {
        if own.target_frame.is_some() && own.lidar_height != 0.0 {
            tracing::warn!("lidar_height does nothing with target_frame, whose own z = 0 is taken for the ground");
        }
        let (target_frame, fixed_frame) = (own.target_frame.clone(), own.fixed_frame.clone());
        Self {
            lidar_height: own.lidar_height,
            past_sweeps: own.past_sweeps,
            max_range: own.max_range,
            target_frame,
            fixed_frame,
        }
    }

    pub fn uses_tf(&self) -> bool {
        self.past_sweeps > 0 || self.target_frame.is_some() || self.fixed_frame.is_some()
    }
}

/// One frame, and the pose in it of the frame that the model looks in.
#[derive(Clone)]
pub(crate) struct Viewpoint {
    /// The sweep's stamp, and the name of that frame.
    pub header: Header,
    pub pose: Isometry3<f64>,
}

/// A sweep that is ready for the detector.
pub(crate) struct Stack {
    /// Itself, and then those before it.
    pub sweeps: Vec<PosedSweep>,
    /// `target_frame`, or else the cloud's own frame.
    pub output: Viewpoint,
    /// `fixed_frame`, if there is one and TF knows it.
    pub fixed: Option<Viewpoint>,
    /// What is amiss, in texts that hold no stamp.
    pub warnings: Vec<String>,
}

struct Past {
    cloud: Arc<Cloud>,
    stamp_ns: i64,
    /// The cloud's own frame in the world's.
    pose: Isometry3<f64>,
}

pub(crate) struct Stacker {
    scanning: Scanning,
    /// Newest first.
    past: VecDeque<Past>,
    /// The frame that stands still, through which they are moved.
    world: String,
    /// The transforms that the last sweep went without.
    lacked: Option<[bool; 2]>,
}

impl Stacker {
    pub fn new(scanning: Scanning) -> Self {
        Self { scanning, past: VecDeque::new(), world: String::new(), lacked: None }
    }

    /// `fixed_frame`, or else the top of TF's tree, and the cloud's pose in it. `None` if nothing needs it.
    fn in_world(&self, header: &Header, tree: &TransformTree) -> Option<Result<(String, Isometry3<f64>), String>> {
        let own = frame_name(&header.frame_id);
        let world = match &self.scanning.fixed_frame {
            Some(fixed) => frame_name(fixed),
            None if self.scanning.past_sweeps == 0 => return None,
            None if tree.root_of(own) == own => {
                return Some(Err(format!("TF has no frame above `{own:.64}`")));
            }
            None => tree.root_of(own),
        };
        Some(tree.lookup(world, own, header.stamp.ns()).map(|pose| (world.into(), pose)))
    }

    fn in_target(&self, header: &Header, tree: &TransformTree) -> Option<Result<Isometry3<f64>, String>> {
        self.scanning.target_frame.as_ref().map(|target| tree.lookup(target, &header.frame_id, header.stamp.ns()))
    }

    /// Which of the two transforms are needed and unknown.
    fn lacks(&self, header: &Header, tree: &TransformTree) -> [bool; 2] {
        [matches!(self.in_target(header, tree), Some(Err(_))), matches!(self.in_world(header, tree), Some(Err(_)))]
    }

    /// Whether to wait before [`stack`](Self::stack). A transform that was waited for in vain is not waited for again
    /// until it is seen to come in time, so that sweeps keep their rate where there is none.
    pub fn awaits_transforms(&self, header: &Header, tree: &TransformTree) -> bool {
        let Some(lacked) = self.lacked else {
            // The top of the tree is not known until each link has been heard once.
            let seeks_top = self.scanning.past_sweeps > 0 && self.scanning.fixed_frame.is_none();
            return seeks_top || self.lacks(header, tree).contains(&true);
        };
        let stamp = Time::from_ns(header.stamp.ns() - TRANSFORM_WAIT_NS);
        let (now, earlier) = (self.lacks(header, tree), self.lacks(&Header { stamp, ..header.clone() }, tree));
        (0..2).any(|which| now[which] && !(lacked[which] && earlier[which]))
    }

    /// Refuses a sweep that cannot be brought into `target_frame`. One that lacks another transform runs alone.
    pub fn stack(&mut self, header: &Header, cloud: Cloud, tree: &TransformTree) -> Result<Stack> {
        self.lacked = Some(self.lacks(header, tree));
        let viewpoint =
            |frame: &str, pose| Viewpoint { header: Header { stamp: header.stamp, frame_id: frame.into() }, pose };
        let (pose, output) = match self.in_target(header, tree).zip(self.scanning.target_frame.as_ref()) {
            Some((pose, target)) => (pose.map_err(Error::Frame)?, viewpoint(frame_name(target), Isometry3::identity())),
            None => {
                let lift = Isometry3::translation(0.0, 0.0, self.scanning.lidar_height);
                (lift, viewpoint(&header.frame_id, lift.inverse()))
            }
        };
        let newest = PosedSweep { cloud: Arc::new(cloud), pose, lag: 0.0 };
        let warnings = ground_warning(&newest, self.scanning.target_frame.is_some()).into_iter().collect();
        let mut stack = Stack { sweeps: vec![newest], output, fixed: None, warnings };
        match self.in_world(header, tree) {
            Some(Ok((world, in_world))) => {
                stack.fixed = self.scanning.fixed_frame.as_ref().map(|_| viewpoint(&world, in_world * pose.inverse()));
                self.add_past(&mut stack.sweeps, header.stamp.ns(), world, in_world);
            }
            Some(Err(reason)) => {
                let lost = [
                    (self.scanning.past_sweeps > 0, "no past sweeps"),
                    (self.scanning.fixed_frame.is_some(), "no objects"),
                ];
                stack.warnings.extend(
                    lost.iter().filter(|(is_wanted, _)| *is_wanted).map(|(_, what)| format!("{what}: {reason}")),
                );
            }
            None => {}
        }
        Ok(stack)
    }

    /// Adds the earlier sweeps to the newest, whose own frame is at `in_world`, and remembers it for the next.
    fn add_past(&mut self, sweeps: &mut Vec<PosedSweep>, stamp_ns: i64, world: String, in_world: Isometry3<f64>) {
        if self.world != world && self.scanning.past_sweeps > 0 {
            tracing::info!("past sweeps are moved through `{world}`, which must stand still");
        }
        let follows = |last: &Past| (1..=LONGEST_GAP_NS).contains(&(stamp_ns - last.stamp_ns));
        if std::mem::replace(&mut self.world, world) != self.world || !self.past.front().is_some_and(follows) {
            self.past.clear();
        }
        let to_model = sweeps[0].pose * in_world.inverse();
        sweeps.extend(self.past.iter().map(|past| PosedSweep {
            cloud: past.cloud.clone(),
            pose: to_model * past.pose,
            lag: ((stamp_ns - past.stamp_ns) as f64 * 1e-9) as f32,
        }));
        self.past.push_front(Past { cloud: sweeps[0].cloud.clone(), stamp_ns, pose: in_world });
        self.past.truncate(self.scanning.past_sweeps);
    }
}

/// A model finds little where the ground is not at z = 0, and gives no sign of that itself.
fn ground_warning(sweep: &PosedSweep, has_target: bool) -> Option<String> {
    // An odd step, since an even one could meet the same few lasers each time.
    let sample = (0..sweep.count()).step_by((sweep.count() / GROUND_SAMPLE) as usize | 1);
    let places: Vec<_> = sweep.points(sample).map(|(place, _)| place).collect();
    let mut heights: Vec<_> =
        places.iter().filter(|[x, y, _]| x.hypot(*y) < GROUND_REACH).map(|place| place[2]).collect();
    if heights.is_empty() && has_target && !places.is_empty() {
        return Some(
            "no point is near the origin of target_frame, around which the model looks; use one on the vehicle".into(),
        );
    }
    heights.sort_by(f32::total_cmp);
    let layer = ((heights.len() as f32 * GROUND_SHARE) as usize).max(10);
    let ground = heights.windows(layer).find(|layer| layer[layer.len() - 1] - layer[0] < GROUND_LAYER)?[layer / 2];
    let remedy =
        if has_target { "make target_frame one that is on the ground" } else { "set lidar_height, or target_frame" };
    (ground.abs() > GROUND_TOLERANCE)
        .then(|| format!("the ground seems to be at z = {ground:.1} m, and the model needs it at 0; {remedy}"))
}
