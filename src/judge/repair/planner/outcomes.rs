//! What follows from the outcome of each order.

use std::time::Duration;

use super::{Planner, RETRY_AFTER};
use crate::{
    judge::repair::{
        Circumstances, Order, Outcome, RepairLog,
        log::{Reboot, Reset, Stage, Start},
        reboot::{self, Progress},
        waiting::{Readiness, Wait},
    },
    model::{
        Scheduler, Snapshot,
        repair::{AttemptOutcome, RepairStep},
        repair_step::StepPlan,
    },
};

/// If the disk took longer than this, the look before it no longer shows that the room is empty.
const LONGEST_STORE: Duration = Duration::from_secs(30);

impl Planner {
    pub(super) fn take_outcome(
        &mut self,
        outcome: Outcome,
        ordered_at: Duration,
        at: &Circumstances,
    ) -> Option<Order> {
        let now = at.now.since_boot;
        match outcome {
            Outcome::Read(stored) => {
                self.adopt(stored);
                self.retry_at = now + RETRY_AFTER;
            }
            Outcome::Stored(result) => return self.take_stored(result, now - ordered_at, at),
            Outcome::Looked(node) if matches!(self.log.repair.stage, Stage::Rebooting(_)) => {
                self.force_if_safe(&node, at);
            }
            Outcome::Looked(node) => self.wait.as_mut()?.take_look(node, ordered_at, now),
            Outcome::Prepared(plan, node) => {
                let wait = self.wait.as_mut()?;
                wait.take_look(node, now, now);
                let step = wait.choice.step;
                match plan {
                    _ if !self.is_still_ready(at) => {}
                    Ok(plan) => self.begin(plan, at),
                    Err(why) => self.rule_out(step, &why, at),
                }
                self.is_preparing = false;
            }
            Outcome::CarriedOut(Ok(())) if self.log.is_acting() => self.finish_acting(),
            Outcome::CarriedOut(Ok(())) | Outcome::Forced(Ok(())) => {}
            Outcome::CarriedOut(Err(why)) | Outcome::Forced(Err(why)) => {
                self.start_proof(AttemptOutcome::Failed, &why);
            }
            Outcome::Restored(Ok(())) => {
                self.start_proof(AttemptOutcome::UnderWay, "It was interrupted.");
            }
            Outcome::Restored(Err(why)) => {
                let detail = format!("It was interrupted, and not all could be put back: {why}");
                self.start_proof(AttemptOutcome::Failed, &detail);
            }
        }
        None
    }

    fn take_stored(
        &mut self,
        result: Result<(), String>,
        took: Duration,
        at: &Circumstances,
    ) -> Option<Order> {
        let (written, order) = (self.storing.take()?, self.after_store.take());
        let before = self.stored.clone();
        self.store_error = result.err();
        match self.store_error {
            None => (self.log.revision, self.stored) = (written.revision, written),
            Some(_) => self.retry_at = at.now.since_boot + RETRY_AFTER,
        }
        let is_new_step = matches!(order, Some(Order::CarryOut(_)));
        let is_outdated = is_new_step && (took > LONGEST_STORE || !self.is_still_ready(at));
        if order.is_some() && (self.store_error.is_some() || is_outdated) {
            self.log = RepairLog { revision: self.log.revision, ..before };
            return None;
        }
        let is_slurms =
            matches!(&self.log.repair.stage, Stage::Rebooting(it) if it.is_through_slurm);
        order.filter(|_| !(is_new_step && is_slurms))
    }

    fn is_still_ready(&mut self, at: &Circumstances) -> bool {
        let Some(wait) = &mut self.wait else { return false };
        !self.is_kept
            && !wait.is_called_off(at)
            && at.config.repair.allow.contains(&wait.choice.step)
            && matches!(wait.check(at), Readiness::Ready)
    }

    fn begin(&mut self, plan: StepPlan, at: &Circumstances) {
        let Some(Wait { choice, .. }) = &self.wait else { return };
        let is_built_in = !at.config.repair.commands.contains_key(&choice.step);
        let stage = match choice.step {
            RepairStep::Reload | RepairStep::Reset => Stage::Acting(plan.clone()),
            RepairStep::Reboot | RepairStep::PowerCycle => Stage::Rebooting(Reboot {
                start: Start::now(at),
                is_through_slurm: is_built_in && at.schedulers.contains_key(&Scheduler::Slurm),
                may_be_forced: is_built_in,
                forced_at: None,
            }),
        };
        self.log.begin(choice, stage, at);
        self.after_store = Some(Order::CarryOut(plan));
    }

    fn finish_acting(&mut self) {
        let attempt = self.log.attempts.last().filter(|it| it.step == RepairStep::Reset);
        if let (Some(attempt), Some(vendor), Some(start)) =
            (attempt, self.log.repair.vendor, self.log.last_start().cloned())
        {
            self.log.last_reset = Some(Reset { start, vendor, devices: attempt.devices.clone() });
        }
        self.start_proof(AttemptOutcome::UnderWay, "It was carried out.");
    }

    fn force_if_safe(&mut self, look: &Snapshot, at: &Circumstances) {
        let Stage::Rebooting(reboot) = &mut self.log.repair.stage else { return };
        if !matches!(reboot.progress(at), Progress::Late) {
            return;
        }
        if let Some(why) = reboot::why_not_force(look, at) {
            let detail =
                format!("The node did not restart in time, and was not forced, since {why}.");
            return self.start_proof(AttemptOutcome::Failed, &detail);
        }
        reboot.forced_at = Some(at.now.since_boot);
        self.log.note(AttemptOutcome::UnderWay, "It passed its deadline, and was forced.");
        self.after_store = Some(Order::ForceReboot);
    }
}
