//! The node's states, and the moves between them.

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum State {
    /// A managed node has no detector, and waits to be configured.
    Unconfigured,
    /// There is no detector, and the model is being read.
    Loading,
    /// The back end is being opened. The text says what it is busy with.
    Building(String),
    /// A managed node has its detector, and waits to be activated.
    Inactive,
    /// The detector is open, and the sensors are about to be subscribed to.
    Ready,
    Running,
    /// No more frames are taken, and those that have started are being finished.
    Pausing,
    /// The detector is being freed.
    Closing,
    /// A managed node has been shut down, and waits for a signal.
    Finalized,
    /// The node is about to exit, for this reason.
    Failed(String),
    /// Every thread must end.
    Stopping,
}

impl State {
    /// Becomes `next` if that move is allowed, and says whether it is now another kind of state.
    ///
    /// Threads move it independently, so a late move must not undo a failure or a request to stop.
    pub fn advance(&mut self, next: Self) -> bool {
        use State::*;
        let is_allowed = match (&*self, &next) {
            (Stopping, _) => false,
            (_, Stopping) => true,
            (Failed(_), _) => false,
            (_, Failed(_)) => true,
            (Unconfigured, Loading | Finalized) => true,
            (Loading | Building(_), Building(_) | Ready | Inactive | Unconfigured) => true,
            (Inactive, Ready | Closing) | (Closing, Unconfigured) => true,
            (Ready, Running) | (Running, Pausing) | (Pausing, Inactive) => true,
            _ => false,
        };
        let is_news = is_allowed && std::mem::discriminant(self) != std::mem::discriminant(&next);
        if is_allowed {
            *self = next;
        }
        is_news
    }

    /// Whether it is on the way to another state, with nothing more to be asked for.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Loading | Self::Building(_) | Self::Ready | Self::Pausing | Self::Closing)
    }
}

#[cfg(test)]
mod tests {
    use super::State::*;

    #[test]
    fn late_moves_undo_no_failure_stop_or_pause() {
        for (mut state, late) in [(Failed("why".into()), Ready), (Stopping, Loading), (Pausing, Running)] {
            let before = state.clone();
            assert!(!state.advance(late) && state == before);
        }
    }

    #[test]
    fn progress_is_kept_but_is_no_new_state() {
        let mut state = Loading;
        let news = [Building("a".into()), Building("b".into())].map(|next| state.advance(next));
        assert_eq!((news, state), ([true, false], Building("b".into())));
    }
}
