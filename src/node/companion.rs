//! The subscription to a camera's calibration, depth or lidar: on its own topic, else on its fallback.

use std::time::Duration;

use super::inbox::{Content, Inbox};
use super::received::{Received, Subscribed};
use crate::Result;
use crate::perception::rig::Companion;
use crate::settings::Reliability;

pub(super) struct CompanionInbox<T: Subscribed> {
    own: Inbox<T>,
    /// It is given up once `own` has had a message.
    fallback: Option<Inbox<T>>,
    fallback_was_used: bool,
}

impl<T: Subscribed> CompanionInbox<T> {
    pub fn open(
        node: &mut r2r::Node,
        companion: &Companion,
        content: Content,
        reliability: Reliability,
        depth: usize,
    ) -> Result<Self> {
        let mut open = |topic| Inbox::open(node, topic, content, reliability, depth);
        let (own, fallback) = (open(&companion.topic)?, companion.fallback.as_ref().map(open).transpose()?);
        Ok(Self { own, fallback, fallback_was_used: false })
    }

    /// The next message. Those of the fallback count only while the own topic has no publisher.
    pub fn take(&mut self) -> Option<Received<T>> {
        if let Some(message) = self.own.take() {
            self.fallback = None;
            return Some(message);
        }
        let fallback = self.fallback.as_mut()?;
        let message = std::iter::from_fn(|| fallback.take()).find(|_| !self.own.has_publisher())?;
        if !std::mem::replace(&mut self.fallback_was_used, true) {
            tracing::info!("{} has no publisher, so {} is used", self.own.topic(), fallback.topic());
        }
        Some(message)
    }

    pub fn rest(&mut self) {
        [&mut self.own].into_iter().chain(&mut self.fallback).for_each(Inbox::rest);
    }

    pub fn resume(&mut self, node: &mut r2r::Node) -> Result<()> {
        [&mut self.own].into_iter().chain(&mut self.fallback).try_for_each(|inbox| inbox.resume(node))
    }

    /// Follows the publishers, and says why nothing has come for `timeout`, if that is so.
    pub fn watch(&mut self, node: &mut r2r::Node, timeout: Duration) -> Result<Option<String>> {
        self.own.follow(node)?;
        if let Some(fallback) = &mut self.fallback {
            fallback.follow(node)?;
            if !self.own.has_publisher() && (fallback.has_publisher() || self.fallback_was_used) {
                return Ok(fallback.silence(node, timeout));
            }
        }
        Ok(self.own.silence(node, timeout))
    }
}
