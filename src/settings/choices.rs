//! The settings that take one of a few names.

use strum::{Display, IntoStaticStr, VariantArray};

use crate::base::choice::public_choices;

public_choices!(Backend, PluginPlacement, ClassId, Locate, Transport, Reliability, Queue);

/// What runs the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Backend {
    /// TensorRT, on an NVIDIA GPU.
    #[strum(to_string = "tensorrt")]
    TensorRt,
    /// ONNX Runtime, on the CPU.
    Cpu,
}

/// Where the plugin layers run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum PluginPlacement {
    /// Inside where TensorRT has plugin layers and they pass a self-check, else behind.
    Auto,
    /// As layers of the engine.
    Inside,
    /// After the engine, on the same stream.
    Behind,
}

/// What a message says for a class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ClassId {
    /// Its name.
    Name,
    /// Its index, in decimal.
    Index,
}

/// Where 3D positions come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Locate {
    /// There are none.
    None,
    /// An aligned depth image.
    Depth,
    /// The point where the box meets the ground.
    Ground,
    /// The points of a lidar that fall inside the box.
    Lidar,
}

/// The message type of a camera.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Transport {
    /// `sensor_msgs/Image`
    Raw,
    /// `sensor_msgs/CompressedImage`
    Compressed,
}

/// The reliability of a subscription.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reliability {
    /// Reliable unless a publisher is best effort.
    Auto,
    /// Always reliable.
    Reliable,
    /// Always best effort.
    BestEffort,
}

/// Which waiting frames run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Queue {
    /// Only the newest.
    Latest,
    /// All, in order.
    All,
}
