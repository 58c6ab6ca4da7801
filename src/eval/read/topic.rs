//! The `Detection2DArray` topics of a bag, from any node.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::super::measure::Kind;
use super::super::object::{Object, Rect};
use super::super::recorded::{FAULTS_NAMED, best_hypothesis, class_names, topics_of};
use super::super::set::{BoxSet, Format, FrameBoxes, FrameIdentity, MessageStream, lacks_shapes};
use super::super::shape::Shape;
use super::Options;
use crate::io::bag::{self, Bag};
use crate::io::messages::{self, BoundingBox2D, Detection2D, Detection2DArray, LabelInfo, Message, Pose2D};
use crate::{Error, Result};

/// The topics that were asked for; else all, if they differ only in their namespaces, as cameras do.
fn choose(bag: &Bag, options: &Options<'_>) -> Result<Vec<Arc<str>>> {
    let mut chosen = Vec::new();
    for name in options.topics {
        let topic = bag.topic(name)?;
        if topic.message_type != Detection2DArray::TYPE {
            let problem = format!("{} holds {}, not {}", topic.name, topic.message_type, Detection2DArray::TYPE);
            return Err(Error::file(bag.path(), problem));
        }
        chosen.push(topic.name.clone());
    }
    if chosen.is_empty() {
        let taken: Vec<_> = options.other_topics.iter().filter_map(|name| Some(&bag.find(name)?.name)).collect();
        chosen = topics_of(bag, Detection2DArray::TYPE);
        if chosen.iter().any(|name| !taken.contains(&name)) {
            chosen.retain(|name| !taken.contains(&name));
        }
        if chosen.is_empty() {
            return Err(bag.lacks(&format!("messages of type {}", Detection2DArray::TYPE)));
        }
        if chosen.iter().any(|name| name.rsplit('/').next() != chosen[0].rsplit('/').next()) {
            let (all, flag) = (chosen.join(", "), options.topic_flag);
            return Err(Error::Usage(format!("{} has boxes on {all}\n  choose with {flag}", bag.path().display())));
        }
    }
    Ok(chosen)
}

struct TopicReader {
    stream: MessageStream,
    /// From the `label_info` beside the topic.
    names: HashMap<u32, String>,
    messages: u64,
}

impl TopicReader {
    fn new(bag: &Bag, topic: &Arc<str>) -> Self {
        // `replay` records which bag and camera each of its topics stands for.
        let replayed =
            bag.metadata(bag::REPLAY_METADATA).and_then(|known| known.get("source").zip(known.get(&**topic)));
        let source: Arc<str> =
            replayed.map_or_else(|| bag.path().to_string_lossy().into(), |(source, _)| source.as_str().into());
        let camera = replayed.map_or_else(|| topic.clone(), |(_, camera)| camera.as_str().into());
        let stream = MessageStream { of_images: replayed.is_some(), ..MessageStream::of_images(source, camera) };

        // A node with several cameras has one `label_info` above them all.
        let mut places =
            topic.rmatch_indices('/').filter_map(|(slash, _)| bag.find(&format!("{}/label_info", &topic[..slash])));
        let labels = places.find(|found| found.message_type == LabelInfo::TYPE).map(|found| found.name.clone());
        Self { stream, names: class_names(bag, labels.as_slice()).collect(), messages: 0 }
    }

    fn object(&self, found: &Detection2D, set: &mut BoxSet) -> Result<Object> {
        let (name, score) = best_hypothesis(&found.results);
        let index = name.parse().ok();
        let class = set.class(index.and_then(|index| self.names.get(&index)).map_or(name, String::as_str), index)?;
        let BoundingBox2D { center: Pose2D { ref position, theta }, size_x, size_y } = found.bbox;
        let upright = Object::new(class, Rect::from_centre([position.x, position.y, size_x, size_y]), score);
        let turned = || Shape::turned([position.x, position.y, size_x, size_y, theta]);
        Ok(match set.measure.kind {
            Kind::Obb => upright.with_shape(turned()),
            _ if theta != 0.0 => Object::new(class, Rect::from_corners(turned().corners()), score),
            _ => upright,
        })
    }
}

pub(super) fn read(path: &Path, options: &Options<'_>) -> Result<BoxSet> {
    if let kind @ (Kind::Segm | Kind::Keypoints) = options.measure.kind {
        let lack = lacks_shapes(kind, "a bag's Detection2DArray topics");
        return Err(Error::Invalid(format!(
            "{lack}\n  run the model on the cameras' bag, or score the lines of `detect`"
        )));
    }
    let bag = Bag::open(path)?;
    let topics = choose(&bag, options)?;
    let mut set = BoxSet::new(path, Format::Topic, options.measure);
    set.title = format!("{} ({})", set.title, topics.join(", "));
    if bag.metadata(bag::REPLAY_METADATA).and_then(|known| known.get("partial")).is_some_and(|flag| flag == "true") {
        set.notes.push(format!("{} is partial: the replay that wrote it was interrupted", path.display()));
    }
    let mut readers: HashMap<_, _> =
        topics.iter().map(|topic| (topic.clone(), TopicReader::new(&bag, topic))).collect();
    let mut labels: Vec<_> = readers.values().flat_map(|reader| &reader.names).collect();
    labels.sort();
    labels.into_iter().try_for_each(|(index, name)| set.class(name, Some(*index)).map(drop))?;
    let listed = set.classes.len();

    let mut tracks = HashMap::new();
    for message in bag.read(&topics) {
        let decoded = message.and_then(|message| {
            let blame = |error| Error::file(path, format!("{}: {error}", message.topic));
            Ok((messages::decode::<Detection2DArray>(&message.data).map_err(blame)?, message.topic))
        });
        let (array, topic) = match decoded {
            Ok(decoded) => decoded,
            Err(error) => {
                set.rejected += 1;
                if set.rejected <= FAULTS_NAMED {
                    tracing::warn!("{error}");
                }
                continue;
            }
        };
        let Some(reader) = readers.get_mut(&topic) else { continue };
        // Some nodes stamp only the detections.
        let mut headers = [&array.header].into_iter().chain(array.detections.iter().map(|found| &found.header));
        let header = headers.find(|header| header.stamp.ns() != 0).unwrap_or(&array.header);
        let stream = MessageStream { frame_id: header.frame_id.clone(), ..reader.stream.clone() };
        let stamp = Some((stream, header.stamp.ns()));
        let mut frame =
            FrameBoxes::new(FrameIdentity { stamp, number: Some(reader.messages), ..FrameIdentity::default() });
        reader.messages += 1;
        for found in &array.detections {
            let next = tracks.len() as u64;
            let track = (!found.id.is_empty()).then(|| *tracks.entry(found.id.clone()).or_insert(next));
            frame.objects.push(Object { track, ..reader.object(found, &mut set)? });
        }
        set.frames.push(frame);
    }
    set.classes_complete = listed > 0 && listed == set.classes.len();
    Ok(set)
}
