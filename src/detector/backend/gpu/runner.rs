//! Runs batches: an upload, and then one CUDA graph from pixels to boxes.

use std::sync::Arc;
use std::time::Instant;

use super::graphs::{capture_or_warn, time_step};
use super::kernels::Kernels;
use super::mailbox::Mailbox;
use super::network::Network;
use super::staging::Staging;
use super::upload::Uploader;
use crate::detector::backend::request::Request;
use crate::detector::backend::runner::{BatchItem, IN_FLIGHT, Lifetime, RawOutputs, Runner, Stages, median_time};
use crate::detector::reference::Kept;
use crate::gpu::cuda::{Event, Graph, Module, Priority, Stream};
use crate::model::head::Head;
use crate::{Error, Frame, Result, Rules};

/// The room for each frame's pixels at first: what is read of a 1080p colour frame.
const FRAME_BYTES: usize = 3 << 20;

/// The memory, graphs and events of one batch in flight.
struct Slot {
    /// One for each pass, or none for an engine that cannot be captured.
    graphs: Vec<Graph>,
    /// The one that its batch runs.
    pass: usize,
    mailbox: Mailbox,
    pixels: Staging,
    uploaded: Event,
    done: Event,
}

#[derive(Clone, Copy)]
enum Step {
    Preprocess,
    Engine,
    Plugins,
    Postprocess,
}

const STEPS: [Step; 4] = [Step::Preprocess, Step::Engine, Step::Plugins, Step::Postprocess];

pub(super) struct GpuRunner {
    slots: Vec<Slot>,
    /// The slot of the oldest batch in flight.
    oldest: usize,
    in_flight: usize,
    kernels: Kernels,
    network: Network,
    uploader: Uploader,
    stream: Stream,
    /// For an upload while another batch runs.
    side_stream: Stream,
    head_outputs: Vec<String>,
    max_batch: usize,
    priority: Priority,
    description: String,
}

impl GpuRunner {
    /// Runs every pass once, and captures it. `head` reads the last tensors that `network` writes.
    pub fn new(
        request: &Request<'_>,
        module: &Arc<Module>,
        stream: &Stream,
        network: Network,
        head: &Head,
        description: String,
    ) -> Result<Self> {
        let (recipe, device, batch) = (&request.model.preprocess, stream.device(), network.batch());
        let slot = |_| {
            Ok(Slot {
                graphs: Vec::new(),
                pass: 0,
                mailbox: Mailbox::new(device, batch.frames, head)?,
                pixels: Staging::new(stream, batch.frames * FRAME_BYTES)?,
                uploaded: Event::new(device)?,
                done: Event::new(device)?,
            })
        };
        let mut runner = Self {
            slots: (0..IN_FLIGHT).map(slot).collect::<Result<_>>()?,
            oldest: 0,
            in_flight: 0,
            // SAFETY: the network's tensors never change, and it shaped the input by this recipe.
            kernels: unsafe { Kernels::new(module, stream, recipe, head, request.labelling(), batch) }?,
            max_batch: batch.frames.min(request.max_batch),
            priority: request.workload.priority,
            network,
            uploader: Uploader::new(recipe, device.gpu().integrated),
            stream: stream.clone(),
            side_stream: Stream::on(device)?,
            head_outputs: head.outputs().into_iter().map(String::from).collect(),
            description,
        };
        runner.warm()?;
        Ok(runner)
    }

    /// The mailboxes are still empty, so our own kernels have no frames to work on.
    fn warm(&mut self) -> Result<()> {
        let passes = self.network.sizes().count();
        (0..passes).try_for_each(|pass| self.enqueue(&STEPS, pass, 0))?;
        self.stream.synchronize()?;
        self.network.engine().save_kernels();
        for slot in 0..IN_FLIGHT {
            let capture = |pass| self.stream.clone().capture(|| self.enqueue(&STEPS, pass, slot));
            let Some(graphs) = capture_or_warn(|| (0..passes).map(capture).collect()) else { break };
            self.slots[slot].graphs = graphs;
            (0..passes).try_for_each(|pass| self.launch(pass, slot))?;
        }
        self.stream.synchronize()
    }

    fn enqueue(&mut self, steps: &[Step], pass: usize, slot: usize) -> Result<()> {
        let (mailbox, frames) = (&self.slots[slot].mailbox, self.network.sizes().nth(pass).unwrap_or(1));
        steps.iter().try_for_each(|step| match step {
            // SAFETY: the mailbox is of the kernels' size, and holds no frames or those that were just uploaded.
            Step::Preprocess => unsafe { self.kernels.preprocess(mailbox, frames) },
            Step::Engine => self.network.run_engine(pass),
            Step::Plugins => self.network.run_plugins(pass),
            // SAFETY: the mailbox was made for the batch and the head of these kernels.
            Step::Postprocess => unsafe { self.kernels.postprocess(mailbox, frames) },
        })
    }

    fn launch(&mut self, pass: usize, slot: usize) -> Result<()> {
        match self.slots[slot].graphs.get(pass) {
            // SAFETY: the graph uses only our own memory, and the frames in the mailbox.
            Some(graph) => unsafe { graph.launch(&self.stream) },
            None => self.enqueue(&STEPS, pass, slot),
        }
    }

    fn start(&mut self, frames: &[Frame<'_>], items: &[BatchItem], lifetime: Lifetime) -> Result<()> {
        self.stream.device().bind()?;
        let pass = self.network.sizes().position(|size| size >= items.len());
        let pass = pass.ok_or_else(|| Error::Usage(format!("the engine takes no batch of {}", items.len())))?;
        let index = (self.oldest + self.in_flight) % IN_FLIGHT;
        let slot = &mut self.slots[index];
        // Passing work from one stream to another costs a lone frame several microseconds.
        let overlaps = self.in_flight > 0;
        let stream = if overlaps { &self.side_stream } else { &self.stream };
        let (described, still_read) = self.uploader.upload(frames, items, lifetime, &mut slot.pixels, stream)?;
        slot.mailbox.post(described, items)?;
        slot.pass = pass;
        let must_wait = still_read && lifetime == Lifetime::UntilSubmitted;
        if overlaps || must_wait {
            slot.uploaded.record(stream)?;
        }
        if overlaps {
            self.stream.wait_for(&slot.uploaded)?;
        }
        self.launch(pass, index)?;
        self.slots[index].done.record(&self.stream)?;
        if must_wait {
            self.slots[index].uploaded.wait(self.priority)?;
        }
        self.in_flight += 1;
        Ok(())
    }
}

impl Runner for GpuRunner {
    fn description(&self) -> String {
        self.description.clone()
    }

    fn max_batch(&self) -> usize {
        self.max_batch
    }

    fn submit(&mut self, frames: &[Frame<'_>], items: &[BatchItem], lifetime: Lifetime) -> Result<()> {
        self.start(frames, items, lifetime)
    }

    fn has_done(&self, batches: usize) -> bool {
        (0..batches).map(|age| &self.slots[(self.oldest + age) % IN_FLIGHT]).all(|slot| {
            // A failed GPU counts as done, since `collect` then returns its error at once.
            slot.mailbox.is_answered()
                || self.stream.device().bind().and_then(|()| slot.done.has_passed()).unwrap_or(true)
        })
    }

    fn collect(&mut self, each: &mut dyn FnMut(usize, Kept<'_>)) -> Result<()> {
        let index = self.oldest;
        self.oldest = (self.oldest + 1) % IN_FLIGHT;
        self.in_flight -= 1;
        self.stream.device().bind()?;
        let slot = &self.slots[index];
        match slot.mailbox.ends_with_the_counts() {
            true => slot.done.wait_unless(self.priority, || Ok(slot.mailbox.is_answered()))?,
            false => slot.done.wait(self.priority)?,
        }
        // The next batch may have overwritten the prototypes, but the slot's pixels are still there.
        while self.slots[index].mailbox.grow_for_masks()? {
            self.launch(self.slots[index].pass, index)?;
            self.slots[index].done.record(&self.stream)?;
            self.slots[index].done.wait(self.priority)?;
        }
        let mut results = self.slots[index].mailbox.kept().enumerate();
        results.try_for_each(|(frame, kept)| kept.map(|kept| each(frame, kept)))
    }

    fn raw_outputs(&mut self, frames: &[Frame<'_>]) -> Result<RawOutputs> {
        self.start(frames, &BatchItem::wholes(frames, Rules::none()), Lifetime::UntilCollected)?;
        self.collect(&mut |_, _| ())?;
        let (batch, mut outputs) = (self.network.batch(), vec![Vec::new(); frames.len()]);
        for name in &self.head_outputs {
            let tensor = batch.tensor(name)?;
            let values = tensor.data_type().widen(&tensor.to_bytes()?);
            let shares = values.chunks((values.len() / batch.frames).max(1));
            outputs.iter_mut().zip(shares).for_each(|(frame, share)| frame.push(share.to_vec()));
        }
        Ok(outputs)
    }

    fn stages(&mut self, frame: &Frame<'_>, item: &BatchItem) -> Result<Stages> {
        let (slot, frames, items) = (self.oldest, std::slice::from_ref(frame), std::slice::from_ref(item));
        self.submit(frames, items, Lifetime::UntilCollected)?;
        self.collect(&mut |_, _| ())?;
        let upload = median_time(|| {
            let start = Instant::now();
            self.uploader.upload(
                frames,
                items,
                Lifetime::UntilCollected,
                &mut self.slots[slot].pixels,
                &self.stream,
            )?;
            self.stream.synchronize().map(|()| start.elapsed())
        })?;
        let mut stages = vec![("upload", upload)];
        for (name, step) in ["preprocess", "network", "plugins", "decode and NMS"].into_iter().zip(STEPS) {
            stages.push((name, time_step(&self.stream.clone(), || self.enqueue(&[step], 0, slot))?));
        }
        Ok(stages)
    }
}
