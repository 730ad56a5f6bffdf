//! When a chosen step may begin: the node is out, its room is empty, it has a slot, and the
//! operator's pods are off.
//!
//! A node that only waits for jobs takes no slot, since it would keep empty nodes from their repair.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Choice, Circumstances, room,
    words::{list, name},
};
use crate::model::{
    KubeletState, NodeState, Refusal, Scheduler, Snapshot,
    repair::{RepairAnswer, RepairNeeds, RepairPhase, RepairSlot, Room},
};

/// A job that was placed just before the node went out, and a breakdown's last messages, need time to show.
const SETTLE: Duration = Duration::from_secs(1);
/// How long evictions may keep a slot, and how long other nodes then get their turn.
const EVICTION_TURN: Duration = Duration::from_mins(10);
const OPERATOR_DEADLINE: Duration = Duration::from_mins(5);
/// After this long, a process that was killed and has not ended counts as stuck.
const STUCK_AFTER: Duration = Duration::from_mins(2);
/// After this long a person is told. The step is still taken when it can be.
const PATIENCE: Duration = Duration::from_hours(24);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// While a scheduler knows of jobs anyway, a look can only add a stuck process.
const LOOK_BESIDE_JOBS_EVERY: Duration = Duration::from_secs(15);
/// Looks take at most one part in this many of the time.
const LOOK_PACING: u32 = 10;

/// Its times are since boot.
pub struct Wait {
    pub choice: Box<Choice>,
    /// What people had told the agent when the step was chosen.
    commands: Commands,
    since: Duration,
    asks: Ask,
    out_since: Option<Duration>,
    slot_since: Option<Duration>,
    operator_asked_at: Duration,
    may_evict_from: Duration,
    stuck: Option<(u32, Duration)>,
    look: Option<Look>,
    are_jobs_known: bool,
}

/// What people have told the agent. It differs after each `clear` and each silence.
#[derive(PartialEq)]
struct Commands {
    last_clear: Option<Timestamp>,
    control_file_revision: u64,
}

impl Commands {
    fn so_far(at: &Circumstances) -> Self {
        let history = &at.snapshot.history;
        Self { last_clear: history.last_clear, control_file_revision: history.controls.revision }
    }
}

/// What the schedulers are asked for. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Ask {
    Nothing,
    Room,
    Slot,
    OperatorPodsOff,
}

struct Look {
    node: Box<Snapshot>,
    ended_at: Duration,
    took: Duration,
}

pub enum Readiness {
    Ready,
    /// With a sentence for people. There is no phase until the node is out.
    NotYet(Option<RepairPhase>, String),
    /// With the reason.
    Never(String),
}

impl Wait {
    pub fn new(choice: Box<Choice>, at: &Circumstances) -> Self {
        let now = at.now.since_boot;
        Self {
            choice,
            commands: Commands::so_far(at),
            since: now,
            asks: Ask::Nothing,
            out_since: None,
            slot_since: None,
            operator_asked_at: now,
            may_evict_from: now,
            stuck: None,
            look: None,
            are_jobs_known: false,
        }
    }

    /// The same step was chosen again, so the wait goes on.
    pub fn renew(&mut self, choice: Box<Choice>, at: &Circumstances) {
        (self.choice, self.commands) = (choice, Commands::so_far(at));
    }

    /// Whether a person has cleared or silenced anything since the step was chosen. The findings are
    /// hidden while a step is prepared, so only a new choice can tell whether it is still due.
    pub fn is_called_off(&self, at: &Circumstances) -> bool {
        self.commands != Commands::so_far(at)
    }

    pub fn needs(&self) -> RepairNeeds {
        let needs = &self.choice.needs;
        RepairNeeds {
            slot: self.asks >= Ask::Slot,
            room: (self.asks >= Ask::Room).then(|| needs.room.clone()),
            operator_pods_off: needs
                .operator_pods_off
                .filter(|_| self.asks == Ask::OperatorPodsOff),
            slurm_reboot: None,
        }
    }

    pub fn take_look(&mut self, node: Box<Snapshot>, began: Duration, now: Duration) {
        let since = |pid| self.stuck.filter(|(known, _)| *known == pid).unwrap_or((pid, now));
        self.stuck = room::first_stuck(&self.choice.needs.room, &node).map(since);
        self.look = Some(Look { node, ended_at: now, took: now.saturating_sub(began) });
    }

    /// `None` while the node is not out.
    pub fn next_look(&self) -> Option<Duration> {
        let every = if self.are_jobs_known { LOOK_BESIDE_JOBS_EVERY } else { LOOK_EVERY };
        let after = |look: &Look| look.ended_at + every.max(look.took * LOOK_PACING);
        self.out_since.map(|since| self.look.as_ref().map_or(since, after))
    }

    pub fn check(&mut self, at: &Circumstances) -> Readiness {
        let readiness = loop {
            let asked = self.asks;
            let readiness = self.check_once(at);
            if self.asks == asked {
                break readiness;
            }
        };
        match readiness {
            Readiness::NotYet(_, why) if at.now.since_boot >= self.since + PATIENCE => {
                let why = format!("The repair has waited for over a day. {why}");
                Readiness::NotYet(Some(RepairPhase::NeedsPerson), why)
            }
            readiness => readiness,
        }
    }

    fn check_once(&mut self, at: &Circumstances) -> Readiness {
        let (now, room) = (at.now.since_boot, self.choice.needs.room.clone());
        let subject = format!("The {} for {}", name(self.choice.step), self.choice.finding.code);
        let not_yet =
            |phase, what: &str| Readiness::NotYet(phase, format!("{subject} waits {what}"));
        let for_jobs = |who: &[String]| {
            not_yet(Some(RepairPhase::WaitingForJobs), &format!("for {}.", list(who)))
        };
        if let Some(why) = why_not_out(&room, at) {
            // Where only some devices are out, asking for a wider room takes the whole node out.
            let is_partly_out =
                at.schedulers.values().any(|it| matches!(it, NodeState::DevicesOut(_)));
            self.asks = if is_partly_out { Ask::Room } else { Ask::Nothing };
            (self.out_since, self.slot_since, self.look) = (None, None, None);
            return not_yet(None, &format!("until accelwatch has taken the node out. {why}"));
        }
        let out_since = *self.out_since.get_or_insert(now);
        if self.asks == Ask::Nothing {
            self.asks = Ask::Room;
        }
        let answers = match self.answers(at) {
            Ok(answers) => answers,
            Err(scheduler) if self.asks == Ask::Slot => {
                return not_yet(
                    Some(RepairPhase::WaitingForSlot),
                    &format!("for {scheduler}'s answer."),
                );
            }
            Err(scheduler) => return for_jobs(&[format!("{scheduler}'s answer")]),
        };
        let mut jobs = Vec::new();
        for (scheduler, answer) in &answers {
            let why = answer.refusal.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            let unknown = || vec![format!("{scheduler} to say what runs here{why}")];
            jobs.extend(answer.in_the_way.clone().unwrap_or_else(unknown));
        }
        self.are_jobs_known = !jobs.is_empty();
        let Some(look) =
            self.look.as_ref().filter(|_| at.is_by_hand() || now >= out_since + SETTLE)
        else {
            return for_jobs(&["a look at who uses the node".into()]);
        };
        if let Some((pid, _)) = self.stuck.filter(|(_, since)| now >= *since + STUCK_AFTER) {
            return Readiness::Never(format!("process {pid} is stuck in the driver"));
        }
        // These are the operator's to stop. They are in the way only if that does not end them.
        let spared: Vec<_> = answers.iter().flat_map(|(_, it)| &it.pods_that_stay).collect();
        let lasting =
            if room == Room::Node { Vec::new() } else { room::in_the_way(&room, &look.node, &[]) };
        if jobs.is_empty() {
            jobs = room::in_the_way(&room, &look.node, &spared);
        }
        if at.is_by_hand() {
            let who = if jobs.is_empty() { lasting } else { jobs };
            return if who.is_empty() { Readiness::Ready } else { for_jobs(&who) };
        }

        let no_slot = answers.iter().find_map(|(_, answer)| match &answer.slot {
            RepairSlot::Held => None,
            RepairSlot::NotAsked => Some("It has been asked for."),
            RepairSlot::Waiting(why) | RepairSlot::FleetStopped(why) => Some(why.as_str()),
        });
        let has_slot = self.asks >= Ask::Slot && no_slot.is_none();
        self.slot_since = has_slot.then(|| self.slot_since.unwrap_or(now));
        if !jobs.is_empty() {
            if self.slot_since.is_some_and(|since| now >= since + EVICTION_TURN) {
                self.may_evict_from = now + EVICTION_TURN;
            }
            let has_pods = answers.iter().any(|(scheduler, answer)| {
                *scheduler == Scheduler::Kubernetes
                    && answer.in_the_way.iter().any(|it| !it.is_empty())
            });
            let evicts =
                at.config.repair.evict && (has_pods || has_slot) && now >= self.may_evict_from;
            self.asks = if evicts { Ask::Slot } else { Ask::Room };
            if !evicts || has_slot {
                return for_jobs(&jobs);
            }
        }
        if !has_slot {
            self.asks = Ask::Slot;
            let why = no_slot.unwrap_or_default();
            return not_yet(
                Some(RepairPhase::WaitingForSlot),
                &format!("for a repair slot. {why}"),
            );
        }
        if self.asks == Ask::Slot {
            (self.asks, self.operator_asked_at) = (Ask::OperatorPodsOff, now);
        }
        let is_operator_late = self.choice.needs.operator_pods_off.is_some()
            && answers
                .iter()
                .any(|(it, answer)| *it == Scheduler::Kubernetes && !answer.are_operator_pods_off);
        let who = if is_operator_late { vec!["the operator's pods".into()] } else { lasting };
        if who.is_empty() {
            Readiness::Ready
        } else if now >= self.operator_asked_at + OPERATOR_DEADLINE {
            Readiness::Never(format!("{} did not let go of the devices", list(&who)))
        } else {
            for_jobs(&who)
        }
    }

    /// The error is a scheduler that has yet to answer what we ask now.
    fn answers<'a>(
        &self,
        at: &Circumstances<'a>,
    ) -> Result<Vec<(Scheduler, &'a RepairAnswer)>, Scheduler> {
        let needs = self.needs();
        let answer_of = |scheduler: &Scheduler| {
            let answer = at.answers.get(scheduler).filter(|answer| answer.to == needs);
            answer.map(|answer| (*scheduler, answer)).ok_or(*scheduler)
        };
        at.schedulers.keys().map(answer_of).collect()
    }
}

/// `None` if our own mark keeps new jobs from the room, or the node has no scheduler at all. A person
/// at the node may also repair one that someone else has taken out.
fn why_not_out(room: &Room, at: &Circumstances) -> Option<String> {
    let is_out = |state: &NodeState| match (state, room) {
        (NodeState::Out | NodeState::Refused(Refusal::PutBack(_)), _) => true,
        (NodeState::Refused(Refusal::OutByAnother(_)), _) => at.is_by_hand(),
        (NodeState::DevicesOut(out), Room::Devices(devices)) => {
            devices.iter().all(|device| out.contains(&device.to_string()))
        }
        _ => false,
    };
    if let Some((scheduler, state)) = at.schedulers.iter().find(|(_, state)| !is_out(state)) {
        return Some(state.describe(*scheduler));
    }
    let shows_a_scheduler =
        at.snapshot.kubelet != KubeletState::NoSocket || !at.snapshot.slurm_jobs.is_unsupported();
    (at.schedulers.is_empty() && shows_a_scheduler && !at.is_by_hand()).then(|| {
        "It may run a kubelet or Slurm, but neither kubernetes.node_name nor slurm.node_name is set.".into()
    })
}
