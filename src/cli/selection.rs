//! The flags that choose frames among a command's inputs.

use std::num::NonZeroU64;

use crate::io::media::Selection;

#[derive(clap::Args, Debug, Clone)]
pub(super) struct SelectionFlags {
    /// A bag's topic of images, or of point clouds for a lidar model; may be repeated [default: all but depth and compressed twins]
    #[arg(long = "topic", value_name = "TOPIC", value_delimiter = ',')]
    topics: Vec<String>,
    /// Take every Nth frame of each camera, from the first
    #[arg(long, value_name = "N")]
    every: Option<NonZeroU64>,
}

impl SelectionFlags {
    pub fn selection(&self) -> Selection {
        Selection { topics: self.topics.clone(), every: self.every, lidars: None }
    }
}
