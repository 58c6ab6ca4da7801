//! The sink of `detect`: a line of JSON for each frame, and the frame's picture files.

use super::pictures::PictureWriter;
use super::record::{self, Record};
use crate::base::terminal;
use crate::io::media::Origin;
use crate::perception::locate::Located;
use crate::perception::rig::Rig;
use crate::perception::sink::{Detected, Scanned, Sink};
use crate::{Error, Result};

pub(crate) struct Printer {
    pictures: PictureWriter,
    /// For each sensor, whether its lines wait for their positions.
    locates: Vec<bool>,
}

impl Printer {
    pub fn new(rig: &Rig, pictures: PictureWriter) -> Self {
        Self { pictures, locates: rig.sensors.iter().map(|sensor| sensor.locating.is_some()).collect() }
    }

    fn print(&self, record: impl std::fmt::Display) -> Result<()> {
        match terminal::print_streamed(record) {
            // A reader such as `head` has had enough, but the files are still wanted.
            Err(Error::OutputClosed) if self.pictures.writes_files() => Ok(()),
            printed => printed,
        }
    }

    pub fn finish(self) -> Result<()> {
        self.pictures.finish()
    }
}

impl Sink for Printer {
    type Tag = Origin;

    fn wants_masks(&self, _: usize) -> bool {
        true
    }

    fn detected(&mut self, frame: Detected<Origin>) -> Result<()> {
        let record = (!self.locates[frame.input.sensor]).then(|| Record::from(&frame));
        self.pictures.add(frame)?;
        record.map_or(Ok(()), |record| self.print(record))
    }

    fn scanned(&mut self, sweep: Scanned<Origin>) -> Result<()> {
        self.pictures.add_sweep(&sweep)?;
        self.print(record::of_sweep(&sweep).map_err(|error| Error::Invalid(error.to_string()))?)
    }

    fn located(&mut self, frame: &Located<Origin>) -> Result<()> {
        self.print(Record::from(frame))
    }
}
