//! Names the reason why a topic's frames do not arrive, from what the ROS graph says of it.

use std::collections::VecDeque;

use crate::io::messages::{self, Message};

/// One publisher of a topic.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PublisherInfo {
    pub node: String,
    pub message_type: String,
    pub best_effort: bool,
    pub transient_local: bool,
}

/// Our subscription to a topic.
#[derive(Debug, Clone, Copy)]
pub(crate) struct SubscriberInfo<'a> {
    pub topic: &'a str,
    pub message_type: &'a str,
    pub best_effort: bool,
}

pub(crate) const IMAGE: &str = messages::Image::TYPE;
pub(crate) const COMPRESSED_IMAGE: &str = messages::CompressedImage::TYPE;

const SIMILAR_TOPICS_SHOWN: usize = 5;
const PROFILE_ADVICE: &str = "make the publisher reliable, or start it with \
    FASTRTPS_DEFAULT_PROFILES_FILE set to this package's config/fastdds_large_images.xml";
const VIDEO_ADVICE: &str = "that is video: decode it with `ros2 run image_transport republish`, from its \
    transport (ffmpeg or foxglove) to raw, and name that node's topic";

/// Whether `reliability: auto` wants best effort. `None` while there is no publisher to follow.
pub(crate) fn wants_best_effort(sources: &[PublisherInfo], message_type: &str) -> Option<bool> {
    let usable = sources.iter().filter(|source| source.message_type == message_type);
    usable.map(|source| source.best_effort).reduce(|a, b| a || b)
}

/// Why nothing arrives, and what to do. `published` lists the names and types of other nodes' topics.
/// `is_new` says that a publisher has only just appeared.
pub(crate) fn explain(
    subscriber: SubscriberInfo<'_>,
    sources: &[PublisherInfo],
    is_new: bool,
    published: impl FnOnce() -> Option<Vec<(String, String)>>,
) -> String {
    let SubscriberInfo { topic, message_type, .. } = subscriber;
    let usable: Vec<_> = sources.iter().filter(|source| source.message_type == message_type).collect();
    match (sources.first(), usable.first()) {
        (None, _) => format!("no publisher on {topic}; {}", similar_topics(subscriber, published())),
        (Some(other), None) => {
            let advice = match (message_type, other.message_type.as_str()) {
                (IMAGE, COMPRESSED_IMAGE) => "set transport: compressed",
                (COMPRESSED_IMAGE, IMAGE) => "set transport: raw",
                (_, found) if messages::is_video(found) => VIDEO_ADVICE,
                _ => "name another topic",
            };
            let PublisherInfo { node, message_type: found, .. } = other;
            format!("another type on {topic}: {node} publishes {found}, not {message_type}; {advice}")
        }
        (_, Some(first)) if !subscriber.best_effort && usable.iter().all(|source| source.best_effort) => {
            format!(
                "incompatible QoS on {topic}: {} publishes best effort, and reliability is reliable; \
             set reliability: auto",
                first.node
            )
        }
        _ if is_new => format!("no message yet on {topic}, where a publisher has just appeared"),
        (_, Some(first)) if subscriber.best_effort => {
            format!("{}; unless {} has stopped sending", losses(subscriber, sources), first.node)
        }
        (_, Some(first)) => format!("{} is connected on {topic}, but sends nothing", first.node),
    }
}

/// What to do about a best-effort connection that loses frames.
pub(crate) fn losses(subscriber: SubscriberInfo<'_>, sources: &[PublisherInfo]) -> String {
    let (cause, advice) = match sources.iter().find(|source| source.best_effort) {
        Some(source) => (format!("{} publishes best effort", source.node), PROFILE_ADVICE),
        None => ("reliability is best effort".to_owned(), "set reliability: auto"),
    };
    format!("large frames are probably being lost on {}: {cause}; {advice}", subscriber.topic)
}

fn similar_topics(subscriber: SubscriberInfo<'_>, published: Option<Vec<(String, String)>>) -> String {
    let Some(mut published) = published else {
        return "`ros2 topic list` shows the topics that exist".to_owned();
    };
    let is_picture = |message_type: &str| [IMAGE, COMPRESSED_IMAGE].contains(&message_type);
    published.retain(|(_, found)| {
        let is_camera = is_picture(found) || messages::is_video(found);
        found == subscriber.message_type || (is_camera && is_picture(subscriber.message_type))
    });
    if published.is_empty() {
        return "no similar topic exists: is the camera running, with the same ROS_DOMAIN_ID?".to_owned();
    }
    let likeness = |name: &str| strsim::sorensen_dice(name, subscriber.topic);
    published.sort_by(|(a, _), (b, _)| likeness(b).total_cmp(&likeness(a)).then_with(|| a.cmp(b)));
    let shown: Vec<_> = published
        .iter()
        .take(SIMILAR_TOPICS_SHOWN)
        .map(|(name, found)| match found.as_str() {
            found if found == subscriber.message_type => name.clone(),
            IMAGE => format!("{name} (with transport: raw)"),
            COMPRESSED_IMAGE => format!("{name} (with transport: compressed)"),
            _ => format!("{name} (video, which must be republished as raw)"),
        })
        .collect();
    format!("similar topics: {}", shown.join(", "))
}

/// The steps between a topic's recent stamps. Frames lost in transport show only as holes in them.
#[derive(Debug, Default)]
pub(crate) struct Gaps {
    last_ns: Option<i64>,
    steps_ns: VecDeque<i64>,
}

impl Gaps {
    const WINDOW: usize = 32;
    /// Fewer holes than this are a pause of the camera.
    const LEAST_HOLES: usize = 3;

    pub fn push(&mut self, stamp_ns: i64) {
        match self.last_ns.replace(stamp_ns).map(|last| stamp_ns.saturating_sub(last)) {
            Some(step) if step > 0 => {
                if self.steps_ns.len() == Self::WINDOW {
                    self.steps_ns.pop_front();
                }
                self.steps_ns.push_back(step);
            }
            _ => self.steps_ns.clear(),
        }
    }

    /// Whether steps much longer than the usual one cover a quarter of the time.
    pub fn has_holes(&self) -> bool {
        let mut steps: Vec<f64> = self.steps_ns.iter().map(|&step| step as f64).collect();
        steps.sort_by(f64::total_cmp);
        let Some(&usual) = steps.get(steps.len() / 5) else { return false };
        let holes = &steps[steps.partition_point(|&step| step < 1.9 * usual)..];
        holes.len() >= Self::LEAST_HOLES && holes.iter().sum::<f64>() > steps.iter().sum::<f64>() / 4.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RELIABLE: SubscriberInfo<'_> =
        SubscriberInfo { topic: "/front/image", message_type: IMAGE, best_effort: false };

    fn source(message_type: &str, best_effort: bool) -> PublisherInfo {
        PublisherInfo { node: "/driver".into(), message_type: message_type.into(), best_effort, transient_local: false }
    }

    fn gaps(stamps_ms: impl IntoIterator<Item = i64>) -> Gaps {
        let mut gaps = Gaps::default();
        stamps_ms.into_iter().for_each(|stamp| gaps.push(stamp * 1_000_000));
        gaps
    }

    #[test]
    fn topics_that_cannot_be_listed_are_not_said_to_be_absent() {
        let text = explain(RELIABLE, &[], false, || None);
        assert!(text.contains("ros2 topic list") && !text.contains("no similar topic"), "{text}");
    }

    #[test]
    fn nearest_image_topic_is_listed_first() {
        let topics = [("/rear/left", COMPRESSED_IMAGE), ("/front/image_raw", IMAGE), ("/front/imu", "Imu")];
        assert_eq!(
            explain(RELIABLE, &[], false, || Some(topics.map(|(name, kind)| (name.into(), kind.into())).to_vec())),
            "no publisher on /front/image; similar topics: /front/image_raw, \
             /rear/left (with transport: compressed)"
        );
    }

    #[test]
    fn topic_of_video_is_named_with_the_way_to_republish_it() {
        for video in ["ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo"] {
            let text = explain(RELIABLE, &[source(video, false)], false, || None);
            assert!(text.contains(video) && text.contains("image_transport republish"), "{text}");
            let text = explain(RELIABLE, &[], false, || Some(vec![("/front/image/video".into(), video.into())]));
            assert!(text.ends_with("/front/image/video (video, which must be republished as raw)"), "{text}");
        }
    }

    #[test]
    fn reliable_publisher_that_is_idle_is_not_blamed_on_qos() {
        let text = explain(RELIABLE, &[source(IMAGE, true), source(IMAGE, false)], false, || None);
        assert!(text.ends_with("sends nothing"), "{text}");
    }

    #[test]
    fn auto_follows_only_publishers_of_our_type() {
        assert_eq!(wants_best_effort(&[source(COMPRESSED_IMAGE, true)], IMAGE), None);
        assert_eq!(wants_best_effort(&[source(IMAGE, false)], IMAGE), Some(false));
        assert_eq!(wants_best_effort(&[source(IMAGE, false), source(IMAGE, true)], IMAGE), Some(true));
    }

    #[test]
    fn jitter_and_one_pause_are_not_holes() {
        assert!(!gaps((0..40).map(|frame| frame * 33 + [0, 6, -5][frame as usize % 3])).has_holes());
        assert!(!gaps((0..20).chain(500..510).map(|frame| frame * 33)).has_holes());
        assert!(!gaps([0; 40]).has_holes());
    }

    #[test]
    fn scattered_survivors_are_holes() {
        assert!(gaps([0, 3, 4, 15, 17, 29, 30, 52, 55].map(|frame| frame * 33)).has_holes());
    }
}
