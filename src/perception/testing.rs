//! A small real model with a picture that it finds two boxes in, and a sink that keeps what it is given.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use super::names::Names;
use super::rig::Rig;
use super::sink::{Detected, Input, Reading, Sink};
use super::track::NOMINAL_PERIOD_NS;
use crate::io::messages::Header;
use crate::io::picture::Picture;
use crate::settings::Backend;
use crate::{Image, Result, Settings};

const FILES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release/0.1.0");

pub(crate) fn settings() -> Settings {
    let model = format!("{FILES}/manifest.yaml").into();
    Settings { model, backends: vec![Backend::Cpu], tracking: true, ..Settings::default() }
}

pub(crate) fn rig() -> Rig {
    Rig::of_node(&settings(), &Names::new("detector", "", Vec::new())).unwrap()
}

/// The frame with this `number` of the rig's only camera.
pub(crate) fn input<T>(number: i64, tag: T) -> Input<T> {
    let reading = Reading::Picture(Picture::Pixels(Image::open(format!("{FILES}/picture.png")).unwrap()));
    Input { sensor: 0, header: Header::default(), time_ns: number * NOMINAL_PERIOD_NS, reading, tag }
}

/// Keeps the track ids of each frame. Clones share them.
#[derive(Clone)]
pub(crate) struct Collector<T>(Arc<Mutex<Vec<Vec<u64>>>>, PhantomData<T>);

impl<T> Default for Collector<T> {
    fn default() -> Self {
        Self(Arc::default(), PhantomData)
    }
}

impl<T> Collector<T> {
    pub fn track_ids(&self) -> Vec<Vec<u64>> {
        self.0.lock().unwrap().clone()
    }
}

impl<T: Clone> Sink for Collector<T> {
    type Tag = T;

    fn detected(&mut self, frame: Detected<T>) -> Result<()> {
        self.0.lock().unwrap().push(frame.detections.iter().filter_map(|found| found.track_id).collect());
        Ok(())
    }
}
