//! The topic names of ROS's `image_transport`.

/// The topic that `image_transport` derived this compressed one from; else the topic itself.
pub(crate) fn transport_base(topic: &str) -> &str {
    let base = ["/compressed", "/zstd", "/ffmpeg", "/foxglove"].iter().find_map(|suffix| topic.strip_suffix(suffix));
    base.filter(|base| !base.is_empty()).unwrap_or(topic)
}
