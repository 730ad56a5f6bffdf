//! Since when each finding with a delay has stood. The agent stores the timers, so that its own
//! restart does not begin the delay again.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{model::Moment, store};

pub const FORMAT: store::Format = store::Format::with_steps(&[]);

#[derive(Default, Serialize, Deserialize)]
pub struct Timers {
    boot_id: Option<String>,
    /// In seconds since boot, by `Finding::key`.
    first_seen: BTreeMap<String, f64>,
    #[serde(skip)]
    is_unsaved: bool,
}

impl Timers {
    pub fn note_boot(&mut self, boot_id: Option<&String>) {
        if self.boot_id.as_ref() != boot_id {
            *self = Self { boot_id: boot_id.cloned(), ..Self::default() };
        }
    }

    /// Zero for a timer that does not run.
    pub fn age(&self, key: &str, now: Moment) -> Duration {
        let seconds = self.first_seen.get(key).map(|first| now.since_boot.as_secs_f64() - first);
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or_default()
    }

    /// In seconds.
    pub fn ages(&self, now: Moment) -> BTreeMap<String, f64> {
        self.first_seen.keys().map(|key| (key.clone(), self.age(key, now).as_secs_f64())).collect()
    }

    /// Starts those that do not run yet.
    pub fn start(&mut self, keys: &[String], now: Moment) {
        for key in keys {
            if !self.first_seen.contains_key(key) {
                self.first_seen.insert(key.clone(), now.since_boot.as_secs_f64());
                self.is_unsaved = true;
            }
        }
    }

    pub fn stop_unless(&mut self, runs_on: impl Fn(&String) -> bool) {
        let before = self.first_seen.len();
        self.first_seen.retain(|key, _| runs_on(key));
        self.is_unsaved |= self.first_seen.len() != before;
    }

    /// Whether a timer was started or stopped. If so, the caller must save.
    pub fn take_unsaved(&mut self) -> bool {
        std::mem::take(&mut self.is_unsaved)
    }
}
