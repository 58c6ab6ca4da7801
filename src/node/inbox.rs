//! A subscription that follows its publishers' QoS, and knows why it is silent.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures::{FutureExt, Stream, StreamExt};
use r2r::NativeMsg;

use super::graph::{published_topics, sources};
use super::received::{Received, Subscribed};
use super::ros::{failed, keep_last};
use super::silence::{self, Gaps, PublisherInfo, SubscriberInfo};
use crate::Result;
use crate::perception::names::TopicName;
use crate::settings::Reliability;

/// How many stamps are kept to tell a message that both subscriptions deliver.
const OVERLAP: usize = 64;
/// Listing a robot's topics is slow, so an explanation is kept this long.
const EXPLAINED_FOR: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Qos {
    best_effort: bool,
    transient_local: bool,
}

/// One rcl subscription. Dropping its messages makes r2r remove it, but only when the next one comes.
struct Subscription<T: Subscribed> {
    qos: Qos,
    messages: Option<Box<dyn Stream<Item = NativeMsg<T>> + Unpin>>,
}

impl<T: Subscribed> Subscription<T> {
    fn open(node: &mut r2r::Node, topic: &TopicName, depth: usize, qos: Qos) -> Result<Self> {
        let profile = if qos.best_effort { keep_last(depth).best_effort() } else { keep_last(depth) };
        let profile = if qos.transient_local { profile.transient_local() } else { profile };
        let messages = node.subscribe_native::<T>(&topic.given, profile);
        let messages = messages.map_err(failed(format_args!("subscribe to {}", topic.resolved)))?;
        Ok(Self { qos, messages: Some(Box::new(messages)) })
    }

    fn take(&mut self) -> Option<Received<T>> {
        self.messages.as_mut()?.next().now_or_never().flatten().map(Received)
    }
}

/// What a topic's messages are to the node.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Content {
    /// Only new ones count.
    Frames,
    /// One that was published before the node started counts too.
    Calibration,
}

pub(super) struct Inbox<T: Subscribed> {
    topic: TopicName,
    content: Content,
    reliability: Reliability,
    depth: usize,
    current: Subscription<T>,
    /// After a change of QoS, the old subscription serves until the new one has had a message.
    previous: Option<Subscription<T>>,
    delivered_by_previous: VecDeque<i64>,
    sources: Vec<PublisherInfo>,
    gaps: Gaps,
    /// When the last message came, or else when we subscribed.
    heard: Instant,
    has_had_a_message: bool,
    /// When the latest publisher appeared, if that was after we subscribed.
    appeared: Option<Instant>,
    explanation: Option<(Instant, String)>,
}

impl<T: Subscribed> Inbox<T> {
    pub fn open(
        node: &mut r2r::Node,
        topic: &TopicName,
        content: Content,
        reliability: Reliability,
        depth: usize,
    ) -> Result<Self> {
        let sources = sources(node, &topic.resolved);
        let unless_told = Qos { best_effort: reliability == Reliability::BestEffort, transient_local: false };
        let qos = Self::wanted(&sources, content, reliability).unwrap_or(unless_told);
        Ok(Self {
            current: Subscription::open(node, topic, depth, qos)?,
            topic: topic.clone(),
            content,
            reliability,
            depth,
            previous: None,
            delivered_by_previous: VecDeque::new(),
            sources,
            gaps: Gaps::default(),
            heard: Instant::now(),
            has_had_a_message: false,
            appeared: None,
            explanation: None,
        })
    }

    /// The QoS that suits these publishers, if there are any.
    fn wanted(sources: &[PublisherInfo], content: Content, reliability: Reliability) -> Option<Qos> {
        let followed = silence::wants_best_effort(sources, T::TYPE)?;
        Some(Qos {
            best_effort: if reliability == Reliability::Auto {
                followed
            } else {
                reliability == Reliability::BestEffort
            },
            transient_local: content == Content::Calibration && sources.iter().all(|source| source.transient_local),
        })
    }

    /// The next message that has been taken from the middleware.
    pub fn take(&mut self) -> Option<Received<T>> {
        let message = self.take_once()?;
        (self.heard, self.has_had_a_message, self.explanation) = (Instant::now(), true, None);
        self.gaps.push(message.stamp().ns());
        Some(message)
    }

    fn take_once(&mut self) -> Option<Received<T>> {
        if let Some(message) = self.previous.as_mut().and_then(Subscription::take) {
            if self.delivered_by_previous.len() == OVERLAP {
                self.delivered_by_previous.pop_front();
            }
            self.delivered_by_previous.push_back(message.stamp().ns());
            return Some(message);
        }
        loop {
            let message = self.current.take()?;
            self.previous = None;
            let Some(twin) = self.delivered_by_previous.iter().position(|&stamp| stamp == message.stamp().ns()) else {
                self.delivered_by_previous.clear();
                return Some(message);
            };
            self.delivered_by_previous.drain(..=twin);
        }
    }

    /// Takes the place of [`take`](Self::take) while the node is inactive, and ends the subscription.
    ///
    /// One on a silent topic cannot be removed. It is kept for `resume`, or each activation would add another.
    pub fn rest(&mut self) {
        self.previous = None;
        // A calibration that was latched comes again to a new subscription.
        if self.current.take().is_some() {
            self.current.messages = None;
        }
    }

    pub fn resume(&mut self, node: &mut r2r::Node) -> Result<()> {
        if self.current.messages.is_none() {
            self.current = Subscription::open(node, &self.topic, self.depth, self.current.qos)?;
        }
        (self.heard, self.gaps, self.explanation) = (Instant::now(), Gaps::default(), None);
        Ok(())
    }

    /// Looks at the publishers, and subscribes anew if they need another QoS.
    pub fn follow(&mut self, node: &mut r2r::Node) -> Result<()> {
        let sources = sources(node, &self.topic.resolved);
        if sources == self.sources {
            return Ok(());
        }
        if sources.len() > self.sources.len() {
            self.appeared = Some(Instant::now());
        }
        (self.sources, self.gaps, self.explanation) = (sources, Gaps::default(), None);
        let wanted = Self::wanted(&self.sources, self.content, self.reliability);
        if let Some(qos) = wanted.filter(|qos| *qos != self.current.qos) {
            let subscription = match self.previous.take().filter(|subscription| subscription.qos == qos) {
                Some(subscription) => subscription,
                None => Subscription::open(node, &self.topic, self.depth, qos)?,
            };
            self.previous = Some(std::mem::replace(&mut self.current, subscription));
            tracing::info!(
                "{}: following its publishers, the subscription is now {}",
                self.topic.resolved,
                self.reliability()
            );
        }
        Ok(())
    }

    /// The topic's full name.
    pub fn topic(&self) -> &str {
        &self.topic.resolved
    }

    /// Whether it had one when [`follow`](Self::follow) last looked.
    pub fn has_publisher(&self) -> bool {
        !self.sources.is_empty()
    }

    pub fn reliability(&self) -> Reliability {
        if self.current.qos.best_effort { Reliability::BestEffort } else { Reliability::Reliable }
    }

    fn subscriber(&self) -> SubscriberInfo<'_> {
        SubscriberInfo { topic: &self.topic.resolved, message_type: T::TYPE, best_effort: self.current.qos.best_effort }
    }

    /// Why nothing has come for `timeout`, if that is so.
    pub fn silence(&mut self, node: &mut r2r::Node, timeout: Duration) -> Option<String> {
        // One calibration is enough.
        if self.heard.elapsed() < timeout || (self.content == Content::Calibration && self.has_had_a_message) {
            return None;
        }
        if self.explanation.as_ref().is_none_or(|(when, _)| when.elapsed() > EXPLAINED_FOR) {
            let is_new = self.appeared.is_some_and(|when| when.elapsed() < timeout);
            let text = silence::explain(self.subscriber(), &self.sources, is_new, || published_topics(node));
            self.explanation = Some((Instant::now(), text));
        }
        self.explanation.as_ref().map(|(_, text)| text.clone())
    }

    /// What to do, if a best-effort connection lets only some frames through.
    pub fn losses(&self) -> Option<String> {
        (self.current.qos.best_effort && self.gaps.has_holes())
            .then(|| silence::losses(self.subscriber(), &self.sources))
    }
}
