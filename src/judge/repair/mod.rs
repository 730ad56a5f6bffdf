//! A repair's next step, from what is stored and what is observed.
//!
//! [`Planner::next`] gives one [`Order`] at a time. Whoever carries it out hands the [`Outcome`]
//! back, so the agent, `accelwatch repair` and the simulation all follow the same plan.
//!
//! | File | Decides |
//! |---|---|
//! | `log` | What is stored, and how many attempts are left today |
//! | `ladder` | Which step is the mildest that can cure the node |
//! | `waiting`, `room` | When that step may begin, and who is in its way |
//! | `planner` | In which order a step is stored, taken and recovered |
//! | `reboot` | When a reboot has happened, must be forced, or has failed |
//! | `proof` | Whether a step has cured the node |
//! | `words` | What people are told |

mod ladder;
mod log;
mod planner;
mod proof;
mod reboot;
mod room;
mod waiting;
mod words;

pub use self::{
    ladder::{Choice, Next, choose},
    log::{FORMAT, RepairLog},
    planner::Planner,
    proof::end_latches,
    room::all_in_the_way,
    words::describe,
};
use crate::{
    config::Config,
    model::{
        Assessment, Finding, Maintenance, Moment, SchedulerReports, Snapshot,
        repair::RepairAnswers, repair_step::StepPlan,
    },
};

/// All that is observed.
pub struct Circumstances<'a> {
    pub snapshot: &'a Snapshot,
    pub assessment: &'a Assessment,
    pub config: &'a Config,
    pub schedulers: &'a SchedulerReports,
    pub answers: &'a RepairAnswers,
    pub now: Moment,
}

#[derive(Debug)]
pub enum Order {
    /// Read the log again.
    Read,
    /// Store this, unless another process has stored a log since ours was read.
    Store(Box<RepairLog>),
    /// Find out afresh who uses the devices.
    Look,
    /// Wait until our children have let go, work the step out, and then `Look`.
    Prepare(Box<Choice>),
    CarryOut(StepPlan),
    /// Put back what a step that was interrupted had turned off.
    Restore(StepPlan),
    ForceReboot,
}

pub enum Outcome {
    /// Also the answer to an order that another process got ahead of.
    Read(Stored),
    Stored(Result<(), String>),
    Looked(Box<Snapshot>),
    Prepared(Result<StepPlan, String>, Box<Snapshot>),
    CarriedOut(Result<(), String>),
    Restored(Result<(), String>),
    Forced(Result<(), String>),
}

pub struct Stored {
    /// The error says why it cannot be read.
    pub log: Result<Box<RepairLog>, String>,
    /// The process that began the log's step is still at it.
    pub is_another_acting: bool,
}

impl Circumstances<'_> {
    /// The findings that keep the node out.
    fn causes(&self) -> impl Iterator<Item = &Finding> {
        self.assessment.causes()
    }

    /// For `accelwatch repair`, which needs no slot and waits for nothing.
    fn is_by_hand(&self) -> bool {
        self.snapshot.is_single_look
    }

    /// Why the node is someone else's for now.
    fn why_hands_off(&self) -> Option<&'static str> {
        match self.snapshot.maintenance {
            Some(Maintenance::Paused(_)) => Some("it is paused"),
            Some(Maintenance::PlannedChange(_)) => Some("an operator is at work on it"),
            _ if self.snapshot.is_held() => Some("a person holds it"),
            _ if self.snapshot.history.controls.doubt.is_some() => Some("a person may hold it"),
            _ => None,
        }
    }

    /// Whether the findings say how the node is now. They do not while we stand aside or look again.
    fn is_in_view(&self) -> bool {
        self.snapshot.is_settled() && self.snapshot.maintenance.is_none()
    }
}
