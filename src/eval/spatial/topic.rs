//! `Detection3DArray` messages: from a bag's topic, or from a model that is run over a bag.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::super::provenance::Provenance;
use super::super::recorded::{FAULTS_NAMED, best_hypothesis, class_names, topics_of};
use super::scenes::{CameraFrames, Scenes, Solid};
use super::velodyne;
use crate::base::limits;
use crate::detector::any::AnyModel;
use crate::io::bag::{Bag, REPLAY_METADATA};
use crate::io::media::{Media, Origin, Selection};
use crate::io::messages::{self, Detection2DArray, Detection3D, Detection3DArray, Header, LabelInfo, Message};
use crate::perception::sink::{Detected, Output, Scanned, Sink};
use crate::replay::{Options, PositionsWanted, Replay, select_for_model};
use crate::settings::ClassId;
use crate::{Error, Result, Settings};

/// What the command line says about a bag's topic.
pub(crate) struct TopicChoice<'a> {
    /// Empty: the one that it has.
    pub wanted: &'a [String],
    /// Topics that are not meant, since they are the other side's.
    pub others: &'a [String],
    /// The flag that sets `wanted`.
    pub flag: &'a str,
}

fn choose(bag: &Bag, TopicChoice { wanted, others, flag }: &TopicChoice<'_>) -> Result<Arc<str>> {
    let mut found = topics_of(bag, Detection3DArray::TYPE);
    match wanted {
        [] => found.retain(|name| !others.iter().any(|other| bag.find(other).is_some_and(|other| other.name == *name))),
        [name] => {
            let topic = &bag.topic(name)?.name;
            found.retain(|name| name == topic);
        }
        _ => return Err(Error::Usage(format!("{flag} takes one topic with --kind 3d"))),
    }
    // In what `replay` wrote, the objects are made of all the other topics.
    let merged = format!("/{}", Output::Objects.name());
    if bag.metadata(REPLAY_METADATA).is_some() && found.iter().any(|name| **name == merged) {
        return Ok(merged.into());
    }
    match &found[..] {
        [] => {
            let on = wanted.first().map(|name| format!(" on {name}")).unwrap_or_default();
            Err(bag.lacks(&format!("messages of type {}{on}", Detection3DArray::TYPE)))
        }
        [only] => Ok(only.clone()),
        _ => Err(Error::Usage(format!(
            "{} has 3D boxes on {}\n  choose with {flag}",
            bag.path().display(),
            found.join(", ")
        ))),
    }
}

/// `names` are those of classes that are only numbered.
fn solid(found: &Detection3D, names: &HashMap<String, String>) -> Result<Solid> {
    let (class, score) = best_hypothesis(&found.results);
    let centre = <[f64; 3]>::from(found.bbox.center.position);
    if !centre.iter().chain([&score]).all(|value| value.is_finite()) {
        return Err(Error::Invalid("a box's centre or score is not a finite number".into()));
    }
    Ok(Solid { class: names.get(class).map_or(class, String::as_str).into(), score, centre: centre.into() })
}

impl Scenes {
    /// A message replaces any earlier one of its stamp, as `objects` do, unless it `is_partial`.
    fn add(&mut self, cdr: &[u8], names: &HashMap<String, String>, is_partial: bool) -> Result<()> {
        let Detection3DArray { header, detections } = messages::decode(cdr)?;
        limits::OBJECTS.check(detections.len())?;
        let solids: Vec<_> = detections.iter().map(|found| solid(found, names)).collect::<Result<_>>()?;
        let scene = self.scenes.entry(header.stamp.ns()).or_default();
        scene.frame_id = Some(header.frame_id);
        scene.solids.retain(|_| is_partial);
        scene.solids.extend(solids);
        Ok(())
    }
}

/// The frames that a bag's 2D results show, if they are of one camera.
fn camera_frames(bag: &Bag) -> Option<CameraFrames> {
    let topics = Some(topics_of(bag, Detection2DArray::TYPE)).filter(|topics| topics.len() == 1)?;
    let headers = bag.read(&topics).flatten().filter_map(|message| messages::decode::<Header>(&message.data).ok());
    let mut camera = CameraFrames::default();
    for (number, header) in (0..).zip(headers) {
        camera.stamps.insert(number, header.stamp.ns());
        camera.frame_id = header.frame_id;
    }
    Some(camera)
}

pub(super) fn read(path: &Path, choice: &TopicChoice<'_>) -> Result<Scenes> {
    let bag = Bag::open(path)?;
    let topic = choose(&bag, choice)?;
    let classes = class_names(&bag, &topics_of(&bag, LabelInfo::TYPE));
    let names = classes.map(|(number, name)| (number.to_string(), name)).collect();
    let title = format!("{} ({topic})", path.display());
    let (mut set, mut count) =
        (Scenes { title, is_stamped: true, camera: camera_frames(&bag), ..Scenes::default() }, 0);
    for message in bag.read(std::slice::from_ref(&topic)) {
        let blame = |error| Error::file(path, format!("{topic}: {error}"));
        match message.and_then(|message| set.add(&message.data, &names, false).map_err(blame)) {
            Ok(()) => count += 1,
            Err(error) if set.rejected < FAULTS_NAMED => {
                tracing::warn!("{error}");
                set.rejected += 1;
            }
            Err(_) => set.rejected += 1,
        }
    }
    if count > set.scenes.len() {
        let (title, repeats) = (&set.title, count - set.scenes.len());
        set.notes.push(format!("{repeats} messages of {title} are replaced by a later one with the same stamp"));
    }
    Ok(Scenes { bag: Some(bag), ..set })
}

/// Keeps the messages of one output.
struct Collector {
    output: Output,
    set: Scenes,
}

impl Sink for Collector {
    type Tag = Origin;

    fn publish<M: Message>(&mut self, _: usize, output: Output, _: &Origin, message: impl FnOnce() -> M) -> Result<()> {
        if output != self.output || !self.set.is_stamped {
            return Ok(());
        }
        self.set.add(&messages::encode(&message()), &HashMap::new(), output == Output::Detections3d)
    }

    fn scanned(&mut self, sweep: Scanned<Origin>) -> Result<()> {
        self.set.milliseconds.push(sweep.latency.as_secs_f64() * 1e3);
        match self.set.is_stamped {
            true => Ok(()),
            false => velodyne::add(&mut self.set, Path::new(&*sweep.input.tag.key.source), &sweep.boxes),
        }
    }

    fn detected(&mut self, frame: Detected<Origin>) -> Result<()> {
        self.set.milliseconds.push(frame.latency.as_secs_f64() * 1e3);
        if let Some(camera) = &mut self.set.camera {
            camera.stamps.insert(frame.input.tag.key.frame as i64, frame.input.header.stamp.ns());
            camera.frame_id = frame.input.header.frame_id;
        }
        Ok(())
    }
}

/// Runs the pipeline over one bag, and keeps its `objects`, or its `detections_3d` where there is no fixed frame.
/// A lidar model also runs over KITTI's files.
pub(crate) fn run_model(settings: &Settings, inputs: &[PathBuf], selection: &Selection) -> Result<Scenes> {
    let selection = select_for_model(selection, settings)?;
    let (media, is_lidar) = (Media::open(inputs, &selection)?, selection.lidars.is_some());
    let (bag, sensors) = (media.sequences().iter().find_map(|one| one.bag.clone()), media.sequences().len());
    let is_stamped = !is_lidar || bag.is_some();
    let given = settings;
    let settings = &Settings { class_id: ClassId::Name, autoware: false, ..settings.clone() };
    let replay = Replay::new(media, settings, PositionsWanted::Always)?;
    let problem = match () {
        () if !is_stamped => None,
        () if inputs.len() > 1 => Some("runs a model on one bag at a time"),
        () if !is_lidar && replay.rig().placings().next().is_none() => {
            Some("scores positions, and there are none without --locate")
        }
        () if sensors > 1 && settings.fixed_frame.is_none() && settings.target_frame.is_none() => {
            Some("needs the cameras' positions in one frame: give --fixed-frame, --target-frame or one --topic")
        }
        () => None,
    };
    if let Some(problem) = problem {
        return Err(Error::Usage(format!("--kind 3d {problem}")));
    }
    let model = AnyModel::from_settings(settings)?;
    let (provenance, detector) = (Provenance::of_model(&model, given)?, replay.open(model)?);
    let output = if settings.fixed_frame.is_some() && is_stamped { Output::Objects } else { Output::Detections3d };
    let title = format!("{} on {} ({})", settings.model.display(), detector.facts().backend, output.name());
    let camera = (sensors == 1 && !is_lidar).then(CameraFrames::default);
    let is_sampled = selection.every.is_some();
    let set = Scenes { title, is_stamped, camera, bag, provenance, is_sampled, ..Scenes::default() };
    let mut sink = Collector { output, set };
    sink.set.rejected = replay.run(detector, &mut sink, &Options::default())?.rejected;
    Ok(sink.set)
}
