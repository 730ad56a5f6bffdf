//! Whether a step has cured the node. The usual rules end its findings, and the usual release, with
//! its self-test, has the last word.

use std::time::Duration;

use super::{Circumstances, RepairLog, ladder, words::list};
use crate::{
    judge::{
        Decision,
        control::silence_of,
        history::FaultHistory,
        rules::self_test::{FAILED, INCONCLUSIVE},
    },
    model::{
        Assessment, Demand, Finding, Moment, Remedy, Snapshot, User,
        repair::{AttemptOutcome, RepairStep},
    },
};

/// A fault that is still there counts after `recover_after`, but within these bounds.
const SHORTEST_WAIT: Duration = Duration::from_secs(2);
const LONGEST_WAIT: Duration = Duration::from_mins(2);
/// Beyond all that a start, the release and its test are allowed.
const TIME_TO_SPARE: Duration = Duration::from_mins(15);

pub enum Proof {
    Pending,
    Cured,
    /// With a sentence for people.
    NotCured(String),
    /// The time is up, and the node is neither seen to be sick nor fit to return.
    Lacking,
}

/// `elapsed` is how long the node has been watched since the step.
pub fn judge(
    log: &RepairLog,
    elapsed: Duration,
    is_test_in_doubt: bool,
    at: &Circumstances,
) -> Proof {
    let (config, repair) = (at.config, &log.repair);
    let Some(attempt) = log.attempts.last() else { return Proof::Lacking };
    // The shutdown itself may have killed the command that asked for it, so that gets its time.
    let changed_nothing =
        attempt.outcome == AttemptOutcome::Failed && attempt.step < RepairStep::Reboot;
    let time_to_end = |finding: &Finding| {
        let is_final = finding.remedy == Some(Remedy::Replace) || finding.code == FAILED;
        let may_pass = ladder::may_pass(finding) || ladder::mildest(finding, repair).is_none();
        match () {
            () if may_pass && !is_final && !changed_nothing => {
                config.driver_grace.max(SHORTEST_WAIT)
            }
            () if at.is_by_hand() => Duration::ZERO,
            () if changed_nothing => SHORTEST_WAIT,
            () => config.recover_after.clamp(SHORTEST_WAIT, LONGEST_WAIT),
        }
    };
    let is_ours = |finding: &&Finding| !repair.other_causes.contains(&finding.key());
    let left: Vec<_> = at.causes().filter(is_ours).collect();
    let is_seen_well = left.is_empty()
        && !at.assessment.findings.iter().any(|it| it.makes_unknown)
        && !at.snapshot.history.open_findings.iter().any(|it| it.code == attempt.code);
    let deadline = config.driver_grace
        + at.snapshot.history.wait_before_release(config.recover_after)
        + config.test.length
        + config.test.command_timeout
        + TIME_TO_SPARE;
    // No release will follow to prove it.
    let is_out_anyway = at.causes().next().is_some() && elapsed >= SHORTEST_WAIT;
    if !at.is_in_view() {
        if elapsed >= deadline { Proof::Lacking } else { Proof::Pending }
    } else if left.iter().any(|finding| elapsed >= time_to_end(finding)) {
        Proof::NotCured(format!("Afterwards the node had {}.", list(left.iter().map(|it| it.code))))
    } else if is_seen_well && (is_out_anyway || at.is_by_hand()) {
        Proof::Cured
    } else if elapsed < deadline {
        Proof::Pending
    } else if is_seen_well && !is_test_in_doubt {
        Proof::Cured
    } else {
        Proof::Lacking
    }
}

/// Whether the last attempt's fault is still there, but a person has silenced it since the attempt.
/// An older silence does not count: it is for another cause with the same code.
pub fn is_only_silenced(log: &RepairLog, assessment: &Assessment, snapshot: &Snapshot) -> bool {
    let Some(attempt) = log.attempts.last() else { return false };
    let is_treated = |device| attempt.devices.is_empty() || attempt.devices.contains(&device);
    assessment.findings.iter().any(|finding| {
        finding.code == attempt.code
            && finding.device.is_none_or(is_treated)
            && silence_of(finding, snapshot).is_some_and(|it| it.signature.at >= attempt.at)
    })
}

pub fn is_test_in_doubt(decision: &Decision) -> bool {
    decision.assessment.findings.iter().any(|finding| finding.code == INCONCLUSIVE)
}

/// Whether the node returns, or would but for a test that waits for the jobs on its other devices.
/// Those may run for days, and other nodes need the slot.
pub fn is_over(decision: &Decision, snapshot: &Snapshot) -> bool {
    let has_jobs = || {
        let mut users = snapshot.accelerators().flat_map(|device| device.users());
        users.any(|user| !matches!(user, User::Process { .. }))
    };
    let test = &snapshot.self_test;
    let awaits_test =
        decision.assessment.verdict.is_fit() && test.due.is_some() && !test.is_running;
    decision.demand == Demand::PutBack || awaits_test && has_jobs()
}

/// Many resets leave no trace in the log or the readings. So our own reset ends the latches that ask
/// for one, once the device has answered again. Call this before `snapshot` is assessed.
pub fn end_latches(log: &RepairLog, history: &mut FaultHistory, snapshot: &Snapshot, now: Moment) {
    let reset = log.last_reset.as_ref().filter(|it| it.start.boot_id == snapshot.system.boot_id);
    let Some(reset) = reset.filter(|_| snapshot.maintenance.is_none()) else { return };
    let began = Moment { wall: reset.start.wall, since_boot: reset.start.since_boot };
    for device in snapshot.own_accelerators_of(reset.vendor) {
        let was_reset = reset.devices.is_empty() || reset.devices.contains(&device.address());
        if was_reset && device.state.has_answered() && !device.readings.may_hide_a_fault() {
            history.note_own_reset(device, began, snapshot.is_single_look, now.wall);
        }
    }
}
