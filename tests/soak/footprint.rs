//! What an agent holds between two episodes, over the whole run.

use std::{fs, thread, time::Duration};

use testbed::{Agent, Host, eventually, eventually_some};

/// One samples the GPUs, and one the ports.
const LASTING_CHILDREN: usize = 2;

#[derive(Clone, Copy, Debug)]
struct Held {
    private_kib: u64,
    descriptors: u64,
}

#[derive(Default)]
pub struct Footprint(Vec<Held>);

impl Footprint {
    /// Fails if a child stays, or any program that was started in the node's root.
    pub fn measure(&mut self, agent: &Agent, host: &Host) {
        // The episode's last change may start a child, and the waits below must see it.
        thread::sleep(Duration::from_millis(200));
        eventually("the node's programs to end", || !runs_a_program(host));
        let children = eventually_some("the passing children to end", || {
            Some(agent.children()).filter(|children| children.len() <= LASTING_CHILDREN)
        });
        let private_kib = |pid: &u32| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            status.split_once("RssAnon:")?.1.split_whitespace().next()?.parse::<u64>().ok()
        };
        self.0.push(Held {
            private_kib: children.iter().chain([&agent.pid()]).filter_map(private_kib).sum(),
            descriptors: fs::read_dir(format!("/proc/{}/fd", agent.pid())).unwrap().count() as u64,
        });
    }

    /// Compares medians, since a passing connection is no leak. Memory needs a long run.
    pub fn assert_flat(&self, is_long: bool) {
        let quarters: Vec<_> = (0..4)
            .map(|n| median(&self.0[n * self.0.len() / 4..(n + 1) * self.0.len() / 4]))
            .collect();
        println!("by quarter: {quarters:?}");
        let (early, late) = (quarters[1], quarters[3]);
        // In a short run, an outage can close the connections to the API server for a whole quarter.
        let margin = if is_long { 4 } else { 12 };
        assert!(late.descriptors <= early.descriptors + margin, "{quarters:?}");
        assert!(!is_long || late.private_kib <= early.private_kib * 11 / 10, "{quarters:?}");
    }
}

/// Also finds one that has left the agent's family.
fn runs_a_program(host: &Host) -> bool {
    let root = host.root().canonicalize().unwrap();
    let mut processes = fs::read_dir("/proc").unwrap().flatten();
    processes.any(|process| process.path().join("root").read_link().is_ok_and(|it| it == root))
}

fn median(all: &[Held]) -> Held {
    let of = |pick: fn(&Held) -> u64| {
        let mut values: Vec<_> = all.iter().map(pick).collect();
        values.sort_unstable();
        values[(values.len() - 1) / 2]
    };
    Held { private_kib: of(|it| it.private_kib), descriptors: of(|it| it.descriptors) }
}
