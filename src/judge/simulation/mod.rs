//! Drives the real judge through random lives of a node, in simulated time.
//!
//! `machine` knows the truth: which cards are broken, and which repairs really happened. `life`
//! lets things happen to it, and `checks` holds the judge to that truth. One seed is one life.
//! `ports` does the same for the RDMA ports, and `repair` for a node that repairs itself.
//!
//! The unit tests make a short run, and `scripts/simulate` a long one.

mod agent;
mod checks;
pub mod h100;
mod life;
mod machine;
mod ports;
mod repair;

use std::sync::Arc;

use self::life::{Life, Totals};

/// How many faults to go through, and the seed of the first life.
#[derive(Clone, Copy)]
pub struct Run {
    pub faults: u64,
    pub first_seed: u64,
}

impl Run {
    /// For the models that do not count their faults.
    fn lives(self) -> u64 {
        self.faults.div_ceil(25)
    }
}

/// Each panics at a broken promise.
pub const MODELS: [fn(Run); 3] = [run_cards, run_ports, repair::run];

#[test]
fn the_judge_keeps_its_promises_about_cards_ports_and_repairs() {
    MODELS.iter().for_each(|model| model(Run { faults: 2_000, first_seed: 1 }));
}

fn run_cards(Run { faults: wanted, first_seed }: Run) {
    let (mut totals, config) = (Totals::default(), Arc::default());
    for seed in first_seed.. {
        let mut life = Life::new(seed, Arc::clone(&config), &mut totals);
        if let Err(broken_promise) = life.run() {
            panic!("{broken_promise}\n`scripts/simulate 1 {seed}` repeats it:\n{}", life.story());
        }
        if totals.faults >= wanted {
            break;
        }
    }
    println!("{totals:?}");
    // The checks would prove little if the node never went out, or only ever returned by a `clear`.
    if wanted >= 1_000 {
        assert!(
            totals.cordons > totals.faults / 10 && totals.returns_unaided > totals.cordons / 10
        );
    }
}

fn run_ports(run: Run) {
    let (first, lives, config) = (run.first_seed, run.lives(), Arc::default());
    let mut cordons = 0;
    for seed in first..first + lives {
        let mut life = ports::Life::new(seed, Arc::clone(&config));
        if let Err(broken_promise) = life.run() {
            panic!(
                "{broken_promise}\n`scripts/simulate 1 {seed}` repeats it:\n{}",
                life.story.join("\n")
            );
        }
        cordons += life.cordons;
    }
    assert!(cordons >= lives / 2, "{cordons} cordons in {lives} lives");
}
