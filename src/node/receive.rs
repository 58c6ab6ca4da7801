//! The thread that owns the ROS node: it takes messages, hands frames on, and watches the publishers.

use std::time::{Duration, Instant};

use r2r::sensor_msgs::msg::{CameraInfo, CompressedImage, Image, PointCloud2};

use super::companion::CompanionInbox;
use super::health::Trouble;
use super::inbox::{Content, Inbox};
use super::positions::{LocatorQueue, Queued};
use super::received::Subscribed;
use super::ros::failed;
use super::scheduler::{Arrival, Policy};
use super::shared::{Event, Packed, PackedFrame, ReadyFrame, Shared};
use super::state::State;
use super::transforms::TfInbox;
use crate::Result;
use crate::io::picture::Picture;
use crate::perception::sink::{Input, Reading};
use crate::settings::{Reliability, Transport};

/// How often the publishers are looked at. A message ends the wait at once.
const WATCH_PERIOD: Duration = Duration::from_millis(50);
/// How soon it is noticed that the detector is ready, or that its last frame is done.
const PASSING_PERIOD: Duration = Duration::from_millis(5);
/// The least history of a subscription. It only bridges the moments when this thread is busy.
const DEPTH: usize = 10;

/// The subscription to what the model looks at.
enum Primary {
    Raw(Inbox<Image>),
    Compressed(Inbox<CompressedImage>),
    /// A lidar model's input.
    Points(Inbox<PointCloud2>),
}

/// One sensor's subscriptions.
struct Subscriptions {
    sensor: usize,
    images: Primary,
    camera_info: Option<CompanionInbox<CameraInfo>>,
    depth: Option<CompanionInbox<Image>>,
    compressed_depth: Option<CompanionInbox<CompressedImage>>,
    points: Option<CompanionInbox<PointCloud2>>,
}

/// Serves `node` until the node stops. It subscribes once the detector is ready, or is activated.
pub(super) fn run(shared: &Shared, mut node: r2r::Node, locator: &LocatorQueue) -> Result<()> {
    if let Err(error) = serve(shared, &mut node, locator) {
        // The report of the fault needs the node.
        shared.tell(Event::Fault(error));
        while shared.lock().state != State::Stopping {
            std::thread::sleep(WATCH_PERIOD);
        }
    }
    Ok(())
}

fn serve(shared: &Shared, node: &mut r2r::Node, locator: &LocatorQueue) -> Result<()> {
    super::pinned::serve_this_thread();
    let mut sensors: Vec<Subscriptions> = Vec::new();
    // Transforms are taken from the start, so that the first frame finds its own.
    let mut transforms = shared.rig.uses_tf().then(|| TfInbox::open(node)).transpose()?;
    let (mut watched, mut sim_time, mut is_listening, mut is_passing) = (Instant::now(), false, false, true);
    loop {
        node.spin_once(if is_passing { PASSING_PERIOD } else { WATCH_PERIOD });
        transforms.iter_mut().for_each(|inbox| inbox.hand_on(locator));
        for sensor in &mut sensors {
            if is_listening { sensor.hand_on(shared, locator) } else { sensor.rest() }
        }
        if is_listening && watched.elapsed() < WATCH_PERIOD {
            continue;
        }
        watched = Instant::now();
        let locked = shared.lock();
        let (state, use_sim_time) = (locked.state.clone(), locked.use_sim_time);
        drop(locked);
        if state == State::Stopping {
            return Ok(());
        }
        if std::mem::replace(&mut sim_time, use_sim_time) != use_sim_time {
            match use_sim_time {
                true => node.get_time_source().enable_sim_time(node).map_err(failed("subscribe to /clock"))?,
                false => node.get_time_source().disable_sim_time(),
            }
        }
        is_passing = state.is_passing();
        is_listening =
            matches!(state, State::Ready | State::Running) || (is_listening && matches!(state, State::Failed(_)));
        match state {
            State::Ready => subscribe(shared, node, &mut sensors)?,
            State::Pausing => pause(shared),
            _ => {}
        }
        if is_listening {
            sensors.iter_mut().try_for_each(|sensor| sensor.watch(shared, node))?;
        }
    }
}

fn subscribe(shared: &Shared, node: &mut r2r::Node, sensors: &mut Vec<Subscriptions>) -> Result<()> {
    sensors.iter_mut().try_for_each(|sensor| sensor.resume(node))?;
    for sensor in sensors.len()..shared.rig.sensors.len() {
        sensors.push(Subscriptions::open(shared, node, sensor)?);
    }
    shared.enter(State::Running);
    let topics: Vec<_> = shared.rig.sensors.iter().map(|sensor| sensor.input.resolved.as_str()).collect();
    tracing::info!("running: subscribed to {}", topics.join(", "));
    Ok(())
}

/// Drops the frames that wait. The node is inactive once those that have started are done.
fn pause(shared: &Shared) {
    let (mut locked, mut pending) = (shared.lock(), 0);
    for sensor in 0..shared.rig.sensors.len() {
        locked.scheduler.drop_waiting(sensor);
        (locked.health[sensor].silence, locked.health[sensor].shortfall) = (None, None);
        pending += locked.scheduler.pending(sensor);
    }
    drop(locked);
    if pending == 0 {
        shared.enter(State::Inactive);
    }
}

impl Subscriptions {
    fn open(shared: &Shared, node: &mut r2r::Node, index: usize) -> Result<Self> {
        let sensor = &shared.rig.sensors[index];
        let history = match shared.policy {
            Policy::Latest => DEPTH,
            Policy::All { capacity } => capacity.clamp(DEPTH, 1000),
        };
        let (frames, reliability) = (Content::Frames, sensor.reliability);
        let (mut camera_info, mut depth, mut compressed_depth, mut points) = (None, None, None, None);
        if let Some(locating) = &sensor.locating {
            let calibration = Content::Calibration;
            camera_info = Some(CompanionInbox::open(node, &locating.camera_info, calibration, reliability, history)?);
            let open = |topic| CompanionInbox::open(node, topic, frames, reliability, history);
            depth = locating.depth.as_ref().filter(|topic| !topic.is_compressed()).map(open).transpose()?;
            let open = |topic| CompanionInbox::open(node, topic, frames, reliability, history);
            compressed_depth = locating.depth.as_ref().filter(|topic| topic.is_compressed()).map(open).transpose()?;
            let open = |topic| CompanionInbox::open(node, topic, frames, reliability, history);
            points = locating.points.as_ref().map(open).transpose()?;
        }
        let images = match sensor.transport {
            _ if sensor.scanning.is_some() => {
                Primary::Points(Inbox::open(node, &sensor.input, frames, reliability, history)?)
            }
            Transport::Raw => Primary::Raw(Inbox::open(node, &sensor.input, frames, reliability, history)?),
            Transport::Compressed => {
                Primary::Compressed(Inbox::open(node, &sensor.input, frames, reliability, history)?)
            }
        };
        Ok(Self { sensor: index, images, camera_info, depth, compressed_depth, points })
    }

    fn rest(&mut self) {
        match &mut self.images {
            Primary::Raw(inbox) => inbox.rest(),
            Primary::Compressed(inbox) => inbox.rest(),
            Primary::Points(inbox) => inbox.rest(),
        }
        self.camera_info.iter_mut().for_each(CompanionInbox::rest);
        self.depth.iter_mut().for_each(CompanionInbox::rest);
        self.compressed_depth.iter_mut().for_each(CompanionInbox::rest);
        self.points.iter_mut().for_each(CompanionInbox::rest);
    }

    fn resume(&mut self, node: &mut r2r::Node) -> Result<()> {
        match &mut self.images {
            Primary::Raw(inbox) => inbox.resume(node)?,
            Primary::Compressed(inbox) => inbox.resume(node)?,
            Primary::Points(inbox) => inbox.resume(node)?,
        }
        self.camera_info.iter_mut().try_for_each(|inbox| inbox.resume(node))?;
        self.depth.iter_mut().try_for_each(|inbox| inbox.resume(node))?;
        self.compressed_depth.iter_mut().try_for_each(|inbox| inbox.resume(node))?;
        self.points.iter_mut().try_for_each(|inbox| inbox.resume(node))
    }

    /// The next frame's stamp, and the frame or the reason why it is of no use.
    fn take_frame(&mut self) -> Option<(i64, Result<Arrival<PackedFrame, ReadyFrame>>)> {
        Some(match &mut self.images {
            Primary::Raw(inbox) => {
                let message = inbox.take()?;
                let (stamp, header, arrived) = (message.stamp(), message.header(), Instant::now());
                let ready =
                    |picture| Arrival::Ready(Input::stamped(self.sensor, header, Reading::Picture(picture), arrived));
                (stamp.ns(), Picture::raw(message).map(ready))
            }
            Primary::Compressed(inbox) => {
                let message = Box::new(inbox.take()?);
                let frame = PackedFrame {
                    header: message.header(),
                    arrived: Instant::now(),
                    message: Packed::Picture(message),
                };
                (frame.header.stamp.ns(), Ok(Arrival::Encoded(frame)))
            }
            Primary::Points(inbox) => {
                let message = inbox.take()?;
                let (stamp, header, arrived) = (message.stamp(), message.header(), Instant::now());
                let packed = |cloud| Arrival::Encoded(PackedFrame { header, arrived, message: Packed::Cloud(cloud) });
                (stamp.ns(), message.into_cloud().map(packed))
            }
        })
    }

    fn hand_on(&mut self, shared: &Shared, locator: &LocatorQueue) {
        while let Some((stamp_ns, frame)) = self.take_frame() {
            match frame {
                _ if is_skipped(shared, self.sensor, stamp_ns) => {}
                Ok(frame) => admit(shared, self.sensor, frame),
                Err(error) => {
                    shared.note_rejection(self.sensor, &error);
                    shared.lock().scheduler.reject(self.sensor);
                }
            }
        }
        while let Some(message) = self.camera_info.as_mut().and_then(CompanionInbox::take) {
            locator.send(shared, self.sensor, Queued::Calibration(message));
        }
        while let Some(message) = self.depth.as_mut().and_then(CompanionInbox::take) {
            locator.send(shared, self.sensor, Queued::Depth(message));
        }
        while let Some(message) = self.compressed_depth.as_mut().and_then(CompanionInbox::take) {
            locator.send(shared, self.sensor, Queued::CompressedDepth(message));
        }
        while let Some(message) = self.points.as_mut().and_then(CompanionInbox::take) {
            locator.send(shared, self.sensor, Queued::Sweep(message));
        }
    }

    /// Follows the publishers, and brings the sensor's health up to date.
    fn watch(&mut self, shared: &Shared, node: &mut r2r::Node) -> Result<()> {
        let timeout = shared.timeout;
        let (silence, losses, reliability) = match &mut self.images {
            Primary::Raw(inbox) => watch_images(inbox, node, timeout)?,
            Primary::Compressed(inbox) => watch_images(inbox, node, timeout)?,
            Primary::Points(inbox) => watch_images(inbox, node, timeout)?,
        };
        let no_depth = self.depth.as_mut().map(|inbox| inbox.watch(node, timeout)).transpose()?.flatten();
        let no_depth = self.compressed_depth.as_mut().map_or(Ok(no_depth), |inbox| inbox.watch(node, timeout))?;
        let no_points = self.points.as_mut().map(|inbox| inbox.watch(node, timeout)).transpose()?.flatten();
        let no_calibration = self.camera_info.as_mut().map(|inbox| inbox.watch(node, timeout)).transpose()?.flatten();
        let lacks = |what: &str, why: Option<String>| Some(format!("no 3D result, as no {what} comes: {}", why?));
        let shortfall = losses
            .or(lacks("calibration", no_calibration))
            .or(lacks("depth", no_depth))
            .or(lacks("point cloud", no_points))
            .filter(|_| silence.is_none());
        let mut locked = shared.lock();
        // A camera that is not enabled may well be switched off.
        let is_enabled = locked.throttles[self.sensor].is_enabled();
        let (silence, shortfall) = if is_enabled { (silence, shortfall) } else { (None, None) };
        let health = &mut locked.health[self.sensor];
        let news = [(&silence, &health.silence), (&shortfall, &health.shortfall)];
        let news: Vec<_> = news.into_iter().filter(|(new, old)| new != old).map(|(new, _)| new.clone()).collect();
        (health.silence, health.shortfall, health.reliability) = (silence, shortfall, Some(reliability));
        drop(locked);
        news.iter().flatten().for_each(|text| tracing::warn!("{text}"));
        if !news.is_empty() {
            shared.tell(Event::Changed);
        }
        Ok(())
    }
}

/// Why no image comes, why only some do, and the reliability in use.
fn watch_images<T: Subscribed>(
    inbox: &mut Inbox<T>,
    node: &mut r2r::Node,
    timeout: Duration,
) -> Result<(Option<String>, Option<String>, Reliability)> {
    inbox.follow(node)?;
    Ok((inbox.silence(node, timeout), inbox.losses(), inbox.reliability()))
}

/// Counts the frame with this stamp as dropped, if `enabled` or `max_rate_hz` leaves it out.
fn is_skipped(shared: &Shared, sensor: usize, stamp_ns: i64) -> bool {
    let mut locked = shared.lock();
    let runs = locked.throttles[sensor].admits(stamp_ns, &shared.rig.sensors[sensor].input.resolved);
    if !runs {
        locked.scheduler.skip(sensor);
    }
    !runs
}

/// Gives a frame to the scheduler, and wakes the thread that takes it next.
fn admit(shared: &Shared, sensor: usize, frame: Arrival<PackedFrame, ReadyFrame>) {
    let taker = match frame {
        Arrival::Encoded(_) => &shared.decoding[sensor],
        Arrival::Ready(_) => &shared.work,
    };
    let mut locked = shared.lock();
    let (dropped, enabled) = (locked.scheduler.arrive(sensor, frame), locked.scheduler.enabled());
    drop(locked);
    taker.notify_one();
    if dropped.is_some() && enabled && shared.policy != Policy::Latest {
        let text = "the queue is full, and its oldest frame was dropped: play slower, raise queue_size, \
            or use `trt_detector replay`";
        shared.note(sensor, Trouble::Overflow, text);
    }
}
