//! Counting events, once each even where the log and a library both report them.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{age, recording::Source, requests::Scope};
use crate::{
    config::faults::Override,
    judge::keep_latest,
    model::{
        fault_policy::Category,
        history::{Count, FaultSubject},
    },
    vendors,
};

const MAX_COUNTERS: usize = 256;
/// The log and a library may both report one fault. Within this time, the second report is an echo.
const ECHO_WITHIN: Duration = Duration::from_secs(10);
/// One crash logs many records: those this close together are one occurrence to an override.
const BURST: Duration = Duration::from_secs(1);
/// A job's fault is listed among the recent events no more often than this.
pub(super) const BETWEEN_ENTRIES: Duration = Duration::from_mins(10);

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counts(Vec<Counter>);

#[derive(Debug, Serialize, Deserialize)]
pub struct Counter {
    count: Count,
    /// The latest occurrences, where an override asks for several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    occurrences: Vec<Timestamp>,
    /// How many reports still await their echo: above zero if the log was first, below if the library was.
    #[serde(skip)]
    unpaired: i64,
    #[serde(skip)]
    last_event_at: Option<Timestamp>,
}

impl Counts {
    pub fn list(&self) -> Vec<Count> {
        let counts = self.0.iter().map(|counter| &counter.count);
        counts.filter(|count| count.total > 0).cloned().collect()
    }

    /// Past the limit, the quietest counter that no verdict rests on makes room.
    pub fn counter(&mut self, subject: &FaultSubject, at: Timestamp) -> &mut Counter {
        if let Some(index) =
            self.0.iter().position(|counter| counter.count.subject.is_same(subject))
        {
            return &mut self.0[index];
        }
        if self.0.len() >= MAX_COUNTERS {
            self.0.sort_by_key(|counter| counter.count.last_at);
            let least_needed = self.0.iter().position(|counter| !counter.matters_to_verdict());
            self.0.remove(least_needed.unwrap_or(0));
        }
        let count = Count { subject: subject.clone(), total: 0, last_at: at };
        self.0.push_mut(Counter {
            count,
            occurrences: Vec::new(),
            unpaired: 0,
            last_event_at: None,
        })
    }

    pub fn forget_occurrences(&mut self, scope: Scope) {
        let counters = self.0.iter_mut().filter(|it| scope.includes(it.count.subject.device));
        counters.for_each(|counter| counter.occurrences.clear());
    }
}

impl Counter {
    fn matters_to_verdict(&self) -> bool {
        !self.occurrences.is_empty()
            || vendors::faults::policy(&self.count.subject).category == Category::Contained
    }

    /// Counts one report. Returns false if it is the echo of one that was counted already.
    pub fn count(&mut self, source: Source, at: Timestamp) -> bool {
        if age(self.count.last_at, at) > ECHO_WITHIN {
            self.unpaired = 0;
        }
        let side = match source {
            Source::Log => 1,
            Source::Library => -1,
            // No library of ours was listening then.
            Source::OldLog | Source::LogWhileDown => 0,
        };
        let is_echo = self.unpaired * side < 0;
        self.unpaired += side;
        if !is_echo {
            self.count.total += 1;
            self.count.last_at = at;
        }
        !is_echo
    }

    /// Whether the code has now occurred as often as `rule` asks.
    pub fn reaches(&mut self, rule: &Override, is_new: bool, at: Timestamp) -> bool {
        self.occurrences.retain(|then| age(*then, at) <= rule.within);
        if is_new && self.occurrences.last().is_none_or(|last| age(*last, at) >= BURST) {
            self.occurrences.push(at);
            keep_latest(&mut self.occurrences, rule.times);
        }
        rule.times == 1 || self.occurrences.len() >= rule.times
    }

    /// True at most once in ten minutes, so that a storm does not fill the list of recent events.
    pub fn is_due_for_an_entry(&mut self, at: Timestamp) -> bool {
        let is_due = self.last_event_at.is_none_or(|then| age(then, at) >= BETWEEN_ENTRIES);
        if is_due {
            self.last_event_at = Some(at);
        }
        is_due
    }
}
