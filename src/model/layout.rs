//! The words in which a manifest describes how boxes and scores are laid out.

use strum::{Display, IntoStaticStr, VariantArray};

use crate::base::choice::Choice;

/// What the four numbers of a box are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum BoxForm {
    /// The first corner, and the opposite one.
    Corners,
    /// The centre, and the size.
    Centre,
    /// The first corner, and the size.
    TopLeft,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum BoxUnit {
    /// Pixels of the network's input.
    Pixels,
    /// Fractions of its width and height.
    Fractions,
}

/// Which of the scores, if any, is that of the background.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum BackgroundColumn {
    None,
    First,
    Last,
}

/// What is still to be applied to the network's scores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum ScoreActivation {
    None,
    Sigmoid,
    Softmax,
}

/// What the network gives for each object, in Ultralytics' words.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum TaskName {
    Detect,
    Segment,
    Pose,
    Obb,
}

impl Choice for TaskName {}
impl Choice for BoxForm {}
impl Choice for BoxUnit {}
impl Choice for BackgroundColumn {}
impl Choice for ScoreActivation {}
