//! Makes a rig for recorded input: each of a bag's cameras becomes the sensor that the node would have for it.

use std::collections::HashMap;

use crate::data::SensorKind;
use crate::detector::any::sensor_kind;
use crate::io::bag::Bag;
use crate::io::media::{Selection, Sequence, lidars};
use crate::io::messages::{CameraInfo, CompressedImage, Image, Message, PointCloud2};
use crate::io::transport_base;
use crate::perception::names::{self, Names, TopicName, beside};
use crate::perception::rig::{self, Companion, Rig, Sensor};
use crate::settings::file::NODE_NAME;
use crate::settings::{Locate, Transport};
use crate::{Error, Result, Settings};

/// How much a command needs the 3D positions that its settings ask for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PositionsWanted {
    No,
    /// A sensor that cannot have them gets a warning.
    WherePossible,
    /// A sensor that cannot have them is an error.
    Always,
}

/// One sensor for each of `sequences`.
pub(super) fn of_sequences(sequences: &[Sequence], settings: &Settings, wanted: PositionsWanted) -> Result<Rig> {
    let cameras = rig::cameras(settings)?;
    let topics: Vec<&str> = sequences.iter().map(|one| one.topic.as_deref().unwrap_or_default()).collect();
    if sensor_kind(settings) == SensorKind::Lidar {
        let sensors = sequences.iter().zip(output_namespaces(&topics));
        return sensors
            .map(|(sequence, namespace)| Ok(Sensor { namespace, ..lidar(sequence, settings)? }))
            .collect::<Result<_>>()
            .map(|sensors| Rig { sensors });
    }
    let matches: Vec<_> = topics.iter().map(|topic| Match::find(&cameras, topic)).collect();
    let some_match = matches.iter().any(Option::is_some);
    let mut sensors = Vec::new();
    for ((sequence, found), namespace) in sequences.iter().zip(matches).zip(output_namespaces(&topics)) {
        let topic = sequence.topic.as_deref().unwrap_or_default();
        let is_unmatched = found.is_none() && !settings.cameras.is_empty() && sequence.bag.is_some();
        let camera = found.unwrap_or_else(|| Match::in_own_namespace(settings, topic));
        let sensor = match wanted {
            PositionsWanted::No => camera.without_positions()?,
            _ => match camera.with_positions(sequence) {
                Ok(sensor) if is_unmatched => {
                    tracing::warn!("{}", unmatched(topic, "so it gets the shared settings", &cameras));
                    sensor
                }
                Ok(sensor) => sensor,
                Err(mut error) => {
                    if is_unmatched {
                        let outcome = "and the shared settings give it no positions";
                        error = Error::Usage(unmatched(topic, outcome, &cameras));
                    }
                    // A further topic, beside the robot's own cameras, is no reason to stop.
                    if wanted == PositionsWanted::Always && !(is_unmatched && some_match) {
                        return Err(error);
                    }
                    tracing::warn!("{error}");
                    camera.without_positions()?
                }
            },
        };
        sensors.push(Sensor {
            name: camera.entry.into(),
            namespace,
            input: TopicName { given: topic.into(), resolved: topic.into() },
            ..sensor
        });
    }
    Ok(Rig { sensors })
}

/// `selection`, made to read what the model of `settings` looks at.
pub(crate) fn select_for_model(selection: &Selection, settings: &Settings) -> Result<Selection> {
    let lidars = (sensor_kind(settings) == SensorKind::Lidar).then(|| rig::points_topics(settings));
    Ok(Selection { lidars: lidars.transpose()?, ..selection.clone() })
}

/// The lidar whose topic the sequence's ends in, or else one with the shared settings.
fn lidar(sequence: &Sequence, settings: &Settings) -> Result<Sensor> {
    let topic = sequence.topic.as_deref().unwrap_or_default();
    let mut all = rig::cameras(settings)?.into_iter().zip(rig::points_topics(settings)?);
    let (name, own) =
        all.find(|(_, end)| lidars::is_named(topic, end)).map_or((String::new(), settings.clone()), |(found, _)| found);
    if sequence.bag.is_none() && (own.target_frame.is_some() || own.past_sweeps > 0) {
        return Err(Error::Usage(format!(
            "{} has no TF, which target_frame and past_sweeps need: only a bag has it\n  for a file, give --target-frame '' \
             --past-sweeps 0 and --lidar-height",
            sequence.source
        )));
    }
    let own = Settings { fixed_frame: own.fixed_frame.clone().filter(|_| sequence.bag.is_some()), ..own };
    let input = TopicName { given: topic.into(), resolved: topic.into() };
    Ok(Sensor { input, ..Sensor::lidar(&name, &own, &Names::new(NODE_NAME, "", Vec::new())) })
}

fn unmatched(topic: &str, outcome: &str, cameras: &[(String, Settings)]) -> String {
    let in_root = Names::new(NODE_NAME, "", Vec::new());
    let reads = |(name, own): &(String, Settings)| {
        format!("\n  `{name}` reads {}", rig::image_topic(name, own, &in_root).resolved)
    };
    let listing: String = cameras.iter().map(reads).collect();
    format!("no camera matches {topic}, {outcome}{listing}\n  make it a camera's image_topic, or use --topic")
}

/// The camera that a recorded topic belongs to, in a node that would have read that topic.
struct Match<'a> {
    /// Its entry in `cameras`, or nothing.
    entry: &'a str,
    /// What its topics are under in that node.
    name: &'a str,
    own: Settings,
    names: Names,
}

impl<'a> Match<'a> {
    /// The camera that reads `topic` in some namespace, else one whose name is a part of the topic's.
    fn find(cameras: &'a [(String, Settings)], topic: &str) -> Option<Self> {
        let full = format!("/{}", topic.trim_start_matches('/'));
        for (slash, _) in full.match_indices('/') {
            let names = Names::new(NODE_NAME, &full[..slash], Vec::new());
            let reads_it = |(name, own): &&(String, Settings)| {
                transport_base(&rig::image_topic(name, own, &names).resolved) == transport_base(&full)
            };
            if let Some((name, own)) = cameras.iter().find(reads_it) {
                return Some(Self { entry: name, name, own: reading(own, topic), names });
            }
        }
        let is_part = |name: &str| !name.is_empty() && format!("{full}/").contains(&format!("/{name}/"));
        cameras
            .iter()
            .find(|(name, _)| is_part(name))
            .map(|(entry, own)| Self { entry, ..Self::in_own_namespace(own, topic) })
    }

    /// The only camera of a node in the topic's own namespace.
    fn in_own_namespace(own: &Settings, topic: &str) -> Self {
        let own = reading(own, topic);
        Self { entry: "", name: "", names: Names::new(NODE_NAME, beside(&own.image_topic), Vec::new()), own }
    }

    fn without_positions(&self) -> Result<Sensor> {
        Sensor::new(self.name, &Settings { locate: Locate::None, ..self.own.clone() }, &self.names)
    }

    /// The sensor, with the topics that the bag of `sequence` really has for its calibration, depth and points.
    fn with_positions(&self, sequence: &Sequence) -> Result<Sensor> {
        if self.own.locate != Locate::None && sequence.bag.is_none() {
            let source = &sequence.source;
            return Err(Error::Usage(format!("{source} has no calibration, which `locate` needs: only a bag has one")));
        }
        let mut sensor = Sensor::new(self.name, &self.own, &self.names)?;
        if let (Some(locating), Some(bag)) = (&mut sensor.locating, &sequence.bag) {
            let images = &sensor.input.resolved;
            choose_topic(&mut locating.camera_info, bag, images, CameraInfo::TYPE, "--camera-info-topic")?;
            if let Some(depth) = &mut locating.depth {
                choose_depth(depth, bag, images)?;
            }
            if let Some(points) = &mut locating.points {
                choose_topic(points, bag, images, PointCloud2::TYPE, "--points-topic")?;
            }
            let chosen: Vec<_> = locating.companions().map(|one| one.topic.resolved.as_str()).collect();
            tracing::info!("{images} is located with {}", chosen.join(" and "));
        }
        Ok(sensor)
    }
}

/// The settings `own` with `topic`, exactly, as their image topic.
fn reading(own: &Settings, topic: &str) -> Settings {
    let image_topic = format!("/{}", topic.trim_start_matches('/'));
    Settings { image_topic, transport: Transport::Raw, ..own.clone() }
}

/// Makes `companion` the first of the node's own choices that `bag` has. As the node's namespace is not recorded,
/// a relative name is then also looked for in each namespace above the `images`.
fn choose_topic(companion: &mut Companion, bag: &Bag, images: &str, message_type: &str, flag: &str) -> Result<()> {
    let Companion { setting, topic, fallback } = companion;
    let own = [topic.resolved.clone()].into_iter().chain(fallback.take().map(|topic| topic.resolved));
    let namespaces = beside(images).rmatch_indices('/').map(|(slash, _)| &images[..=slash]);
    let above = namespaces.filter(|_| names::is_relative(setting)).map(|above| format!("{above}{setting}"));
    let mut recorded = own.chain(above).filter_map(|name| bag.find(&name));
    let found = recorded.find(|found| found.message_type == message_type && found.count > 0).ok_or_else(|| {
        bag.lacks(&format!("{message_type} named `{setting}` for {images}, which `locate` needs (see {flag})"))
    })?;
    topic.resolved = found.name.to_string();
    Ok(())
}

/// The same for depth. Where the raw topic was not recorded, its `compressedDepth` serves.
fn choose_depth(depth: &mut Companion, bag: &Bag, images: &str) -> Result<()> {
    const FLAG: &str = "--depth-topic";
    if depth.is_compressed() {
        return choose_topic(depth, bag, images, CompressedImage::TYPE, FLAG);
    }
    let mut twin = depth.clone();
    let topics = [&mut twin.topic].into_iter().chain(&mut twin.fallback).map(|topic| &mut topic.resolved);
    topics.chain([&mut twin.setting]).for_each(|name| name.push_str("/compressedDepth"));
    choose_topic(depth, bag, images, Image::TYPE, FLAG).or_else(|lacks_the_raw_topic| {
        choose_topic(&mut twin, bag, images, CompressedImage::TYPE, FLAG).map_err(|_| lacks_the_raw_topic)?;
        *depth = twin;
        Ok(())
    })
}

/// The namespace of each camera's output: beside its topic, or under it where two would share one.
fn output_namespaces(topics: &[&str]) -> Vec<String> {
    let mut chosen: Vec<String> = topics.iter().map(|topic| beside(topic).to_owned()).collect();
    // Moving one can make it meet another, as with `/a/x`, `/a/y` and `/a/x/z`.
    loop {
        let mut users = HashMap::<&str, usize>::new();
        chosen.iter().for_each(|namespace| *users.entry(namespace).or_default() += 1);
        let apart = |(namespace, topic): (&String, &&str)| match users[namespace.as_str()] {
            1 => namespace.clone(),
            _ => format!("{topic}/"),
        };
        let moved: Vec<String> = chosen.iter().zip(topics).map(apart).collect();
        if moved == chosen {
            return chosen;
        }
        chosen = moved;
    }
}

#[cfg(test)]
mod tests {
    use super::output_namespaces as namespaces;
    use super::*;
    use crate::settings::Value;

    #[test]
    fn output_goes_beside_each_camera() {
        assert_eq!(namespaces(&["/a/image_raw", "/b/image/compressed", "/image"]), ["/a/", "/b/", "/"]);
    }

    #[test]
    fn cameras_that_would_collide_write_under_their_own_topics() {
        assert_eq!(namespaces(&["/a/x", "/a/y", "/a/x/z", "/b/x"]), ["/a/x/", "/a/y/", "/a/x/z/", "/b/"]);
        assert_eq!(namespaces(&["/a/x", "/a/x/compressed"]), ["/a/x/", "/a/x/compressed/"]);
    }

    #[test]
    fn a_camera_is_known_by_its_image_topic_or_its_namespace() {
        let mut settings = Settings { cameras: vec!["front".into(), "rear".into()], ..Settings::default() };
        settings.set("front.camera_height", &Value::Float(1.0)).unwrap();
        settings.set("rear.camera_height", &Value::Float(2.0)).unwrap();
        for rear in ["/cam7/image", "/cam7/image/compressed"] {
            settings.set("rear.image_topic", &Value::Text(rear.into())).unwrap();
            let cameras = rig::cameras(&settings).unwrap();
            let height = |topic| Match::find(&cameras, topic).map(|found| found.own.camera_height);
            assert_eq!(
                ["/robot/front/image", "/front/rgb", "/cam7/image/compressed", "/frontal/image"].map(height),
                [Some(1.0), Some(1.0), Some(2.0), None]
            );
        }
    }
}
