//! The sensors: which topics each one reads, where its results go, and the settings that are its own.

use super::locate::{Method, Mounting, Placing, View};
use super::names::{self, Names, TopicName};
use super::sink::Output;
use super::stack::Scanning;
use super::throttle::Throttle;
use crate::data::SensorKind;
use crate::detector::any::sensor_kind;
use crate::settings::{ClassSizes, Locate, Reliability, Transport};
use crate::{Error, Result, Settings};

/// The sensors that share one detector. Everywhere else, a sensor is known by its index here.
#[derive(Debug, Clone)]
pub(crate) struct Rig {
    pub sensors: Vec<Sensor>,
}

#[derive(Debug, Clone)]
pub(crate) struct Sensor {
    /// Its entry in `cameras`, or empty if it has none.
    pub name: String,
    /// Where its frames come from.
    pub input: TopicName,
    pub transport: Transport,
    pub reliability: Reliability,
    /// What the names of its outputs begin with: a namespace with its closing slash, or nothing.
    pub namespace: String,
    pub locating: Option<Locating>,
    /// Set for a lidar.
    pub scanning: Option<Scanning>,
    /// Whether it also gives Autoware's messages.
    pub autoware: bool,
}

/// How a camera's boxes get 3D positions.
#[derive(Debug, Clone)]
pub(crate) struct Locating {
    pub placing: Placing,
    pub view: View,
    pub camera_info: Companion,
    pub depth: Option<Companion>,
    pub points: Option<Companion>,
}

impl Locating {
    pub fn companions(&self) -> impl Iterator<Item = &Companion> {
        [&self.camera_info].into_iter().chain(&self.depth).chain(&self.points)
    }
}

/// A topic that goes with a camera's images.
#[derive(Debug, Clone)]
pub(crate) struct Companion {
    /// The name as the settings give it.
    pub setting: String,
    pub topic: TopicName,
    /// The topic of that name that serves where `topic` does not exist. It is beside the images, or the node's own
    /// for a lidar, which cameras share.
    pub fallback: Option<TopicName>,
}

impl Companion {
    /// Whether, as a topic of depth, its name says that it holds `CompressedImage`.
    pub fn is_compressed(&self) -> bool {
        ["/compressedDepth", "/compressed"].iter().any(|end| self.topic.resolved.ends_with(end))
    }
}

impl Rig {
    /// The sensors of the node that has these `names`.
    pub fn of_node(settings: &Settings, names: &Names) -> Result<Self> {
        settings.validate()?;
        let kind = sensor_kind(settings);
        let sensor = |(name, own): (String, Settings)| {
            check_topic_names(&name, &own, names)?;
            match kind {
                SensorKind::Camera => Sensor::new(&name, &own, names),
                SensorKind::Lidar => Ok(Sensor::lidar(&name, &own, names)),
            }
        };
        Ok(Self { sensors: cameras(settings)?.into_iter().map(sensor).collect::<Result<_>>()? })
    }

    /// One for each sensor.
    pub fn throttles(&self, settings: &Settings) -> Result<Vec<Throttle>> {
        self.sensors.iter().map(|sensor| Ok(Throttle::new(&settings.for_camera(&sensor.name)?))).collect()
    }

    /// How each sensor that locates places its boxes. They all have the same frames and sizes.
    pub fn placings(&self) -> impl Iterator<Item = &Placing> {
        self.sensors.iter().flat_map(|sensor| &sensor.locating).map(|locating| &locating.placing)
    }

    pub fn scannings(&self) -> impl Iterator<Item = &Scanning> {
        self.sensors.iter().flat_map(|sensor| &sensor.scanning)
    }

    /// What all of its sensors are.
    pub fn kind(&self) -> SensorKind {
        if self.scannings().next().is_some() { SensorKind::Lidar } else { SensorKind::Camera }
    }

    pub fn has_target_frame(&self) -> bool {
        self.placings().any(|placing| placing.target_frame.is_some())
    }

    pub fn uses_tf(&self) -> bool {
        self.placings().any(Placing::uses_tf) || self.scannings().any(Scanning::uses_tf)
    }

    /// The outputs that all sensors share. Each is published under the sensor whose frame gave rise to it.
    pub fn shared_outputs(&self) -> Vec<Output> {
        let has_objects = self.placings().any(|placing| placing.fixed_frame.is_some())
            || self.scannings().any(|scanning| scanning.fixed_frame.is_some());
        let is_lidar = self.kind() == SensorKind::Lidar;
        let autoware = self.sensors.iter().any(|sensor| sensor.autoware);
        let outputs = [
            (Output::Objects, has_objects),
            (Output::ObjectPoints, has_objects),
            (Output::Markers, has_objects || is_lidar),
            (Output::AutowareDetected, autoware && (has_objects || is_lidar || self.has_target_frame())),
            (Output::AutowareTracked, autoware && has_objects),
        ];
        outputs.into_iter().filter_map(|(output, is_on)| is_on.then_some(output)).collect()
    }
}

/// The name and the settings of each camera. Settings with no `cameras` describe one that has no name.
pub(crate) fn cameras(settings: &Settings) -> Result<Vec<(String, Settings)>> {
    match settings.cameras.as_slice() {
        [] => Ok(vec![(String::new(), settings.clone())]),
        names => names.iter().map(|name| Ok((name.clone(), settings.for_camera(name)?))).collect(),
    }
}

/// The full name, in a node in the root, of the topic of each lidar.
pub(crate) fn points_topics(settings: &Settings) -> Result<Vec<String>> {
    let full =
        |(name, own): &(String, Settings)| format!("/{}", under(name, &own.points_topic).trim_start_matches('/'));
    Ok(cameras(settings)?.iter().map(full).collect())
}

/// The topic from which the camera `name`, whose settings are `own`, takes its images.
pub(crate) fn image_topic(name: &str, own: &Settings, names: &Names) -> TopicName {
    let image = names.topic(under(name, &own.image_topic));
    match own.transport {
        Transport::Compressed if !image.resolved.ends_with("/compressed") => {
            names.topic(format!("{}/compressed", image.resolved))
        }
        _ => image,
    }
}

impl Sensor {
    /// The camera `name`, whose settings are `own`, in the node that has these `names`.
    pub fn new(name: &str, own: &Settings, names: &Names) -> Result<Self> {
        let input = image_topic(name, own, names);
        let method = match own.locate {
            Locate::None => None,
            Locate::Depth => Some(Method::Depth),
            Locate::Lidar => Some(Method::Lidar),
            // A stated height wins, since the target frame need not be on the ground.
            Locate::Ground if own.target_frame.is_some() && own.camera_height == 0.0 => {
                if own.camera_pitch != 0.0 {
                    tracing::warn!(
                        "{} does nothing without camera_height: TF gives both",
                        setting_name(name, "camera_pitch")
                    );
                }
                Some(Method::Ground(None))
            }
            Locate::Ground => Some(Method::Ground(Some(
                Mounting::new(own.camera_height, own.camera_pitch)
                    .map_err(|error| Error::Usage(format!("{}: {error}", setting_name(name, "locate"))))?,
            ))),
        };
        let companion = |setting: &str, namespace: &str| {
            let topic = names.topic(under(name, setting));
            // An absolute name or a remapping says exactly which topic is meant.
            let is_open = names::is_relative(setting) && topic.resolved == names.expand(&topic.given);
            let second = names.topic(format!("{namespace}{setting}"));
            let fallback = (is_open && second.resolved != topic.resolved).then_some(second);
            Companion { setting: setting.into(), topic, fallback }
        };
        let (beside, sizes) = (names::beside(&input.resolved), ClassSizes::new(&own.class_sizes)?);
        let (target_frame, fixed_frame) = (own.target_frame.clone(), own.fixed_frame.clone());
        let locating = method.map(|method| Locating {
            placing: Placing { method, max_range: own.max_range, target_frame, fixed_frame, sizes },
            view: if own.rectified { View::Rectified } else { View::Raw },
            camera_info: companion(&own.camera_info_topic, beside),
            depth: (method == Method::Depth).then(|| companion(&own.depth_topic, beside)),
            points: (method == Method::Lidar).then(|| companion(&own.points_topic, "")),
        });
        let (transport, reliability, autoware) = (own.transport, own.reliability, own.autoware);
        Ok(Self {
            name: name.into(),
            input,
            transport,
            reliability,
            namespace: under(name, ""),
            locating,
            scanning: None,
            autoware,
        })
    }

    /// The same for a lidar.
    pub fn lidar(name: &str, own: &Settings, names: &Names) -> Self {
        Self {
            name: name.into(),
            input: names.topic(under(name, &own.points_topic)),
            transport: Transport::Raw,
            reliability: own.reliability,
            namespace: under(name, ""),
            locating: None,
            scanning: Some(Scanning::new(own)),
            autoware: own.autoware,
        }
    }

    /// Whether it gives anything in 3D.
    pub fn has_positions(&self) -> bool {
        self.locating.is_some() || self.scanning.is_some()
    }

    /// The outputs that it has for itself.
    pub fn outputs(&self) -> impl Iterator<Item = Output> + use<> {
        let is_camera = self.scanning.is_none();
        let outputs = [
            (Output::Detections, is_camera),
            (Output::Detections3d, self.has_positions()),
            (Output::Rois, is_camera && self.autoware),
        ];
        outputs.into_iter().filter_map(|(output, is_on)| is_on.then_some(output))
    }

    /// The topic on which each of its inputs gets an answer.
    pub fn answers(&self) -> String {
        self.topic(if self.scanning.is_some() { Output::Detections3d } else { Output::Detections })
    }

    /// The topic of one of its outputs.
    pub fn topic(&self, output: Output) -> String {
        format!("{}{}", self.namespace, output.name())
    }
}

fn under(camera: &str, topic: &str) -> String {
    if !camera.is_empty() && names::is_relative(topic) { format!("{camera}/{topic}") } else { topic.into() }
}

fn setting_name(camera: &str, setting: &str) -> String {
    if camera.is_empty() { setting.into() } else { format!("{camera}.{setting}") }
}

/// A bag may hold any name, but ROS refuses many.
fn check_topic_names(camera: &str, own: &Settings, names: &Names) -> Result<()> {
    if !camera.is_empty() {
        names::check(&format!("/{camera}"), || format!("cameras: `{camera}` cannot be part of a topic's name"))?;
    }
    let topics = [
        ("image_topic", &own.image_topic),
        ("camera_info_topic", &own.camera_info_topic),
        ("depth_topic", &own.depth_topic),
        ("points_topic", &own.points_topic),
    ];
    topics.into_iter().try_for_each(|(setting, topic)| {
        let problem = || format!("{}: `{topic}` is not a topic's name", setting_name(camera, setting));
        names::check(&names.expand(&under(camera, topic)), problem)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Value;

    /// The calibration's topics for a camera `front` that reads `/cam/image`, in a node in `/robot`.
    fn calibration_topics(camera_info_topic: &str, remaps: &[(&str, &str)]) -> Vec<String> {
        let mut settings = Settings { cameras: vec!["front".into()], locate: Locate::Depth, ..Settings::default() };
        settings.set("front.image_topic", &Value::Text("/cam/image".into())).unwrap();
        (settings.transport, settings.camera_info_topic) = (Transport::Compressed, camera_info_topic.into());
        let remaps = remaps.iter().map(|&(from, to)| (from.into(), to.into())).collect();
        let rig = Rig::of_node(&settings, &Names::new("detector", "/robot", remaps)).unwrap();
        let Companion { topic, fallback, .. } = rig.sensors[0].locating.clone().unwrap().camera_info;
        [topic].into_iter().chain(fallback).map(|topic| topic.resolved).collect()
    }

    #[test]
    fn calibration_beside_the_images_is_the_second_choice() {
        assert_eq!(calibration_topics("camera_info", &[]), ["/robot/front/camera_info", "/cam/camera_info"]);
    }

    #[test]
    fn calibration_that_is_named_exactly_has_no_second_choice() {
        assert_eq!(calibration_topics("/info", &[]), ["/info"]);
        assert_eq!(calibration_topics("camera_info", &[("front/camera_info", "/info")]), ["/info"]);
    }
}
