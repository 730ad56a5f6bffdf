//! How far an operator's signs of a change are believed.

use std::time::Duration;

use super::timers::Timers;
use crate::model::{Moment, PlannedStep};

const KEY_PREFIX: &str = "planned change/";

/// Each sign has a timer of its own. So a step that waits for jobs for hours does not use up the
/// time of the step that unloads the driver.
pub fn timer_keys(steps: &[PlannedStep]) -> impl Iterator<Item = String> {
    steps.iter().flat_map(|step| step.failure.iter().chain([&step.signal])).map(|it| key(it))
}

pub fn is_timer_key(key: &str) -> bool {
    key.starts_with(KEY_PREFIX)
}

fn key(signal: &str) -> String {
    format!("{KEY_PREFIX}{signal}")
}

/// The first step that has neither failed nor lasted for `limit`.
pub fn under_way<'a>(
    steps: impl IntoIterator<Item = &'a PlannedStep>,
    timers: &Timers,
    limit: Duration,
    now: Moment,
) -> Option<&'a PlannedStep> {
    let age = |signal: &str| timers.age(&key(signal), now);
    steps.into_iter().find(|PlannedStep { signal, failure, .. }| {
        age(signal) < limit && failure.as_ref().is_none_or(|failure| age(failure) > age(signal))
    })
}
