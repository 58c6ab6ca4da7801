//! The one definition of every setting: its name, type, default, range and meaning.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::value::{Kind, Typed, Value};
use super::{Backend, ClassId, Locate, PluginPlacement, Precision, Queue, Reliability, Transport};
use crate::base::limits;
use crate::data::crop::Rotation;

/// Who reads a setting, and when.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    /// Everything, at start-up.
    Start,
    /// Everything; the node takes changes while it runs.
    Live,
    /// Everything; the node takes changes while it runs, and a camera may have its own.
    Tuning,
    /// Everything, at start-up; a camera may have its own.
    Mounting,
    /// The node, at start-up.
    Node,
    /// The node, at start-up; a camera may have its own.
    Camera,
}

/// What a setting acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Subject {
    Model,
    Engine,
    /// Which frames run.
    Frames,
    /// What is looked at in a frame.
    Framing,
    Boxes,
    Messages,
    Tracks,
    Positions,
    /// What only a lidar model reads.
    Sweeps,
    Node,
}

/// One row of the table.
pub(crate) struct Definition {
    pub name: &'static str,
    doc: &'static [&'static str],
    pub kind: Kind,
    pub scope: Scope,
    pub subject: Subject,
    /// The least and the most that a number, or each number in a list, may be.
    pub range: Option<(f64, f64)>,
    pub get: fn(&Settings) -> Value,
    pub(super) set: fn(&mut Settings, &Value) -> Result<(), String>,
}

impl Definition {
    pub fn meaning(&self) -> String {
        self.doc.concat().trim().to_owned()
    }

    pub fn is_per_camera(&self) -> bool {
        matches!(self.scope, Scope::Tuning | Scope::Mounting | Scope::Camera)
    }

    #[cfg(feature = "ros")]
    pub fn is_live(&self) -> bool {
        matches!(self.scope, Scope::Live | Scope::Tuning)
    }
}

/// Which defaults were also set outright. Settings that differ only in this are equal.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stated {
    pub threshold: bool,
}

impl PartialEq for Stated {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

macro_rules! settings {
    (@range) => { None };
    (@range $low:expr, $high:expr) => { Some(($low as f64, $high as f64)) };
    ($($(#[doc = $doc:literal])+ $scope:ident $subject:ident $name:ident: $type:ty = $default:expr $(, $low:expr => $high:expr)?;)*) => {
        /// Every setting of the node, the command line and the library. Start from `Settings::default()`.
        #[derive(Debug, Clone, PartialEq)]
        #[non_exhaustive]
        pub struct Settings {
            $($(#[doc = $doc])+ pub $name: $type,)*
            /// For each camera's name, the values that it has for itself.
            pub(crate) overrides: BTreeMap<String, BTreeMap<&'static str, Value>>,
            pub(crate) stated: Stated,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* overrides: BTreeMap::new(), stated: Stated::default() }
            }
        }

        pub(crate) const DEFINITIONS: &[Definition] = &[$(Definition {
            name: stringify!($name),
            doc: &[$($doc),+],
            kind: <$type>::KIND,
            scope: Scope::$scope,
            subject: Subject::$subject,
            range: settings!(@range $($low, $high)?),
            get: |settings| settings.$name.to_value(),
            set: |settings, value| Typed::from_value(value).map(|value| settings.$name = value),
        }),*];
    };
}

settings! {
    /// A `.cfg`, `.weights`, `.onnx`, `.tflite`, `.engine` or `.yaml` file, a Hugging Face folder,
    /// `hf://owner/name`, or for a lidar, Autoware's CenterPoint.
    Live Model model: PathBuf = "hf://facebook/detr-resnet-50".into();
    /// A file of class names: one a line, or YAML `names`. Empty: the model's own, else COCO's where the
    /// count fits, else numbers.
    Live Model labels: Option<PathBuf> = None;
    /// The back ends to try, in order: `tensorrt`, `cpu`.
    Start Engine backends: Vec<Backend> = vec![Backend::TensorRt, Backend::Cpu];
    /// `fp16` or `fp32`, on the GPU. The CPU always computes in fp32.
    Start Engine precision: Precision = Precision::Fp16;
    /// The index of the CUDA device.
    Start Engine device: usize = 0, 0 => 255;
    /// The folder for built engines. Empty: `$XDG_CACHE_HOME/trt_detector`.
    Start Engine engine_cache: Option<PathBuf> = None;
    /// The most scratch memory that an engine may use, in MiB. 0: TensorRT's own limit, or an eighth of the
    /// memory on a GPU that shares the system's.
    Start Engine workspace_mb: Option<usize> = None, 0 => 1 << 20;
    /// The network's width and height, for Darknet models, YOLO exports and dynamic axes. Zeros: the model's own.
    Start Model input_size: Option<[u32; 2]> = None, 0 => limits::INPUT_SIDE.max();
    /// The most frames that run as one batch. 0: the number of cameras.
    Start Engine max_batch: Option<usize> = None, 0 => limits::BATCH.max();
    /// When false, an engine that is missing from the cache is an error.
    Start Engine allow_build: bool = true;
    /// Where the plugins run: `inside` the engine, `behind` it, or `auto` for inside where TensorRT can.
    Start Engine plugins: PluginPlacement = PluginPlacement::Auto;
    /// Shared libraries with TensorRT plugins of your own.
    Start Engine plugin_libraries: Vec<PathBuf> = Vec::new();
    /// Whether the camera's frames run.
    Tuning Frames enabled: bool = true;
    /// The most frames of the camera that run in a second, by their stamps. 0: no limit.
    Tuning Frames max_rate_hz: Option<f64> = None, 0 => 100_000;
    /// The clockwise turn that makes the picture upright: 0, 90, 180 or 270 degrees.
    Mounting Framing rotation: Rotation = Rotation::None, 0 => 270;
    /// The only part that is looked at: x, y, width and height in the frame as it is sent. Zeros: all of it.
    Mounting Framing roi: Option<[u32; 4]> = None, 0 => limits::IMAGE_SIDE.max();
    /// Columns and rows of overlapping tiles, which run together with the whole frame. Zeros: none.
    Mounting Framing tiles: Option<[u32; 2]> = None, 0 => limits::TILES.max();
    /// A picture of the frame's shape. A box that is mostly on black is dropped.
    Mounting Framing ignore_mask: Option<PathBuf> = None;
    /// A box is reported when its score is above this. Until it is set, a lidar model keeps its own thresholds.
    Tuning Boxes score_threshold: f64 = 0.25, 0 => 1;
    /// NMS drops a box that overlaps a better one by more than this.
    Live Boxes iou_threshold: f64 = 0.45, 0 => 1;
    /// The most boxes for one frame.
    Live Boxes max_detections: usize = 100, 1 => limits::DETECTIONS.max();
    /// Makes every pair of a box and a class a candidate, not only the box's best class. Means nothing to
    /// heads without NMS.
    Start Engine multi_label: bool = false;
    /// The classes to report, by name or index. Empty: all.
    Tuning Boxes classes: Vec<String> = Vec::new();
    /// Thresholds for single classes, such as `person=0.4`.
    Tuning Boxes class_thresholds: Vec<String> = Vec::new();
    /// Lets boxes of different classes suppress each other.
    Live Boxes class_agnostic_nms: bool = false;
    /// Renames and merges classes before NMS, such as `truck=vehicle` and `car=vehicle`.
    Start Boxes class_map: Vec<String> = Vec::new();
    /// What `hypothesis.class_id` holds: the class's `name` or its `index`.
    Start Messages class_id: ClassId = ClassId::Name;
    /// Follows objects from frame to frame, and fills `Detection2D.id`.
    Start Tracks tracking: bool = false;
    /// A box between this and its threshold is reported only where it continues a confirmed track.
    Live Tracks track_low_threshold: f64 = 0.1, 0 => 1;
    /// Where 3D positions come from: `none`, `depth`, `ground` or `lidar`.
    Mounting Positions locate: Locate = Locate::None;
    /// The camera's height above the ground in metres, for `locate: ground`. 0: TF gives the height, pitch and
    /// roll over `target_frame`.
    Mounting Positions camera_height: f64 = 0.0, 0 => 10_000;
    /// How far the camera looks down from level, in radians, for `locate: ground`.
    Mounting Positions camera_pitch: f64 = 0.0, -1.6 => 1.6;
    /// Whether the image is already rectified.
    Mounting Positions rectified: bool = false;
    /// Nothing is placed more than this many metres from the camera. 0: no limit.
    Mounting Positions max_range: Option<f64> = None, 0 => 100_000;
    /// The frame of `detections_3d`, through TF at the image's stamp. Empty: the camera's own.
    Start Positions target_frame: Option<String> = None;
    /// The frame in which objects are tracked, such as `odom`. It turns on `objects`.
    Start Positions fixed_frame: Option<String> = None;
    /// For a lidar model with no `target_frame`: the height of the cloud's origin above the ground, in metres.
    Mounting Sweeps lidar_height: f64 = 0.0, -100 => 100;
    /// For a lidar model: how many earlier sweeps are added to each, through TF.
    Mounting Sweeps past_sweeps: usize = 0, 0 => limits::PAST_SWEEPS.max();
    /// The length, width and height of classes in metres, such as `car=4.4x1.8x1.5`. People and road users have
    /// defaults.
    Start Positions class_sizes: Vec<String> = Vec::new();
    /// Also gives Autoware's messages.
    Start Messages autoware: bool = false;
    /// Names of cameras. Each one's topics are under its name, and `front.image_topic` is a setting for
    /// `front` alone. Empty: one camera.
    Node Node cameras: Vec<String> = Vec::new();
    /// The topic of the images.
    Camera Node image_topic: String = "image".into();
    /// The topic of the calibration, for 3D positions.
    Mounting Positions camera_info_topic: String = "camera_info".into();
    /// The topic of the aligned depth images, for `locate: depth`.
    Mounting Positions depth_topic: String = "depth".into();
    /// The topic of the `PointCloud2`, for `locate: lidar` or a lidar model.
    Mounting Positions points_topic: String = "points".into();
    /// `raw`, or `compressed`, which appends `/compressed` to the remapped image topic unless it ends so.
    Camera Node transport: Transport = Transport::Raw;
    /// `reliable`, `best_effort`, or `auto` for reliable unless a publisher is best effort.
    Camera Node reliability: Reliability = Reliability::Auto;
    /// `latest`: the newest frame wins. `all`: frames run in order, for playback.
    Node Node queue: Queue = Queue::Latest;
    /// The most frames that wait for each camera with `queue: all`. On overflow the oldest is dropped.
    Node Node queue_size: usize = 64, 1 => 100_000;
    /// Diagnostics warn when a frame takes longer than this many milliseconds. 0: no budget.
    Node Node time_budget_ms: Option<f64> = None, 0 => 3_600_000;
    /// Diagnostics report a camera that sends nothing for this many seconds.
    Node Node camera_timeout_s: f64 = 2.0, 0.01 => 86_400;
    /// Makes it a lifecycle node, which waits for a manager to configure and activate it.
    Node Node managed: bool = false;
    /// Builds the engine into the cache, and exits.
    Node Node build_only: bool = false;
}
