//! `action: device`: takes out only the sick cards, by DRA's device taints.
//!
//! The Node still gets a mark, an annotation, so that the budget counts it. The rules follow that
//! mark. A second annotation names the cards, and stays until the last rule is gone.

mod rules;
mod scope;
pub mod slices;
mod task;

use std::{collections::BTreeSet, time::Duration};

pub use rules::{Rules, node_of_rule};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};

use self::{
    scope::Scope,
    slices::Card,
    task::{Goal, Outcome},
};
use super::{api::ApiServer, marks::Mark, node::Node};
use crate::{
    config::{Config, kubernetes::Action},
    model::{Demand, PciAddress, Status},
};

/// An annotation: the addresses of the cards that may have rules, with commas between them.
pub const CARDS: &str = "accelwatch.io/tainted-devices";
/// If the server takes longer to say whether a card can be tainted, the node is cordoned.
const PATIENCE: Duration = Duration::from_secs(3);

/// How the Node is to be marked now.
pub struct Plan {
    /// `cordon` where `device` cannot serve.
    pub action: Action,
    /// What the annotation [`CARDS`] should name.
    pub cards: BTreeSet<PciAddress>,
}

pub struct DeviceTaints {
    scope: Scope,
    /// `None` leaves the rules as they are.
    goal: watch::Sender<Option<Goal>>,
    answer: watch::Receiver<Option<(Goal, Outcome)>>,
    /// Until when we wait for the answer to this goal.
    deadline: Option<Instant>,
    /// The cards that had their rules when the server last answered.
    tainted: Option<BTreeSet<PciAddress>>,
    /// Why the node gets the cordon instead.
    pub obstacle: Option<String>,
}

impl Node {
    pub fn tainted_cards(&self) -> BTreeSet<PciAddress> {
        let list = self.metadata.annotation(CARDS).unwrap_or_default();
        list.split(',').flat_map(str::parse).collect()
    }
}

pub fn list(cards: &BTreeSet<PciAddress>, separator: &str) -> String {
    cards.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

impl DeviceTaints {
    pub fn spawn(api: &ApiServer) -> Self {
        let ((goal, goals), (answers, answer)) = (watch::channel(None), watch::channel(None));
        tokio::spawn(task::run(api.clone(), goals, answers));
        let (scope, deadline, tainted, obstacle) = Default::default();
        Self { scope, goal, answer, deadline, tainted, obstacle }
    }

    /// `None` for the moment that it takes to learn whether a sick card can be tainted.
    pub fn plan(&mut self, node: &Node, status: &Status, config: &Config) -> Option<Plan> {
        let (action, mark, listed) = (config.kubernetes.action, node.mark(), node.tainted_cards());
        let is_due_out = mark.is_out() || status.demand == Demand::TakeOut;
        self.tainted.get_or_insert_with(|| listed.clone());
        // The action that keeps the mark which the Node has.
        let present = match mark {
            _ if action != Action::Device => action,
            Mark::Cordon => Action::Cordon,
            Mark::Taint => Action::Taint,
            _ => Action::Device,
        };
        if status.demand == Demand::Paused || mark == Mark::Devices && action != Action::Device {
            self.ask(None);
            return Some(Plan { action: present, cards: listed });
        }
        if action != Action::Device || !is_due_out {
            return Some(Plan { action, cards: self.remove_rules(node) });
        }

        self.scope.update(node, status, config);
        let cards = self.scope.cards();
        if let Some(why) = self.scope.whole_node() {
            self.obstacle = Some(why.into());
            self.ask(None);
            return Some(Plan { action: Action::Cordon, cards: listed });
        }
        if cards.is_empty() {
            self.ask(None);
            return Some(Plan { action: present, cards: listed });
        }
        let described = cards.iter().map(|card| Card::of(*card, &status.snapshot)).collect();
        let may_write = mark.is_out() && !listed.is_empty();
        let outcome = self.ask(Some(Goal::new(node, described, may_write)));
        let is_covered =
            mark == Mark::Devices && self.tainted.as_ref().is_some_and(|it| it.is_superset(&cards));
        let can_taint = matches!(outcome, Some(Outcome::Possible | Outcome::Done));
        let action = match outcome {
            None if !mark.is_out() => return None,
            None | Some(Outcome::Possible) => present,
            Some(Outcome::NoAnswer(_)) if is_covered => present,
            Some(Outcome::Impossible(why) | Outcome::NoAnswer(why)) => {
                self.obstacle = Some(why);
                Action::Cordon
            }
            Some(Outcome::Done) => {
                (self.tainted, self.obstacle) = (Some(cards.clone()), None);
                if scope::may_narrow(status, config) { Action::Device } else { present }
            }
        };
        Some(Plan { action, cards: if can_taint { cards } else { listed } })
    }

    /// Returns the cards that may still have rules.
    fn remove_rules(&mut self, node: &Node) -> BTreeSet<PciAddress> {
        (self.scope, self.obstacle) = (Scope::default(), None);
        self.tainted = Some(BTreeSet::new());
        let listed = node.tainted_cards();
        match self.ask((!listed.is_empty()).then(|| Goal::new(node, Vec::new(), true))) {
            Some(Outcome::Done) => BTreeSet::new(),
            _ => listed,
        }
    }

    /// Sets the goal, and returns what has come of it so far.
    fn ask(&mut self, goal: Option<Goal>) -> Option<Outcome> {
        if *self.goal.borrow() != goal {
            self.deadline = goal.is_some().then(|| Instant::now() + PATIENCE);
            self.goal.send_replace(goal.clone());
        }
        let goal = goal?;
        match &*self.answer.borrow() {
            Some((answered, outcome)) if *answered == goal => Some(outcome.clone()),
            _ if self.deadline.is_some() => None,
            _ => Some(Outcome::NoAnswer("the API server is slow to answer".into())),
        }
    }

    /// Ends when the plan may have changed. May be cancelled.
    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.answer.changed() => {}
            () = sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => {
                self.deadline = None;
                if self.answer.borrow().is_none() {
                    tracing::warn!("Kubernetes: the API server is slow to answer about device taints");
                }
            }
            else => std::future::pending().await,
        }
    }
}
