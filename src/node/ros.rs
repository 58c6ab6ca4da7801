//! The few r2r calls that the node and the player share, with our errors and messages.

use std::panic;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::future::{LocalBoxFuture, ready};
use futures::{Stream, StreamExt};
use r2r::{QosProfile, ServiceRequest, WrappedServiceTypeSupport, WrappedTypesupport};

use super::arguments::Arguments;
use super::picture_node::{PictureNode, PicturePublisher};
use crate::base::threads::{lock, panic_text};
use crate::io::messages::{self, Header, Message, Time};
use crate::perception::names::Names;
use crate::{Error, Result};

/// Fast DDS greets others every 3 s, and a first greeting can be missed.
const DISCOVERY_TIME: Duration = Duration::from_secs(4);

/// For `map_err` on an r2r call.
pub(super) fn failed(action: impl std::fmt::Display) -> impl FnOnce(r2r::Error) -> Error {
    move |error| Error::Invalid(format!("ROS cannot {action}: {error}"))
}

/// Creates the process's node, and says what its topic names become. Call it before any other thread starts.
pub(super) fn create_node(name: &str, arguments: &Arguments) -> Result<(r2r::Node, Names)> {
    // r2r panics, with rcl's words, on a command line or an environment that rcl refuses.
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(|_| ()));
    let context = panic::catch_unwind(r2r::Context::create);
    panic::set_hook(usual_hook);
    let context = context.map_err(|payload| Error::Usage(format!("ROS cannot start: {}", panic_text(&*payload))))?;
    let node = r2r::Node::create(context.map_err(failed("start"))?, name, "").map_err(failed("create the node"))?;
    let names = node.name().and_then(|name| Ok(arguments.names(&name, &node.namespace()?)));
    Ok((node, names.map_err(failed("name the node"))?))
}

/// Reliable, and keeping only the last `depth` messages, so that no subscriber can hold a publisher up.
pub(super) fn keep_last(depth: usize) -> QosProfile {
    QosProfile::default().keep_last(depth)
}

/// Creates a service, and gives its calls.
pub(super) fn requests<S: WrappedServiceTypeSupport + 'static>(
    node: &mut r2r::Node,
    name: &'static str,
) -> Result<impl Stream<Item = ServiceRequest<S>> + use<S>> {
    node.create_service::<S>(name, QosProfile::services_default()).map_err(failed(format!("offer {name}")))
}

pub(super) fn answer<S: WrappedServiceTypeSupport + 'static>(
    request: ServiceRequest<S>,
    name: &str,
    response: S::Response,
) {
    if let Err(error) = request.respond(response) {
        tracing::warn!("cannot answer a call of {name}: {error}");
    }
}

/// Creates a service. The future answers each call at once, for ever.
pub(super) fn offer<S: WrappedServiceTypeSupport + 'static, T: 'static>(
    node: &mut r2r::Node,
    name: &'static str,
    server: &Rc<T>,
    respond: fn(&T, &S::Request) -> S::Response,
) -> Result<LocalBoxFuture<'static, ()>> {
    let server = Rc::clone(server);
    Ok(Box::pin(requests::<S>(node, name)?.for_each(move |request| {
        let response = respond(&server, &request.message);
        answer(request, name, response);
        ready(())
    })))
}

/// A publisher of the layouts in [`crate::messages`].
#[derive(Clone)]
pub(super) struct Publisher {
    publisher: r2r::PublisherUntyped,
    /// For pictures, the one that sends them. The node's own then only tells who has subscribed.
    apart: Option<PicturePublisher>,
    topic: String,
}

impl Publisher {
    pub fn new(node: &mut r2r::Node, topic: &str, message_type: &str, qos: QosProfile) -> Result<Self> {
        let publisher = node.create_publisher_untyped(topic, message_type, qos);
        let publisher = publisher.map_err(failed(format_args!("advertise {topic}")))?;
        Ok(Self { publisher, apart: None, topic: topic.into() })
    }

    /// Has `node` send the messages, which are `T`s. `topic` is the full name.
    pub fn apart<T: WrappedTypesupport>(self, node: &PictureNode, topic: &str, qos: QosProfile) -> Result<Self> {
        let apart = node.advertise::<T>(topic, qos).map_err(failed(format_args!("advertise {topic}")))?;
        Ok(Self { apart: Some(apart), ..self })
    }

    /// `message` must be of the type that the publisher was made for.
    pub fn publish(&self, message: &impl Message) -> Result<()> {
        let cdr = messages::encode(message);
        let published = match &self.apart {
            None => self.publisher.publish_raw(&cdr),
            Some(apart) => {
                self.await_subscribers(apart);
                apart.publish(&cdr)
            }
        };
        published.map_err(failed(format_args!("publish on {}", self.topic)))
    }

    /// Each context discovers others at its own pace. A subscriber that the node knows must not miss a picture for that.
    fn await_subscribers(&self, apart: &PicturePublisher) {
        let start = Instant::now();
        while apart.subscribers().is_ok_and(|count| count < self.subscribers()) {
            if start.elapsed() > DISCOVERY_TIME {
                return tracing::warn!(
                    "{}: a subscriber has not connected to the node that sends the pictures",
                    self.topic
                );
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn subscribers(&self) -> usize {
        self.publisher.get_inter_process_subscription_count().unwrap_or(0)
    }

    pub fn has_subscribers(&self) -> bool {
        self.subscribers() > 0
            || self.apart.as_ref().is_some_and(|apart| apart.subscribers().is_ok_and(|count| count > 0))
    }
}

/// The node's clock, which follows `/clock` with `use_sim_time`.
#[derive(Clone)]
pub(super) struct Clock(Arc<Mutex<r2r::Clock>>);

impl Clock {
    pub fn of(node: &r2r::Node) -> Self {
        Self(node.get_ros_clock())
    }

    pub fn now(&self) -> r2r::builtin_interfaces::msg::Time {
        r2r::Clock::to_builtin_time(&lock(&self.0).get_now().unwrap_or_default())
    }

    /// A header with the present time.
    pub fn header(&self, frame_id: &str) -> Header {
        let now = self.now();
        Header { stamp: Time { sec: now.sec, nanosec: now.nanosec }, frame_id: frame_id.into() }
    }
}
