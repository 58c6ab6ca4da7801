//! `camera_player`: publishes pictures, a video or a bag's cameras as a driver would.

mod calibrations;

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Parser;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::arguments::Arguments;
use super::ros::{Clock, Publisher, create_node, keep_last};
use crate::base::terminal::{self, Outcome};
use crate::io::media::{Media, Origin, Payload, Selection, Sequence, SequenceKind, StoredFrame};
use crate::io::messages::{self, CompressedImage, Image, Message};
use crate::{Error, Result};
use calibrations::Calibrations;

/// Pictures have no rate of their own.
const PICTURE_RATE: f64 = 10.0;
/// The frames that are kept for a subscriber that has missed a part of one.
const HISTORY: usize = 64;
/// After the first subscriber, the time for the others, and for it to discover us in turn.
const SETTLING: Duration = Duration::from_millis(500);

/// Publishes pictures, folders and videos on `image`, and a bag's images and calibrations on their own topics.
#[derive(Parser)]
#[command(name = "camera_player", version, max_term_width = 110)]
#[command(after_help = "Remap as with any node: camera_player photos/ --ros-args -r image:=/front/image")]
struct Args {
    /// Pictures, folders, videos or bags
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Frames a second for each camera [default: as recorded; 10 for pictures]
    #[arg(long, value_name = "HZ", value_parser = |text: &str| number(text, 0.001))]
    rate: Option<f64>,
    /// Start again at the end, until interrupted
    #[arg(long = "loop")]
    repeat: bool,
    /// Start at once, without waiting for a subscriber
    #[arg(long)]
    no_wait: bool,
    /// The time to stay after the last frame, so that lost parts of it can be sent again
    #[arg(long, value_name = "SECONDS", default_value = "4", value_parser = |text: &str| number(text, 0.0))]
    linger: f64,
    /// The `frame_id` of pictures and videos
    #[arg(long, default_value = "camera")]
    frame_id: String,
    /// An image topic of a bag; may be repeated [default: all but depth and compressed twins]
    #[arg(long = "topic", value_name = "TOPIC", value_delimiter = ',')]
    topics: Vec<String>,
    /// Take every Nth frame of each camera, from the first
    #[arg(long, value_name = "N")]
    every: Option<NonZeroU64>,
}

fn number(text: &str, least: f64) -> Result<f64, String> {
    let number = text.parse().ok().filter(|number| (least..=1e6).contains(number));
    number.ok_or_else(|| format!("expected a number from {least} to 1000000"))
}

/// Runs `camera_player`.
pub fn main() -> ExitCode {
    terminal::start_logging();
    terminal::exit_code(
        Arguments::from_environment().and_then(|arguments| play(&Args::parse_from(&arguments.own), &arguments)),
    )
}

/// Set by SIGINT and SIGTERM.
struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    fn listen() -> Result<Self> {
        let flag = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&flag))
                .map_err(|error| Error::Invalid(format!("cannot handle signals: {error}")))?;
        }
        Ok(Self(flag))
    }

    /// Sleeps for as long as `remaining` asks. False if interrupted.
    fn sleep(&self, remaining: impl Fn() -> Duration) -> bool {
        while !self.0.load(Ordering::Relaxed) {
            match remaining() {
                Duration::ZERO => return true,
                time => std::thread::sleep(time.min(Duration::from_millis(20))),
            }
        }
        false
    }

    fn sleep_until(&self, due: Instant) -> bool {
        self.sleep(|| due.saturating_duration_since(Instant::now()))
    }
}

/// A topic, and the last frame on it.
struct PlayedTopic {
    topic: Arc<str>,
    compressed: bool,
    publisher: Publisher,
    /// When that frame was due, its sequence, and its own time.
    last: Option<(Instant, usize, i64)>,
}

struct Player<'a> {
    args: &'a Args,
    interrupt: Interrupt,
    clock: Clock,
    channels: Vec<PlayedTopic>,
    /// Each sequence, with its channel.
    routes: Vec<(Sequence, usize)>,
    calibrations: Calibrations,
}

fn play(args: &Args, arguments: &Arguments) -> Result<Outcome> {
    let (mut node, names) = create_node("camera_player", arguments)?;
    let selection = Selection { topics: args.topics.clone(), every: args.every, lidars: None };
    let mut media = Media::open(&args.inputs, &selection)?;
    let mut player = Player::new(args, &mut node, media.sequences())?;
    if !args.no_wait {
        let topics: Vec<_> = player.channels.iter().map(|channel| names.resolve(&channel.topic)).collect();
        tracing::info!("waiting for a subscriber to {}", topics.join(" or "));
        player.interrupt.sleep(|| if player.is_heard() { Duration::ZERO } else { Duration::MAX });
        player.interrupt.sleep_until(Instant::now() + SETTLING);
    }
    let (mut published, mut rejected) = (0u64, 0u64);
    'passes: loop {
        let before = published;
        for input in media {
            match input.and_then(|input| player.send(&input)) {
                Ok(true) => published += 1,
                Ok(false) => break 'passes,
                Err(error) => {
                    tracing::warn!("skipped: {error}");
                    rejected += 1;
                }
            }
        }
        player.calibrations.finish();
        if !args.repeat || published == before {
            break;
        }
        media = Media::open(&args.inputs, &selection)?;
    }
    tracing::info!("published {published} frames");
    let end = Instant::now() + Duration::from_secs_f64(args.linger);
    player.interrupt.sleep(|| match player.is_heard() {
        true => end.saturating_duration_since(Instant::now()),
        false => Duration::ZERO,
    });
    Ok(if rejected > 0 { Outcome::SomeInputRejected } else { Outcome::Done })
}

impl<'a> Player<'a> {
    fn new(args: &'a Args, node: &mut r2r::Node, sequences: &[Sequence]) -> Result<Self> {
        let (mut channels, mut routes) = (Vec::<PlayedTopic>::new(), Vec::new());
        let mut calibrations = Calibrations::default();
        for sequence in sequences {
            sequence.bag.iter().try_for_each(|bag| calibrations.advertise(node, bag))?;
            let (topic, compressed) = (sequence.topic.clone().unwrap_or_else(|| "image".into()), sequence.compressed);
            let known = channels.iter().position(|channel| channel.topic == topic && channel.compressed == compressed);
            routes.push((sequence.clone(), known.unwrap_or(channels.len())));
            if known.is_none() {
                let message_type = if compressed { CompressedImage::TYPE } else { Image::TYPE };
                channels.push(PlayedTopic {
                    publisher: Publisher::new(node, &topic, message_type, keep_last(HISTORY))?,
                    topic,
                    compressed,
                    last: None,
                });
            }
        }
        Ok(Self { args, interrupt: Interrupt::listen()?, clock: Clock::of(node), channels, routes, calibrations })
    }

    fn is_heard(&self) -> bool {
        self.channels.iter().any(|channel| channel.publisher.has_subscribers())
    }

    /// Prepares a frame, and publishes it when it is due. False if interrupted.
    fn send(&mut self, StoredFrame { origin, payload }: &StoredFrame) -> Result<bool> {
        let blame = |error: Error| error.in_file(&*origin.key.source);
        let opened;
        let frame = match payload {
            Payload::Raw(cdr) => {
                return self.publish(origin, messages::decode::<Image>(cdr).map_err(blame)?, |_| ());
            }
            Payload::Compressed(cdr) => {
                return self.publish(origin, messages::decode::<CompressedImage>(cdr).map_err(blame)?, |_| ());
            }
            Payload::Pixels(image, _) => image.frame(),
            Payload::File(path) => {
                opened = crate::Image::open(path)?;
                opened.frame()
            }
        };
        let message = Image::of_frame(origin.header(), &frame)?;
        let (clock, args) = (self.clock.clone(), self.args);
        self.publish(origin, message, |message| message.header = clock.header(&args.frame_id))
    }

    fn publish<M: Message>(&mut self, origin: &Origin, mut message: M, stamp: impl FnOnce(&mut M)) -> Result<bool> {
        let changed = || Error::file(&*origin.key.source, "it was added after playing began");
        let (Sequence { kind, bag, .. }, channel) = self.routes.get(origin.sequence).ok_or_else(changed)?;
        let channel = &mut self.channels[*channel];
        let time_ns = origin.log_time.map_or(origin.time_ns, |ns| ns as i64);
        let due = channel.last.map_or_else(Instant::now, |(due, sequence, last_ns)| {
            let recorded = u64::try_from(time_ns.saturating_sub(last_ns)).ok();
            let period = match (self.args.rate, recorded) {
                (None, Some(ns)) if *kind != SequenceKind::Images && sequence == origin.sequence => {
                    Duration::from_nanos(ns)
                }
                (rate, _) => Duration::from_secs_f64(1.0 / rate.unwrap_or(PICTURE_RATE)),
            };
            // A frame that is late moves the schedule: catching up would send a burst.
            (due + period).max(Instant::now())
        });
        channel.last = Some((due, origin.sequence, time_ns));
        if !self.interrupt.sleep_until(due) {
            return Ok(false);
        }
        if let (Some(bag), Some(log_time)) = (bag, origin.log_time) {
            self.calibrations.catch_up(bag, log_time);
        }
        stamp(&mut message);
        channel.publisher.publish(&message).map(|()| true)
    }
}
