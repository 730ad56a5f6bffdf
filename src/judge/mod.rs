//! From a Snapshot to an Assessment, and to what the schedulers should do. Nothing here does I/O or
//! reads a clock, so the simulation can drive all of it.
//!
//! [`assess`] judges one Snapshot by itself. A [`Judge`] adds what is remembered from earlier ones.

mod control;
pub mod history;
mod one_cause;
mod operator_fixes;
mod paces;
mod planned_change;
mod proofs;
mod rates;
pub mod records;
mod release;
pub mod repair;
pub mod rules;
pub mod self_test;
#[cfg(test)]
pub mod simulation;
pub mod timers;
mod verdict;

use std::{sync::Arc, time::Duration};

use self::{history::FaultHistory, paces::PaceMeters, rates::Meters, timers::Timers};
pub use self::{
    release::{Decision, ReleaseTimer},
    verdict::{CANNOT_BE_SILENCED, assess, conclude},
};
use crate::{
    config::Config,
    model::{
        Assessment, Delay, Demand, Directives, Finding, History, Maintenance, Moment, Snapshot,
        history::FaultId,
    },
};

pub struct Judge {
    config: Arc<Config>,
    pub history: FaultHistory,
    pub timers: Timers,
    meters: Meters,
    pace_meters: PaceMeters,
    release: ReleaseTimer,
    /// An uncordon that waits for a settled Snapshot, with the newest fault that the Node showed.
    uncordon: Option<(String, Option<FaultId>)>,
    /// Whether, at the last settled Snapshot, only remembered faults stood against the node.
    are_causes_only_remembered: Option<bool>,
    has_read_node: bool,
    /// The boot id of the last Snapshot.
    boot_id: Option<String>,
    /// When a delay or a planned change runs out, as time since boot.
    deadlines: Vec<Duration>,
}

impl Judge {
    /// `random` becomes the id of a history that has none yet.
    pub fn new(
        config: Arc<Config>,
        mut history: FaultHistory,
        timers: Timers,
        random: u32,
    ) -> Self {
        history.begin_run(random);
        history.configure(&config.faults);
        history.configure_log_checks(&config);
        Self {
            config,
            history,
            timers,
            meters: Meters::default(),
            pace_meters: PaceMeters::default(),
            release: ReleaseTimer::default(),
            uncordon: None,
            are_causes_only_remembered: None,
            has_read_node: false,
            boot_id: None,
            deadlines: Vec::new(),
        }
    }

    pub fn configure(&mut self, config: Arc<Config>) {
        if !Arc::ptr_eq(&self.config, &config) {
            self.history.configure(&config.faults);
            self.history.configure_log_checks(&config);
            self.config = config;
        }
    }

    /// Why we stand aside, if we do. `pause` describes a pause that was asked for on the node itself.
    pub fn maintenance(
        &self,
        directives: &Directives,
        pause: Option<String>,
        now: Moment,
    ) -> Option<Maintenance> {
        let by_label =
            || directives.paused.then(|| "the Node has the label accelwatch.io/paused=true".into());
        pause.or_else(by_label).map(Maintenance::Paused).or_else(|| {
            let (steps, limit) = (&directives.planned_steps, self.config.planned_change_limit);
            let step = planned_change::under_way(steps, &self.timers, limit, now)?;
            Some(Maintenance::PlannedChange(step.signal.clone()))
        })
    }

    /// Whether no step of a planned change does more than wait for jobs.
    pub fn only_waits_for_jobs(&self, directives: &Directives, now: Moment) -> bool {
        let others = directives.planned_steps.iter().filter(|step| !step.waits_for_jobs);
        planned_change::under_way(others, &self.timers, self.config.planned_change_limit, now)
            .is_none()
    }

    /// Learns from `snapshot`, and adds to it all that is remembered.
    pub fn complete(&mut self, snapshot: &mut Snapshot, directives: &Directives, now: Moment) {
        // The boot id is passed on only when it changes. The log's reader may already have given
        // the history a newer one, and the old one would then look like a second reboot.
        if self.boot_id != snapshot.system.boot_id {
            self.boot_id.clone_from(&snapshot.system.boot_id);
            self.history.note_boot(self.boot_id.clone(), now.wall);
        }
        self.timers.note_boot(self.boot_id.as_ref());
        self.apply_requests(directives, now);
        self.history.observe(snapshot, self.config.interval, now);
        snapshot.require = directives.require.clone();
        snapshot.cluster = directives.cluster.clone();
        snapshot.finding_ages = self.timers.ages(now);
        snapshot.history.rates = self.meters.update(snapshot, &self.config, now);
        snapshot.history.paces = self.pace_meters.update(snapshot, &self.config, now);
        self.copy_history_into(snapshot, now);
    }

    /// Completes and assesses `snapshot`, and remembers the outcome.
    pub fn assess(
        &mut self,
        snapshot: &mut Snapshot,
        directives: &Directives,
        now: Moment,
    ) -> Assessment {
        self.complete(snapshot, directives, now);
        let mut assessment = self.assess_and_store_open_findings(snapshot, now);
        if snapshot.is_settled() {
            self.are_causes_only_remembered =
                Some(assessment.causes().all(|finding| finding.is_only_remembered));
            if self.history.check_unstored_fault(now) | self.act_on_uncordon(now) {
                self.copy_history_into(snapshot, now);
                assessment = self.assess_and_store_open_findings(snapshot, now);
            }
            let is_decided = !assessment.findings.iter().any(release::is_brief_doubt);
            if is_decided && self.history.note_verdict(&assessment, now.wall) {
                self.copy_history_into(snapshot, now);
            }
        }
        self.history.tie_silences_to(&assessment.findings);
        self.run_timers(snapshot, &assessment, directives, now);
        assessment
    }

    /// What to publish, and what to ask of the schedulers. `None` while the last decision stands.
    pub fn decide(
        &mut self,
        snapshot: &Snapshot,
        assessment: Assessment,
        now: Moment,
    ) -> Option<Decision> {
        let wait = snapshot.history.wait_before_release(self.config.recover_after);
        let is_urgent = self.history.has_new_fatal_fault();
        let decision =
            self.release.decide(snapshot, assessment, wait, is_urgent, now.since_boot)?;
        if decision.demand == Demand::PutBack {
            self.history.note_release();
        }
        Some(decision)
    }

    /// How long it is until time alone may change the decision.
    pub fn next_deadline(&self, now: Moment) -> Option<Duration> {
        let deadlines = self.deadlines.iter().copied().chain(self.release.deadlines());
        let to_come = deadlines.filter(|due| *due > now.since_boot).map(|due| due - now.since_boot);
        to_come.chain(self.history.time_left_of_silences(now.wall)).min()
    }

    fn assess_and_store_open_findings(
        &mut self,
        snapshot: &mut Snapshot,
        now: Moment,
    ) -> Assessment {
        let (assessment, open) = verdict::assess_with_open_findings(snapshot, &self.config);
        if !self.history.store_open_findings(&open, &assessment, snapshot, now) {
            return assessment;
        }
        // A new finding may have been one strike too many, which is a fault of its own.
        let faults_before = snapshot.history.faults.len();
        self.copy_history_into(snapshot, now);
        if snapshot.history.faults.len() == faults_before {
            assessment
        } else {
            assess(snapshot, &self.config)
        }
    }

    fn copy_history_into(&self, snapshot: &mut Snapshot, now: Moment) {
        let History { rates, paces, load_error, save_error, .. } =
            std::mem::take(&mut snapshot.history);
        snapshot.history =
            History { rates, paces, load_error, save_error, ..self.history.summary(now) };
    }

    fn apply_requests(&mut self, directives: &Directives, now: Moment) {
        if directives.is_from_node && !std::mem::replace(&mut self.has_read_node, true) {
            self.history.compare_with_node(directives, now);
        }
        self.history.note_hold_on_node(directives.shows_hold);
        self.history.apply_clear_annotation(directives, now.wall);
        let step =
            planned_change::under_way(&directives.planned_steps, &self.timers, Duration::MAX, now);
        match directives.released_by_hand.clone().filter(|it| self.history.is_new_uncordon(it)) {
            // An operator uncordons at the end of an upgrade, without knowing of the fault.
            Some(uncordon) if step.is_some() => self.history.dismiss_uncordon(uncordon),
            Some(uncordon) => drop(self.uncordon.get_or_insert((uncordon, directives.known_fault))),
            None => {}
        }
        self.act_on_uncordon(now);
    }

    /// An uncordon beside a fault that can still be seen ends nothing: the admin cannot have
    /// repaired the node. Returns whether faults may have ended.
    fn act_on_uncordon(&mut self, now: Moment) -> bool {
        let Some(is_credible) = self.are_causes_only_remembered else { return false };
        let Some((uncordon, known)) = self.uncordon.take() else { return false };
        match is_credible {
            true => self.history.apply_uncordon(uncordon, known, now.wall),
            false => self.history.dismiss_uncordon(uncordon),
        }
        is_credible
    }

    fn run_timers(
        &mut self,
        snapshot: &Snapshot,
        assessment: &Assessment,
        directives: &Directives,
        now: Moment,
    ) {
        let delay_of = |finding: &Finding| match finding.delay {
            Delay::None => None,
            Delay::DriverGrace => Some((finding.key(), self.config.driver_grace)),
            Delay::InfoFor(needed) | Delay::UnknownFor(needed) => Some((finding.key(), needed)),
        };
        let limit = self.config.planned_change_limit;
        let planned = planned_change::timer_keys(&directives.planned_steps).map(|key| (key, limit));
        let (keys, delays): (Vec<_>, Vec<_>) =
            assessment.findings.iter().filter_map(delay_of).chain(planned).unzip();
        self.timers.start(&keys, now);
        if snapshot.is_settled() {
            // Until the Node has been read, we cannot tell whether a planned change has ended.
            let is_unknown = |key: &str| !self.has_read_node && planned_change::is_timer_key(key);
            self.timers.stop_unless(|key| keys.contains(key) || is_unknown(key));
        }
        let end = |(key, delay): (&String, Duration)| {
            (now.since_boot + delay).saturating_sub(self.timers.age(key, now))
        };
        self.deadlines = keys.iter().zip(delays).map(end).collect();
    }
}

/// Drops the entries at the front, which are the oldest, until at most `most` are left.
fn keep_latest<T>(entries: &mut Vec<T>, most: usize) {
    entries.drain(..entries.len().saturating_sub(most));
}
