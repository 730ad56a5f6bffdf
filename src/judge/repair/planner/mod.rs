//! The order in which a step is stored, taken and recovered.
//!
//! A step is taken only by the process that has just stored it. Any other that finds it in the log
//! puts back what it had turned off, and goes on to the proof. So no kill can repeat a step.

mod outcomes;

use std::time::Duration;

use super::{
    Circumstances, Next, Order, Outcome, RepairLog, Stored, choose,
    log::{Repair, Stage},
    proof::{self, Proof},
    reboot::Progress,
    waiting::{Readiness, Wait},
    words,
};
use crate::{
    judge::Decision,
    model::{
        Assessment, Demand, Snapshot,
        repair::{AttemptOutcome, RepairPhase, RepairState, RepairStep},
    },
};

/// For a log that cannot be read or stored, or that another process is acting on.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Its times are since boot.
#[derive(Default)]
pub struct Planner {
    log: RepairLog,
    /// The log as it is on the disk.
    stored: RepairLog,
    read_error: Option<String>,
    store_error: Option<String>,
    is_another_acting: bool,
    is_read_due: bool,
    retry_at: Duration,
    /// When the order was given whose outcome we await.
    ordered_at: Option<Duration>,
    storing: Option<RepairLog>,
    /// It is given as soon as the log that announces it is stored.
    after_store: Option<Order>,
    wait: Option<Wait>,
    is_preparing: bool,
    watched_since: Option<Duration>,
    is_test_in_doubt: bool,
    /// The node is paused or held, or an operator is at work on it.
    is_kept: bool,
    state: RepairState,
}

impl Planner {
    pub fn new(stored: Stored) -> Self {
        let mut planner = Self::default();
        planner.adopt(stored);
        planner
    }

    pub fn log(&self) -> &RepairLog {
        &self.log
    }

    pub fn state(&self) -> &RepairState {
        &self.state
    }

    /// Another process may have changed the log.
    pub fn read_again(&mut self) {
        self.is_read_due = true;
    }

    /// Why no library may be open, if a step is under way or about to be.
    pub fn why_stand_aside(&self) -> Option<String> {
        let is_acting = matches!(self.log.repair.stage, Stage::Acting(_) | Stage::Rebooting(_));
        let step = match &self.wait {
            Some(wait) if self.is_preparing => wait.choice.step,
            _ => self.log.attempts.last().filter(|_| is_acting)?.step,
        };
        Some(format!("a {} is under way", words::name(step)))
    }

    /// Whether time alone may change something. No wait is finer than a second.
    pub fn is_at_work(&self) -> bool {
        self.wait.is_some()
            || !self.is_stored()
            || self.log.repair.stage != Stage::Choosing
            || self.is_read_due
    }

    /// `outcome` is that of the last order, once it has one. No order is given before that.
    pub fn next(&mut self, outcome: Option<Outcome>, at: &Circumstances) -> Option<Order> {
        let now = at.now.since_boot;
        let mut order = None;
        self.is_kept = at.why_hands_off().is_some();
        if let Some(outcome) = outcome {
            let ordered_at = self.ordered_at.take().unwrap_or(now);
            order = self.take_outcome(outcome, ordered_at, at);
        }
        if self.ordered_at.is_none() {
            order = order.or_else(|| self.plan(at));
            self.ordered_at = order.is_some().then_some(now);
        }
        self.show_stage();
        if let Some(error) =
            self.store_error.as_ref().filter(|_| self.log.repair.stage == Stage::Choosing)
        {
            (self.wait, self.state) = (None, words::not_stored(&self.log, error, at));
        }
        order
    }

    /// Gets each decision after the self-test, and before the schedulers.
    pub fn steer(&mut self, decision: &mut Decision, snapshot: &Snapshot) {
        self.is_test_in_doubt = proof::is_test_in_doubt(decision);
        if self.why_stand_aside().is_some() {
            if decision.demand == Demand::PutBack {
                decision.demand = Demand::Hold;
            }
        } else if self.log.repair != Repair::default() && proof::is_over(decision, snapshot) {
            self.end_repair(&decision.assessment, snapshot);
        }
    }

    /// Nothing keeps the node out for this repair's fault any more.
    fn end_repair(&mut self, assessment: &Assessment, snapshot: &Snapshot) {
        match proof::is_only_silenced(&self.log, assessment, snapshot) {
            true => self.log.note(AttemptOutcome::NotCured, "A person silenced the fault."),
            false => self.log.note(AttemptOutcome::Cured, ""),
        }
        self.log.repair = Repair::default();
        self.state = words::state(&self.log, None, None, String::new());
    }

    /// After a failed write we write again even with nothing new, to learn when the disk works.
    fn is_stored(&self) -> bool {
        self.log == self.stored && self.store_error.is_none()
    }

    fn adopt(&mut self, Stored { log, is_another_acting }: Stored) {
        self.read_error = log.as_ref().err().cloned();
        self.is_another_acting = is_another_acting;
        (self.after_store, self.storing, self.is_preparing) = (None, None, false);
        let log = *log.unwrap_or_default();
        if log.revision != self.stored.revision {
            (self.wait, self.watched_since) = (None, None);
        }
        (self.stored, self.log) = (log.clone(), log);
        self.show_stage();
    }

    fn plan(&mut self, at: &Circumstances) -> Option<Order> {
        let may_retry = at.now.since_boot >= self.retry_at;
        if let Some(why) = &self.read_error {
            self.state = words::unreadable(why, at);
            self.is_read_due |= self.state.phase.is_some() && may_retry;
        }
        self.is_read_due |= self.is_another_acting && may_retry;
        if self.is_read_due && self.log == self.stored {
            self.is_read_due = false;
            return Some(Order::Read);
        } else if self.read_error.is_some() || self.is_another_acting {
            return None;
        }
        let order = match &self.log.repair.stage {
            _ if self.after_store.is_some() => None,
            Stage::Choosing if !self.is_stored() => None,
            _ => self.advance(at),
        };
        if order.is_some() || self.is_stored() || self.store_error.is_some() && !may_retry {
            return order;
        }
        let next = RepairLog { revision: self.stored.revision + 1, ..self.log.clone() };
        Some(Order::Store(self.storing.insert(next).clone().into()))
    }

    fn advance(&mut self, at: &Circumstances) -> Option<Order> {
        match &self.log.repair.stage {
            Stage::Choosing => return self.wait_for_step(at),
            Stage::Acting(plan) => return Some(Order::Restore(plan.clone())),
            Stage::Rebooting(reboot) => match reboot.progress(at) {
                Progress::UnderWay => {}
                Progress::Late if self.store_error.is_none() => return Some(Order::Look),
                Progress::Late => {
                    let why = "The node did not restart in time, and a forced restart could not be stored.";
                    self.start_proof(AttemptOutcome::Failed, why);
                }
                Progress::Done => self.start_proof(AttemptOutcome::UnderWay, "The node restarted."),
                Progress::Failed(why) => self.start_proof(AttemptOutcome::Failed, &why),
            },
            Stage::Proving => self.prove(at),
        }
        None
    }

    fn wait_for_step(&mut self, at: &Circumstances) -> Option<Order> {
        let now = at.now.since_boot;
        if self.log.is_cleared(at) {
            self.log.repair = Repair::default();
            return None;
        }
        let is_in_view = at.is_in_view();
        // While we look again, the last choice stands.
        if is_in_view || self.is_kept {
            let (phase, why) = match choose(&self.log, at) {
                Next::Step(choice) => {
                    let is_same = |it: &&mut Wait| {
                        (it.choice.step, &it.choice.needs) == (choice.step, &choice.needs)
                    };
                    match self.wait.as_mut().filter(is_same) {
                        Some(wait) => wait.renew(choice, at),
                        None => self.wait = Some(Wait::new(choice, at)),
                    }
                    (None, None)
                }
                Next::Nothing(why) => (None, Some(why)),
                Next::NeedsPerson(why) => (Some(RepairPhase::NeedsPerson), Some(why)),
            };
            if let Some(why) = why {
                (self.wait, self.state) = (None, words::state(&self.log, phase, None, why));
            }
        }
        let wait = self.wait.as_mut()?;
        let step = wait.choice.step;
        let (phase, summary, order) = match wait.check(at) {
            Readiness::Never(why) => {
                self.rule_out(step, &why, at);
                return None;
            }
            Readiness::NotYet(phase, why) => {
                (phase, why, wait.next_look().is_some_and(|due| now >= due).then_some(Order::Look))
            }
            Readiness::Ready if !is_in_view => return None,
            Readiness::Ready => {
                self.is_preparing = true;
                let why =
                    format!("The {} for {} begins.", words::name(step), wait.choice.finding.code);
                (Some(RepairPhase::Acting), why, Some(Order::Prepare(wait.choice.clone())))
            }
        };
        self.state = RepairState {
            needs: wait.needs(),
            ..words::state(&self.log, phase, Some(step), summary)
        };
        order
    }

    fn rule_out(&mut self, step: RepairStep, why: &str, at: &Circumstances) {
        self.log.rule_out(step, why, at);
        self.wait = None;
    }

    fn start_proof(&mut self, outcome: AttemptOutcome, detail: &str) {
        self.log.note(outcome, detail);
        (self.log.repair.stage, self.wait, self.watched_since) = (Stage::Proving, None, None);
    }

    fn prove(&mut self, at: &Circumstances) {
        let now = at.now.since_boot;
        if self.is_kept {
            self.watched_since = None;
            return;
        }
        let elapsed = match self.log.last_start().filter(|_| at.is_by_hand()) {
            Some(start) => start.age(at),
            None => now - *self.watched_since.get_or_insert(now),
        };
        let why = match proof::judge(&self.log, elapsed, self.is_test_in_doubt, at) {
            Proof::Pending => return,
            Proof::Cured => return self.end_repair(at.assessment, at.snapshot),
            Proof::NotCured(why) => why,
            Proof::Lacking => {
                self.log.repair.is_unproved = true;
                "Nothing showed in time that it had worked.".into()
            }
        };
        self.log.note(AttemptOutcome::NotCured, &why);
        self.log.repair.stage = Stage::Choosing;
    }

    /// A step is shown, and Slurm is asked to take it, only once it is stored.
    fn show_stage(&mut self) {
        if self.after_store.is_some() {
            return;
        }
        let Some(mut state) = words::of_stage(&self.log) else {
            self.state.attempts.clone_from(&self.log.attempts);
            return self.state.totals.clone_from(&self.log.totals);
        };
        match (&self.log.repair.stage, &self.wait) {
            (Stage::Rebooting(reboot), _) => state.needs = reboot.needs(),
            (Stage::Acting(_), Some(wait)) => state.needs = wait.needs(),
            // A node that a person keeps may stay so for days.
            _ => state.needs.slot = !self.is_kept,
        }
        self.state = state;
    }
}
