//! The most that any input may ask for. Each limit is checked before memory is allocated for it.

use crate::{Error, Result};

/// An upper bound on one quantity.
#[derive(Debug, Clone, Copy)]
pub struct Limit {
    what: &'static str,
    max: u64,
}

impl Limit {
    /// The largest accepted value.
    pub const fn max(self) -> u64 {
        self.max
    }

    /// Refuses a value over the limit. One that is negative, or too large for `u64`, is over it.
    pub fn check(self, found: impl TryInto<u64>) -> Result<()> {
        match found.try_into().unwrap_or(u64::MAX) {
            found if found > self.max => Err(Error::Limit { what: self.what, found, limit: self.max }),
            _ => Ok(()),
        }
    }
}

macro_rules! limits {
    ($($name:ident = $max:expr, $what:literal;)*) => {$(
        #[doc = concat!("The limit on ", $what, ".")]
        pub const $name: Limit = Limit { what: $what, max: $max };
    )*};
}

limits! {
    IMAGE_SIDE = 32_768, "an image's width or height";
    IMAGE_PIXELS = 1 << 27, "an image's number of pixels";
    INPUT_SIDE = 8_192, "the network input's width or height";
    LAYERS = 100_000, "the number of layers";
    NODE_FIELDS = 1 << 21, "the number of inputs and attributes in a TensorFlow graph";
    FOLDED_VALUES = 1 << 25, "the number of values computed from a TensorFlow graph, beyond two for each of its bytes";
    TFLITE_ENTRIES = 250_000, "the number of axes and operands in a TFLite file";
    TFLITE_OUTPUTS = 64, "the number of outputs of a TFLite file";
    AXES = 8, "a tensor's number of axes";
    TENSOR_ELEMENTS = 1 << 28, "a tensor's number of elements";
    GRID_VALUES = 1 << 24, "the number of values in the grids that are made for another input size";
    MODEL_BYTES = (1 << 31) - 1, "the model's size in bytes";
    CLASSES = 65_535, "the number of classes";
    KEYPOINTS = 1_024, "the number of keypoints of one object";
    PROTOTYPES = 256, "the number of mask prototypes";
    MASK_BYTES = 1 << 32, "the size in bytes of `max_detections` masks that fill the frame, at a bit a pixel";
    BOXES = 1 << 21, "the number of boxes that the network puts out";
    DETECTIONS = 10_000, "the number of detections for one frame";
    BATCH = 64, "the batch size";
    TILES = 63, "the number of tiles of one frame";
    POINTS = 1 << 24, "a point cloud's number of points";
    POINT_BYTES = 1 << 16, "the size in bytes of one point in a file";
    PAST_SWEEPS = 15, "the number of past sweeps";
    PILLARS = 1 << 19, "a lidar model's number of pillars";
    PILLAR_CELLS = 1 << 22, "the number of cells in a lidar model's grid";
    LIDAR_CLASSES = 64, "a lidar model's number of classes";
    DISTANCE_BANDS = 16, "a lidar model's number of bands of distance";
    TF_FRAMES = 1_000, "the number of static frames in TF";
    TF_NAME_BYTES = 256, "the length in bytes of a frame's name";
    TF_SAMPLES = 20_000, "the number of transforms of one link in 10 s";
    OBJECTS = 1_000, "the number of objects that are followed in 3D, or scored in one frame";
    SEQUENCE_FRAMES = 1_000_000, "the number of a frame in KITTI's labels";
    KITTI_REGIONS = 1 << 23, "the number of DontCare regions in KITTI's labels times that of their classes";
    CONDITIONS = 1_000, "the number of conditions of a gate";
    VIDEO_TOPICS = 64, "the number of a bag's topics of video that are read at once";
    MESSAGE_BYTES = 1 << 29, "a message's size in bytes";
    DECOMPRESSED_BYTES = 1 << 30, "the decompressed size in bytes";
    NESTING = 32, "the depth of nesting";
    YAML_VALUES = 500_000, "the number of values in a YAML file";
    TEXT_BYTES = 1 << 24, "a text file's size in bytes";
    DATASET_BYTES = 1 << 30, "the size in bytes of a file of labels or detections";
}
