//! The services and the topic of a lifecycle node, for `managed: true`. r2r has none.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::LocalBoxFuture;
use r2r::QosProfile;
use r2r::lifecycle_msgs::msg::{self, TransitionDescription, TransitionEvent};
use r2r::lifecycle_msgs::srv::{ChangeState, GetAvailableStates, GetAvailableTransitions, GetState};
use strum::{IntoStaticStr, VariantArray};

use super::ros::{answer, failed, offer, requests};
use super::shared::Shared;
use super::state::State;
use crate::Result;

/// How often a transition looks whether it has ended.
const POLL_PERIOD: Duration = Duration::from_millis(5);

/// The states of the standard, with their ids. The node's own [`State`] is finer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
enum Phase {
    Unknown,
    Unconfigured,
    Inactive,
    Active,
    Finalized,
    Configuring = 10,
    CleaningUp,
    ShuttingDown,
    Activating,
    Deactivating,
    ErrorProcessing,
}

impl Phase {
    fn message(self) -> msg::State {
        msg::State { id: self as u8, label: <&str>::from(self).into() }
    }

    fn is_primary(self) -> bool {
        (self as u8) < Self::Configuring as u8
    }
}

/// An id, a label, and the states that it leads from and to.
#[derive(Clone, Copy)]
struct Transition(u8, &'static str, Phase, Phase);

const SUCCESS: &str = "transition_success";
const FAILURE: &str = "transition_failure";
const ERROR: &str = "transition_error";

/// The standard's graph, in the order in which other nodes list it.
const GRAPH: [Transition; 25] = {
    use Phase::*;
    [
        Transition(1, "configure", Unconfigured, Configuring),
        Transition(10, SUCCESS, Configuring, Inactive),
        Transition(11, FAILURE, Configuring, Unconfigured),
        Transition(12, ERROR, Configuring, ErrorProcessing),
        Transition(2, "cleanup", Inactive, CleaningUp),
        Transition(20, SUCCESS, CleaningUp, Unconfigured),
        Transition(21, FAILURE, CleaningUp, Inactive),
        Transition(22, ERROR, CleaningUp, ErrorProcessing),
        Transition(3, "activate", Inactive, Activating),
        Transition(30, SUCCESS, Activating, Active),
        Transition(31, FAILURE, Activating, Inactive),
        Transition(32, ERROR, Activating, ErrorProcessing),
        Transition(4, "deactivate", Active, Deactivating),
        Transition(40, SUCCESS, Deactivating, Inactive),
        Transition(41, FAILURE, Deactivating, Active),
        Transition(42, ERROR, Deactivating, ErrorProcessing),
        Transition(5, "shutdown", Unconfigured, ShuttingDown),
        Transition(6, "shutdown", Inactive, ShuttingDown),
        Transition(7, "shutdown", Active, ShuttingDown),
        Transition(50, SUCCESS, ShuttingDown, Finalized),
        Transition(51, FAILURE, ShuttingDown, Finalized),
        Transition(52, ERROR, ShuttingDown, ErrorProcessing),
        Transition(60, SUCCESS, ErrorProcessing, Unconfigured),
        Transition(61, FAILURE, ErrorProcessing, Finalized),
        Transition(62, ERROR, ErrorProcessing, Finalized),
    ]
};

fn described(transitions: impl Iterator<Item = Transition>) -> GetAvailableTransitions::Response {
    let describe = |Transition(id, label, start, goal)| TransitionDescription {
        transition: msg::Transition { id, label: label.into() },
        start_state: start.message(),
        goal_state: goal.message(),
    };
    GetAvailableTransitions::Response { available_transitions: transitions.map(describe).collect() }
}

struct Lifecycle {
    shared: Arc<Shared>,
    phase: Cell<Phase>,
    events: r2r::Publisher<TransitionEvent>,
}

/// Creates the services. Each future answers one of them for ever.
pub(super) fn serve(shared: &Arc<Shared>, node: &mut r2r::Node) -> Result<Vec<LocalBoxFuture<'static, ()>>> {
    let events = node.create_publisher("~/transition_event", QosProfile::default());
    let events = events.map_err(failed("advertise ~/transition_event"))?;
    let own = Rc::new(Lifecycle { shared: Arc::clone(shared), phase: Cell::new(Phase::Unconfigured), events });
    Ok(vec![
        offer::<GetState::Service, _>(node, "~/get_state", &own, |own, _| GetState::Response {
            current_state: own.phase.get().message(),
        })?,
        offer::<GetAvailableStates::Service, _>(node, "~/get_available_states", &own, |_, _| {
            GetAvailableStates::Response {
                available_states: Phase::VARIANTS.iter().map(|phase| phase.message()).collect(),
            }
        })?,
        offer::<GetAvailableTransitions::Service, _>(node, "~/get_available_transitions", &own, |own, _| {
            described(own.available())
        })?,
        offer::<GetAvailableTransitions::Service, _>(node, "~/get_transition_graph", &own, |_, _| {
            described(GRAPH.into_iter())
        })?,
        // A build takes minutes. Meanwhile the state can be asked for, and another transition is refused at once.
        Box::pin(requests::<ChangeState::Service>(node, "~/change_state")?.for_each_concurrent(None, move |request| {
            let own = Rc::clone(&own);
            async move {
                let success = own.change(&request.message.transition).await;
                answer(request, "~/change_state", ChangeState::Response { success });
            }
        })),
    ])
}

impl Lifecycle {
    fn available(&self) -> impl Iterator<Item = Transition> + use<> {
        let phase = self.phase.get();
        GRAPH.into_iter().filter(move |&Transition(_, _, start, _)| start == phase)
    }

    /// Makes the transition that is `asked` for by its label or else by its id, and says whether it succeeded.
    async fn change(&self, asked: &msg::Transition) -> bool {
        let is_asked = |&Transition(id, label, start, _): &Transition| {
            start.is_primary() && if asked.label.is_empty() { id == asked.id } else { label == asked.label }
        };
        let Some(Transition(_, _, start, phase)) = self.available().find(is_asked) else {
            let name = if asked.label.is_empty() { asked.id.to_string() } else { format!("`{:.64}`", asked.label) };
            tracing::warn!("refused the transition {name}: the node is {}", <&str>::from(self.phase.get()));
            return false;
        };
        self.move_to(phase);
        let steps: &[State] = match (phase, start) {
            (Phase::Configuring, _) => &[State::Loading],
            (Phase::Activating, _) => &[State::Ready],
            (Phase::Deactivating, _) => &[State::Pausing],
            (Phase::CleaningUp, _) => &[State::Closing],
            (_, Phase::Active) => &[State::Pausing, State::Closing, State::Finalized],
            (_, Phase::Inactive) => &[State::Closing, State::Finalized],
            _ => &[State::Finalized],
        };
        for step in steps {
            self.shared.enter(step.clone());
            while self.shared.lock().state.is_passing() {
                tokio::time::sleep(POLL_PERIOD).await;
            }
        }
        // Only configuring can fail. Any other fault ends the node.
        let succeeded = phase != Phase::Configuring || self.shared.lock().state == State::Inactive;
        let outcome = if succeeded { SUCCESS } else { FAILURE };
        self.available().filter(|transition| transition.1 == outcome).for_each(|transition| self.move_to(transition.3));
        succeeded
    }

    /// Like rcl's own events, these hold only the two states.
    fn move_to(&self, goal: Phase) {
        let (start_state, goal_state) = (self.phase.replace(goal).message(), goal.message());
        if goal.is_primary() {
            tracing::info!("the node is {}", goal_state.label);
        }
        if let Err(error) = self.events.publish(&TransitionEvent { start_state, goal_state, ..Default::default() }) {
            tracing::warn!("cannot publish on ~/transition_event: {error}");
        }
    }
}
