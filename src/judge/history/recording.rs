//! How a driver's message becomes a count, a warning or a latch.

use jiff::Timestamp;

use super::{FaultHistory, counts::BETWEEN_ENTRIES};
use crate::{
    model::{
        Card, DriverEvent, Moment,
        fault_policy::{Category, DriverMessage, Effect},
        history::{Action, Fault, FaultStatus, FaultSubject},
        kernel_log::{Change, LogEvent, Position},
    },
    vendors::faults::{describe, policy, read_event},
};

pub(super) const MAX_FAULTS: usize = 256;

/// How we heard of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// It was in the kernel log before any agent read that in this boot.
    OldLog,
    /// It was logged while the agent was down.
    LogWhileDown,
    Log,
    /// The vendor's library announced it.
    Library,
}

pub struct Occurrence<'a> {
    pub source: Source,
    /// When it happened.
    pub at: Timestamp,
    pub now: Moment,
    /// Most messages are only counted, so this text is made only when it is kept.
    pub evidence: &'a dyn Fn() -> String,
}

impl FaultHistory {
    pub fn apply_log_event(&mut self, event: LogEvent, now: Moment) -> Change {
        if self.is_cleared_record(&event) {
            return Change::None;
        }
        // The lines of a driver's start have a cursor of their own.
        if let LogEvent::Message { position, .. }
        | LogEvent::Platform { position, .. }
        | LogEvent::Adapter { position, .. }
        | LogEvent::Check { position, .. } = event
        {
            if self.has_read(position) {
                return Change::None;
            }
            self.run.may_repeat_read_records = false;
            self.move_cursor_past(position);
        }
        match event {
            LogEvent::Opened { boot_id } => {
                self.note_boot(boot_id, now.wall);
                self.begin_log_checks(self.settings.warn_for, now.wall);
                self.run.may_repeat_read_records = true;
                self.run.is_backlog_from_downtime = std::mem::replace(&mut self.log_was_read, true);
                if !self.run.is_backlog_from_downtime {
                    self.mark_unsaved(Change::SaveNow);
                }
            }
            LogEvent::CaughtUp => self.run.may_repeat_read_records = false,
            LogEvent::Trouble(error) if error != self.run.log_error => {
                self.run.log_error = error;
                return Change::JudgeNow;
            }
            LogEvent::Trouble(_) => {}
            LogEvent::Lost(records) => {
                self.run.lost_records = self.run.lost_records.saturating_add(records);
                self.run.last_loss = Some(now.since_boot);
                return Change::SaveLater;
            }
            LogEvent::Start { line, position, is_old, evidence } => {
                let change = self.start_log.take(line, position, is_old, evidence);
                return self.mark_unsaved(change);
            }
            LogEvent::Platform { message, age, evidence, .. } => {
                return self.record_platform_message(message, age, evidence, now);
            }
            LogEvent::Adapter { message, age, evidence, .. } => {
                return self.record_adapter_message(message, age, evidence, now);
            }
            LogEvent::Check { name, is_end, age, evidence, .. } => {
                let cause = "The kernel logged a recovery";
                return match is_end {
                    true => self.end_log_matches(now.wall, cause, |check, _| check.name == name),
                    false => self.record_log_match(name, age, evidence, now),
                };
            }
            LogEvent::Message { message, age, evidence, .. } => {
                let source = match age {
                    None => Source::Log,
                    Some(_) if self.run.is_backlog_from_downtime => Source::LogWhileDown,
                    Some(_) => Source::OldLog,
                };
                let at = age.and_then(|age| now.wall.checked_sub(age).ok()).unwrap_or(now.wall);
                return self.record(message, &Occurrence { source, at, now, evidence });
            }
        }
        Change::None
    }

    pub fn apply_library_event(&mut self, event: &DriverEvent, now: Moment) {
        let Some(message) = read_event(event) else { return };
        let evidence = || format!("an event from the {} management library", event.vendor);
        self.record(
            message,
            &Occurrence { source: Source::Library, at: now.wall, now, evidence: &evidence },
        );
    }

    fn has_read(&self, position: Position) -> bool {
        self.run.may_repeat_read_records
            && self.cursor.is_some_and(|cursor| cursor.covers(position))
    }

    pub(super) fn move_cursor_past(&mut self, position: Position) {
        self.cursor = Some(self.cursor.unwrap_or_default().reaching(position));
    }

    pub(super) fn record(&mut self, message: DriverMessage, occurrence: &Occurrence) -> Change {
        let DriverMessage { mut subject, effect } = message;
        self.match_minor_with_address(&mut subject);
        let change = match effect {
            Effect::Fault(action) => self.record_fault(subject, action, false, occurrence),
            Effect::Detail(action) => self.record_fault(subject, action, true, occurrence),
            Effect::Reset => self.note_reset(&subject, occurrence.at),
            Effect::Load => self.note_driver_load(&subject, occurrence),
        };
        self.mark_unsaved(change.max(Change::SaveLater))
    }

    /// Of one device's messages, some give the driver's number, some the address and some both. This
    /// gives the address to `subject`, and to the earlier faults that lack it.
    pub(super) fn match_minor_with_address(&mut self, subject: &mut FaultSubject) {
        let Some(minor) = subject.minor else { return };
        let name = (subject.vendor, Some(minor));
        let subjects = self.faults.iter_mut().map(|fault| &mut fault.subject);
        let earlier: Vec<_> = subjects.filter(|it| (it.vendor, it.minor) == name).collect();
        let known = self.devices.iter().find(|(_, known)| (known.vendor, known.minor) == name);
        subject.device = (subject.device.or(known.map(|(address, _)| *address)))
            .or_else(|| earlier.iter().find_map(|it| it.device));
        earlier.into_iter().for_each(|it| it.device = it.device.or(subject.device));
    }

    /// A detail says more about a fault that another record has counted already.
    fn record_fault(
        &mut self,
        subject: FaultSubject,
        usual: Action,
        is_detail: bool,
        occurrence: &Occurrence,
    ) -> Change {
        let counter = self.counts.counter(&subject, occurrence.at);
        let is_separate_occurrence = !is_detail && counter.count(occurrence.source, occurrence.at);
        let action = match self.settings.override_for(&subject) {
            None => usual,
            Some(rule) if counter.reaches(rule, is_separate_occurrence, occurrence.at) => {
                rule.action
            }
            // Until it has occurred often enough, a code that is usually fatal only warns.
            Some(rule) => usual.min(Action::Warn).min(rule.action),
        };
        if action == Action::RestartJob
            && is_separate_occurrence
            && counter.is_due_for_an_entry(occurrence.at)
        {
            // The counter's time is not stored, so a single look or a new agent must go by the list.
            let text = format!("{}.", describe(&subject));
            let is_listed = self.minor_entries.iter().any(|entry| {
                entry.text == text
                    && occurrence.at.duration_since(entry.at).unsigned_abs() < BETWEEN_ENTRIES
            });
            if !is_listed {
                self.add_minor_entry(occurrence.at, text);
            }
        }
        if is_separate_occurrence && policy(&subject).category == Category::Contained {
            self.note_containment(&subject, occurrence.now);
        }
        // The library's event has nothing to add to a log record of the same fault.
        let is_echo = occurrence.source == Source::Library && !is_separate_occurrence && !is_detail;
        if action < Action::Warn || is_echo {
            return Change::SaveLater;
        }
        self.keep_fault(subject, action, is_separate_occurrence, occurrence)
    }

    fn keep_fault(
        &mut self,
        subject: FaultSubject,
        action: Action,
        is_separate_occurrence: bool,
        occurrence: &Occurrence,
    ) -> Change {
        let status = match occurrence.source {
            Source::OldLog if policy(&subject).category != Category::Wear => {
                FaultStatus::Old { is_confirmed: false }
            }
            _ => FaultStatus::Latched,
        };
        if let Some(device) = subject.device.filter(|_| action.is_fatal()) {
            // Signs from before this fault prove nothing about it when they go.
            self.reset_indicators.remove(&device);
        }
        let recorded = self.record_time_and_number(action.is_fatal(), occurrence.now);
        let (mut times, mut has_had_its_strike) = (1, false);
        let is_same = |it: &Fault| it.subject.is_same(&subject) && self.is_card_in_place(it);
        if let Some(index) = self.faults.iter().position(is_same) {
            let kept = &mut self.faults[index];
            kept.times += u64::from(is_separate_occurrence);
            kept.noticed_at = occurrence.now.wall;
            if is_separate_occurrence && (action.is_fatal() || !kept.action.is_fatal()) {
                kept.recorded = recorded;
            }
            if action <= kept.action && [status, FaultStatus::Latched].contains(&kept.status) {
                return if action.is_fatal() { Change::SaveNow } else { Change::SaveLater };
            }
            // It has become worse, or is now latched, so a new entry takes its place.
            times = kept.times;
            has_had_its_strike = kept.takes_node_out();
            self.faults.remove(index);
        }
        let mut fault = Fault {
            recorded,
            subject,
            action,
            status,
            has_too_many_strikes: false,
            is_silenced: false,
            at: occurrence.at,
            noticed_at: occurrence.now.wall,
            times,
            evidence: (occurrence.evidence)(),
            card: Card::default(),
            caused_by: None,
            holders: Vec::new(),
            slurm_jobs: Vec::new(),
        };
        if !self.make_room_for(&fault) {
            return Change::SaveLater;
        }
        let add_event =
            if action.is_fatal() { Self::add_major_entry } else { Self::add_minor_entry };
        add_event(self, occurrence.at, format!("{}.", describe(&fault.subject)));
        let new_faults = &mut self.run.new_faults;
        if !new_faults.contains(&fault.subject) && new_faults.len() < 2 * MAX_FAULTS {
            new_faults.push(fault.subject.clone());
        }
        if !has_had_its_strike {
            self.strike_for_fault(&mut fault);
        }
        self.faults.push(fault);
        if action.is_fatal() { Change::JudgeNow } else { Change::SaveNow }
    }

    /// In a flood, the mildest fault makes room for a worse one.
    fn make_room_for(&mut self, new: &Fault) -> bool {
        if self.faults.len() < MAX_FAULTS {
            return true;
        }
        let gravity = |fault: &Fault| (fault.takes_node_out(), fault.action);
        let mildest = (0..self.faults.len()).min_by_key(|index| gravity(&self.faults[*index]));
        let milder = mildest.filter(|index| gravity(&self.faults[*index]) < gravity(new));
        milder.map(|index| self.faults.remove(index)).is_some()
    }
}
