//! The long run of the judge's simulation, for `scripts/simulate`.
//!
//! It must be optimised to be quick. So it takes in only the judge and what that needs, and leaves
//! the compiler far less to optimise than the unit tests would.

// Much of these modules serves the rest of the program, or their own unit tests.
#![allow(unused)]

#[path = "../../src/config/mod.rs"]
mod config;
#[path = "../../src/host/mod.rs"]
mod host;
#[path = "../../src/judge/mod.rs"]
mod judge;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/store/mod.rs"]
mod store;
#[path = "../../src/vendors/mod.rs"]
mod vendors;

use judge::simulation::{MODELS, Run};

fn main() {
    let mut numbers = std::env::args().skip(1).map(|text| text.parse().expect("a whole number"));
    let mut next = || numbers.next().expect("the number of faults, and the first seed");
    let run = Run { faults: next(), first_seed: next() };
    std::thread::scope(|scope| {
        for model in MODELS {
            scope.spawn(move || model(run));
        }
    });
}
