//! The thread that owns the ROS node: it takes messages, hands frames on, and watches the publishers.

use std::time::{Duration, Instant};

use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image};

use super::cameras::Camera;
use super::health::Trouble;
use super::hub::{Event, Hub};
use super::inbox::{Content, Inbox};
use super::positions::{Clue, Clues};
use super::received::{Picture, Shot, Subscribed};
use super::ros::failed;
use super::scheduler::Arrival;
use crate::Result;
use crate::settings::{Locate, Queue, Transport};

/// How often the publishers are looked at. A message ends the wait at once.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// How soon it is noticed that the detector is ready.
const START_PERIOD: Duration = Duration::from_millis(5);
/// The least history of a subscription. It only bridges the moments when this thread is busy.
const DEPTH: usize = 10;

enum Images {
    Raw(Inbox<Image>),
    Compressed(Inbox<CompressedImage>),
}

/// One camera's subscriptions.
struct Inputs {
    index: usize,
    images: Images,
    camera_info: Option<Inbox<CameraInfo>>,
    depth: Option<Inbox<Image>>,
}

/// Serves `node` until the hub stops. It subscribes once the detector is ready.
pub(super) fn run(hub: &Hub, mut node: r2r::Node, clues: &Clues) -> Result<()> {
    if let Err(error) = serve(hub, &mut node, clues) {
        // The report of the fault needs the node.
        hub.tell(Event::Fault(error));
        while !hub.board().stopping {
            std::thread::sleep(WATCH_PERIOD);
        }
    }
    Ok(())
}

fn serve(hub: &Hub, node: &mut r2r::Node, clues: &Clues) -> Result<()> {
    let mut cameras: Vec<Inputs> = Vec::new();
    let (mut watched, mut sim_time) = (Instant::now(), false);
    loop {
        node.spin_once(if cameras.is_empty() { START_PERIOD } else { WATCH_PERIOD });
        cameras.iter_mut().for_each(|inputs| inputs.hand_on(hub, clues));
        if !cameras.is_empty() && watched.elapsed() < WATCH_PERIOD {
            continue;
        }
        watched = Instant::now();
        let board = hub.board();
        let (stopping, ready, use_sim_time) = (board.stopping, board.ready.is_some(), board.use_sim_time);
        drop(board);
        if stopping {
            return Ok(());
        }
        if std::mem::replace(&mut sim_time, use_sim_time) != use_sim_time {
            match use_sim_time {
                true => {
                    node.get_time_source().enable_sim_time(node).map_err(failed("subscribe to /clock"))?
                }
                false => node.get_time_source().disable_sim_time(),
            }
        }
        if ready && cameras.is_empty() {
            for (index, camera) in hub.cameras.iter().enumerate() {
                cameras.push(Inputs::open(node, index, camera)?);
            }
            hub.board().subscribed = true;
            hub.tell(Event::Changed);
            let topics: Vec<_> = hub.cameras.iter().map(|camera| camera.image.resolved.as_str()).collect();
            tracing::info!("running: subscribed to {}", topics.join(", "));
        }
        cameras.iter_mut().try_for_each(|inputs| inputs.watch(hub, node))?;
    }
}

impl Inputs {
    fn open(node: &mut r2r::Node, index: usize, camera: &Camera) -> Result<Self> {
        let settings = &camera.settings;
        let depth = if settings.queue == Queue::All { settings.queue_size.clamp(DEPTH, 1000) } else { DEPTH };
        let (frames, reliability) = (Content::Frames, settings.reliability);
        let camera_info = camera
            .locates()
            .then(|| Inbox::open(node, &camera.camera_info, Content::Calibration, reliability, depth));
        let wants_depth = settings.locate == Locate::Depth;
        Ok(Self {
            index,
            camera_info: camera_info.transpose()?,
            depth: wants_depth
                .then(|| Inbox::open(node, &camera.depth, frames, reliability, depth))
                .transpose()?,
            images: match settings.transport {
                Transport::Raw => Images::Raw(Inbox::open(node, &camera.image, frames, reliability, depth)?),
                Transport::Compressed => {
                    Images::Compressed(Inbox::open(node, &camera.image, frames, reliability, depth)?)
                }
            },
        })
    }

    fn take_shot(&mut self) -> Option<Shot> {
        let (header, picture) = match &mut self.images {
            Images::Raw(inbox) => inbox.take().map(|message| (message.header(), Picture::Raw(message)))?,
            Images::Compressed(inbox) => {
                inbox.take().map(|message| (message.header(), Picture::Compressed(message, None)))?
            }
        };
        Some(Shot { header, arrived: Instant::now(), picture })
    }

    fn hand_on(&mut self, hub: &Hub, clues: &Clues) {
        while let Some(shot) = self.take_shot() {
            admit(hub, self.index, shot);
        }
        while let Some(message) = self.camera_info.as_mut().and_then(Inbox::take) {
            clues.send(hub, self.index, Clue::Calibration(message));
        }
        while let Some(message) = self.depth.as_mut().and_then(Inbox::take) {
            clues.send(hub, self.index, Clue::Depth(message));
        }
    }

    fn watch(&mut self, hub: &Hub, node: &mut r2r::Node) -> Result<()> {
        let timeout = Duration::from_secs_f64(hub.cameras[self.index].settings.camera_timeout_s);
        let (silence, losses, reliability) = match &mut self.images {
            Images::Raw(inbox) => (look(inbox, node, timeout)?, inbox.losses(), inbox.reliability()),
            Images::Compressed(inbox) => (look(inbox, node, timeout)?, inbox.losses(), inbox.reliability()),
        };
        let no_depth = self.depth.as_mut().map(|inbox| look(inbox, node, timeout)).transpose()?.flatten();
        let no_calibration =
            self.camera_info.as_mut().map(|inbox| look(inbox, node, timeout)).transpose()?.flatten();
        let lacks =
            |what: &str, why: Option<String>| Some(format!("no 3D result, as no {what} comes: {}", why?));
        let shortfall = losses
            .or(lacks("calibration", no_calibration))
            .or(lacks("depth", no_depth))
            .filter(|_| silence.is_none());
        let mut board = hub.board();
        let health = &mut board.health[self.index];
        let news = [(&silence, &health.silence), (&shortfall, &health.shortfall)];
        let news: Vec<_> =
            news.into_iter().filter(|(new, old)| new != old).map(|(new, _)| new.clone()).collect();
        (health.silence, health.shortfall, health.reliability) = (silence, shortfall, Some(reliability));
        drop(board);
        news.iter().flatten().for_each(|text| tracing::warn!("{text}"));
        if !news.is_empty() {
            hub.tell(Event::Changed);
        }
        Ok(())
    }
}

fn look<T: Subscribed>(
    inbox: &mut Inbox<T>,
    node: &mut r2r::Node,
    timeout: Duration,
) -> Result<Option<String>> {
    inbox.follow(node)?;
    Ok(inbox.silence(node, timeout))
}

/// Gives a frame to the scheduler, and wakes the thread that takes it next.
fn admit(hub: &Hub, camera: usize, shot: Shot) {
    let (arrival, taker) = match shot.picture {
        Picture::Compressed(..) => (Arrival::Encoded(shot), &hub.decoding[camera]),
        Picture::Raw(_) => match shot.frame().map(drop) {
            Ok(()) => (Arrival::Ready(shot), &hub.work),
            Err(error) => {
                hub.note_rejection(camera, &error);
                return hub.board().scheduler.reject(camera);
            }
        },
    };
    let mut board = hub.board();
    let (dropped, enabled) = (board.scheduler.arrive(camera, arrival), board.scheduler.enabled());
    drop(board);
    taker.notify_one();
    if dropped.is_some() && enabled && hub.cameras[camera].settings.queue == Queue::All {
        let text = "the queue is full, and its oldest frame was dropped: play slower, raise queue_size, \
            or use `trt_detector replay`";
        hub.note(camera, Trouble::Overflow, text);
    }
}
