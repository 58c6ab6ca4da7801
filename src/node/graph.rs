//! What the ROS graph says of topics and their publishers.

use std::ffi::{CStr, c_char};

use r2r::qos::{DurabilityPolicy, ReliabilityPolicy};

use super::picture_node::PictureNode;
use super::ros::keep_last;
use super::silence::PublisherInfo;

/// Hidden topics whose names sort after any real one.
///
/// For a topic with n types, r2r 0.9.7 reads the entries of the n - 1 topics that follow it in the list,
/// and so reads out of bounds if it is the last. A camera of the wrong type makes just such a topic.
const END_MARKERS: [&str; 3] = ["/zzzzzzzz/_end0", "/zzzzzzzz/_end1", "/zzzzzzzz/_end2"];

/// The middlewares that list topics in name order, so that the markers come last. rmw_zenoh does not.
const SORTING_MIDDLEWARES: [&str; 5] =
    ["rmw_fastrtps_cpp", "rmw_fastrtps_dynamic_cpp", "rmw_cyclonedds_cpp", "rmw_connextdds", "rmw_gurumdds_cpp"];

unsafe extern "C" {
    /// From rmw, which r2r links to. It is null if no middleware can be loaded.
    safe fn rmw_get_implementation_identifier() -> *const c_char;
}

fn middleware() -> Option<&'static str> {
    let name = rmw_get_implementation_identifier();
    // SAFETY: a name that is not null is a constant C string of the middleware, which is never unloaded.
    (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })?.to_str().ok()
}

/// The publishers of the topic with this full name.
pub(super) fn sources(node: &r2r::Node, topic: &str) -> Vec<PublisherInfo> {
    let publishers = node.get_publishers_info_by_topic(topic, false).unwrap_or_default();
    let sources = publishers.into_iter().map(|publisher| PublisherInfo {
        node: format!("{}/{}", publisher.node_namespace.trim_end_matches('/'), publisher.node_name),
        message_type: publisher.topic_type,
        best_effort: publisher.qos_profile.reliability == ReliabilityPolicy::BestEffort,
        transient_local: publisher.qos_profile.durability == DurabilityPolicy::TransientLocal,
    });
    sources.collect()
}

/// The name and type of each sensor topic that some other node publishes. `None` on a middleware whose list
/// r2r cannot read safely.
pub(super) fn published_topics(node: &mut r2r::Node) -> Option<Vec<(String, String)>> {
    middleware().filter(|name| SORTING_MIDDLEWARES.contains(name))?;
    let own_name = node.fully_qualified_name().unwrap_or_default();
    for marker in END_MARKERS {
        // The node keeps a publisher until it ends.
        if sources(node, marker).iter().all(|source| source.node != own_name)
            && let Err(error) = node.create_publisher::<r2r::std_msgs::msg::Empty>(marker, keep_last(1))
        {
            tracing::warn!("cannot list the topics: {error}");
            return None;
        }
    }
    let topics = node.get_topic_names_and_types().unwrap_or_default().into_iter();
    // Only a topic's first type is reported truly.
    let sensors = topics.filter(|(_, types)| !matches!(&types[..], [only] if !only.starts_with("sensor_msgs/")));
    let (namespace, name) = own_name.rsplit_once('/')?;
    let own_names = [format!("{namespace}/{}", PictureNode::name(name)), own_name.clone()];
    let published = |(topic, _): (String, _)| {
        let source = sources(node, &topic).into_iter().find(|source| !own_names.contains(&source.node))?;
        Some((topic, source.message_type))
    };
    Some(sensors.filter_map(published).collect())
}
