//! The file names of saved frames, from which `eval` finds its way back to the bag.
//!
//! Labelling tools rewrite dots and spaces, so the names have only letters, digits, `_` and `-`.

use std::path::Path;

use super::{FrameKey, video};
use crate::io::bag;

const SEPARATOR: &str = "__";

fn plain(text: &str) -> String {
    let keep = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    text.chars().map(keep).collect()
}

/// The part of a name that stands for the bag at `source`.
pub(crate) fn bag_name(source: &str) -> String {
    let mut name = plain(&bag::name(Path::new(source)));
    while name.contains(SEPARATOR) {
        name = name.replace(SEPARATOR, "_");
    }
    name.trim_end_matches('_').to_owned()
}

/// The part of a name that stands for one camera: `drive__front-image_raw`, or a file's stem.
pub(crate) fn sequence_name(source: &str, topic: Option<&str>) -> String {
    let path = Path::new(source);
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    match topic {
        // No ROS name has a `-`, so this can be undone.
        Some(topic) => {
            format!("{}{SEPARATOR}{}", bag_name(source), plain(&topic.trim_start_matches('/').replace('/', "-")))
        }
        None if video::is_video(path) => plain(&stem),
        None => stem.into_owned(),
    }
}

impl FrameKey {
    /// The frame's file name, less the extension.
    pub fn stem(&self) -> String {
        let sequence = sequence_name(&self.source, self.topic.as_deref());
        match self.stamp_ns {
            // A driver that sets no stamps leaves only the frame's number to tell them apart.
            Some(0) => format!("{sequence}{SEPARATOR}frame{}", self.frame),
            Some(stamp) => format!("{sequence}{SEPARATOR}{stamp}"),
            None if video::is_video(Path::new(&*self.source)) => {
                format!("{sequence}{SEPARATOR}{:06}", self.frame)
            }
            None => sequence,
        }
    }
}

/// What the name of a frame that was saved from a bag says.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct SavedFrame {
    pub bag: String,
    /// With a leading slash.
    pub topic: String,
    pub stamp_ns: i64,
}

pub(crate) fn parse(file_name: &str) -> Option<SavedFrame> {
    let name = Path::new(file_name).file_name()?.to_str()?;
    let (bag, rest) = name.split('.').next()?.split_once(SEPARATOR)?;
    let (topic, stamp) = rest.rsplit_once(SEPARATOR)?;
    Some(SavedFrame { bag: bag.into(), topic: format!("/{}", topic.replace('-', "/")), stamp_ns: stamp.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn key(source: &str, topic: Option<&str>, stamp_ns: Option<i64>) -> FrameKey {
        FrameKey { source: source.into(), frame: 12, topic: topic.map(Into::into), stamp_ns }
    }

    #[test]
    fn each_kind_of_source_has_its_form_of_name() {
        let topic = Some("/front/image_raw");
        for (key, stem) in [
            (key("/x/drive 03.mcap.zstd", topic, Some(17)), "drive_03__front-image_raw__17"),
            (key("x/drive.v2/metadata.yaml", topic, Some(0)), "drive_v2__front-image_raw__frame12"),
            (key("x/clip.1.MP4", None, None), "clip_1__000012"),
            (key("x/my photo.1.jpg", None, None), "my photo.1"),
        ] {
            assert_eq!(key.stem(), stem);
        }
    }

    proptest! {
        #![proptest_config(crate::data::frame::testing::config(200))]

        #[test]
        fn a_saved_name_gives_back_its_topic_and_stamp(
            source in "[a-z][a-z_ .-]{0,9}\\.mcap", topic in "(/[a-z][a-z0-9]{0,4}(_[a-z])?){1,4}", stamp in 1..i64::MAX,
        ) {
            let name = format!("frames/{}.jpg", key(&source, Some(&topic), Some(stamp)).stem());
            prop_assert_eq!(parse(&name), Some(SavedFrame { bag: bag_name(&source), topic, stamp_ns: stamp }));
        }
    }
}
