//! A bad week in minutes: real agents on a real API server, under a seeded mix of faults.
//!
//! `SOAK_MINUTES=30 cargo test --test soak -- --nocapture` runs it long, and `SOAK_SEED` picks
//! another mix.

#[macro_use]
extern crate testbed;

mod api;
mod episodes;
mod footprint;
mod watch;

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use testbed::{as_root, is_root};

use crate::{
    api::Api,
    episodes::{Episode, Subject},
    watch::Watch,
};

const NODES: u64 = 4;

/// What happened, for the report at the end.
#[derive(Default)]
pub struct Tally {
    faults: Mutex<BTreeMap<&'static str, u64>>,
    scrapes: AtomicU64,
    looks: AtomicU64,
    reloads: AtomicU64,
    /// The nodes are done, or one has failed.
    is_over: AtomicBool,
}

impl Tally {
    fn count(&self, fault: &'static str) {
        *self.faults.lock().unwrap().entry(fault).or_default() += 1;
    }

    /// The line shows with a failure, and tells what each node was going through.
    fn begin(&self, episode: &'static str, node: &str) {
        println!("{:.0} {node}: {episode}", jiff::Timestamp::now());
        self.count(episode);
    }
}

/// Stops the other threads when one fails.
struct StopOnPanic<'a>(&'a Tally);

impl Drop for StopOnPanic<'_> {
    fn drop(&mut self) {
        self.0.is_over.fetch_or(thread::panicking(), Relaxed);
    }
}

/// In a long run each node has every episode. In a short one, two pairs of nodes share them.
fn episodes_of(node: u64, is_long: bool) -> Vec<Episode> {
    let numbered = (0..).zip(episodes::all());
    numbered.filter(|(number, _)| is_long || number % 2 == node / 2).map(|(_, it)| it).collect()
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a whole number"))
}

#[test]
fn no_fault_mix_gives_a_wrong_or_a_missed_cordon() {
    let (seed, minutes) = (setting("SOAK_SEED").unwrap_or(10473), setting("SOAK_MINUTES"));
    let (api, tally, began) = (Api::start(), Tally::default(), Instant::now());
    let end = began + Duration::from_mins(minutes.unwrap_or(0));
    let namespace = api.cluster.namespace();
    let nodes: Vec<_> = (0..NODES).map(|_| api.cluster.node_in(&namespace)).collect();
    let hosts: Vec<_> = nodes.iter().map(|_| episodes::new_host()).collect();
    let watches: Vec<_> = nodes.iter().map(|node| Watch::new(&api, node, &tally)).collect();

    let footprints: Vec<_> = thread::scope(|scope| {
        let subjects = (0..).zip(hosts.iter().zip(&watches)).map(|(index, (host, watch))| {
            scope.spawn(move || {
                let _stop = StopOnPanic(watch.tally);
                // Half of the agents are never killed, so that a leak has time to show.
                let subject = Subject::start(host, watch, seed + index, index % 2 == 1);
                subject.endure(episodes_of(index, minutes.is_some()), end)
            })
        });
        let subjects: Vec<_> = subjects.collect();
        for watch in &watches {
            scope.spawn(|| watch.run());
        }
        scope.spawn(|| api.disturb(&namespace, seed, &tally));
        let outcomes: Vec<_> = subjects.into_iter().map(|subject| subject.join()).collect();
        tally.is_over.store(true, Relaxed);
        outcomes.into_iter().filter_map(|outcome| outcome.expect("each node's run")).collect()
    });

    let faults = tally.faults.lock().unwrap();
    let throttled = api.cluster.requests().iter().filter(|request| request.status == 429).count();
    println!(
        "seed {seed}, {:.1} minutes, {} faults: {faults:#?}",
        began.elapsed().as_secs_f64() / 60.0,
        faults.values().sum::<u64>()
    );
    println!(
        "{:?} scrapes, {:?} looks at a Node, {:?} reloads, {throttled} requests throttled",
        tally.scrapes, tally.looks, tally.reloads
    );
    for footprint in footprints {
        footprint.assert_flat(minutes.is_some());
    }
    assert!(tally.looks.load(Relaxed) > 0 && tally.scrapes.load(Relaxed) > 0, "nobody watched");
    // In a short run, a spell of throttling may meet no request.
    assert!(throttled > 0 || minutes.is_none(), "the server never throttled an agent");
    // Without root there were no repairs and no check commands, and this says so.
    as_root(|| {});
}
