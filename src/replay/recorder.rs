//! The sink that writes a bag with the topics that the node would have published.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::progress::Tally;
use crate::Result;
use crate::io::bag::{Channel, Durability, Writer};
use crate::io::media::Origin;
use crate::io::messages::Message;
use crate::perception::masks;
use crate::perception::rig::Rig;
use crate::perception::sink::{Description, Detected, Output, Sink};

pub(crate) struct Recorder {
    rig: Rig,
    writer: Writer,
    channels: HashMap<(usize, Output), Channel>,
    /// Those that all sensors share, which are at the root.
    shared: HashMap<Output, Channel>,
    description: Description,
}

impl Recorder {
    pub fn create(path: &Path, rig: &Rig) -> Result<Self> {
        let (writer, description) = (Writer::create(path)?, Description::default());
        let mut recorder =
            Self { rig: rig.clone(), writer, channels: HashMap::new(), shared: HashMap::new(), description };
        for (index, sensor) in rig.sensors.iter().enumerate() {
            tracing::info!("{} gives {}", sensor.input.resolved, sensor.answers());
            sensor.outputs().try_for_each(|output| recorder.advertise(index, output))?;
        }
        for output in rig.shared_outputs() {
            let topic = format!("/{}", output.name());
            recorder
                .shared
                .insert(output, recorder.writer.channel(&topic, output.message_type(), Durability::Volatile)?);
        }
        Ok(recorder)
    }

    fn advertise(&mut self, sensor: usize, output: Output) -> Result<()> {
        let durability = if output.is_latched() { Durability::TransientLocal } else { Durability::Volatile };
        let topic = self.rig.sensors[sensor].topic(output);
        self.channels.insert((sensor, output), self.writer.channel(&topic, output.message_type(), durability)?);
        Ok(())
    }

    /// Writes `message` at the log time of the frame from `origin`.
    fn write(&mut self, sensor: usize, output: Output, origin: &Origin, message: &impl Message) -> Result<()> {
        let Some(channel) = self.channels.get_mut(&(sensor, output)).or(self.shared.get_mut(&output)) else {
            self.advertise(sensor, output)?;
            return self.write(sensor, output, origin, message);
        };
        self.writer.write(channel, origin.log_time.unwrap_or(0), message)
    }

    /// Completes the file, with a record of the run over the bag at `source`.
    pub fn finish(self, source: &Path, tally: Tally) -> Result<()> {
        let mut metadata = BTreeMap::from([
            ("source".to_owned(), source.to_string_lossy().into_owned()),
            ("partial".to_owned(), tally.interrupted.to_string()),
            ("processed".to_owned(), tally.processed.to_string()),
            ("rejected".to_owned(), tally.rejected.to_string()),
        ]);
        let sensors = self.rig.sensors.into_iter();
        metadata.extend(sensors.map(|sensor| (sensor.answers(), sensor.input.given)));
        self.writer.finish(metadata)
    }
}

impl Sink for Recorder {
    type Tag = Origin;

    fn describe(&mut self, description: &Description) -> Result<()> {
        self.description = description.clone();
        Ok(())
    }

    fn wants_masks(&self, _: usize) -> bool {
        true
    }

    fn detected(&mut self, frame: Detected<Origin>) -> Result<()> {
        masks::publish(&frame, self)
    }

    /// A sensor's first message is preceded by its `label_info` and `vision_info`.
    fn publish<M: Message>(
        &mut self,
        sensor: usize,
        output: Output,
        origin: &Origin,
        message: impl FnOnce() -> M,
    ) -> Result<()> {
        if !self.channels.contains_key(&(sensor, Output::LabelInfo)) {
            let (stamp, label_topic) = (origin.header().stamp, self.rig.sensors[sensor].topic(Output::LabelInfo));
            self.write(sensor, Output::LabelInfo, origin, &self.description.label_info(stamp))?;
            self.write(sensor, Output::VisionInfo, origin, &self.description.vision_info(stamp, &label_topic))?;
        }
        self.write(sensor, output, origin, &message())
    }
}
