//! Waiting on conditions, never on the clock.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long [`eventually`] waits. Generous, because tests share a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `holds` is true.
#[track_caller]
pub fn eventually(what: &str, holds: impl FnMut() -> bool) {
    within(PATIENCE, what, holds);
}

/// Waits until `look` finds something, and returns it.
#[track_caller]
pub fn eventually_some<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let mut found = None;
    eventually(what, || {
        found = look();
        found.is_some()
    });
    found.expect("the wait ended on a value")
}

/// Like [`eventually`], for what takes longer.
#[track_caller]
pub fn within(limit: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < limit, "waited {limit:?} for {what}");
        pause(start);
    }
}

/// Checks again and again, for `period`, that `holds` is true.
#[track_caller]
pub fn stays(period: Duration, what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        assert!(holds(), "stopped after {:?}: {what}", start.elapsed());
        if start.elapsed() >= period {
            return;
        }
        pause(start);
    }
}

/// Quick at first, then light on the CPU.
fn pause(start: Instant) {
    sleep((start.elapsed() / 4).clamp(Duration::from_millis(10), Duration::from_millis(200)));
}
