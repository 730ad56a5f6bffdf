//! A repair's promises, stated on the truth alone, and the tests that hold it to them.

use std::time::Duration;

use super::{Life, Planted, Totals, is_in};
use crate::{
    judge::{
        repair::Order,
        simulation::{
            Run,
            checks::Outcome,
            machine::{CARDS, Kind},
        },
    },
    model::{Demand, repair::*},
};

fn promise(holds: bool, broken: &str) -> Outcome {
    if holds { Ok(()) } else { Err(broken.into()) }
}

impl Life<'_> {
    pub fn check_order(
        &mut self,
        order: &Order,
        state: &RepairState,
        answers: &RepairAnswers,
    ) -> Outcome {
        let step = match order {
            Order::CarryOut(plan) => plan.step,
            Order::ForceReboot => RepairStep::Reboot,
            _ => return Ok(()),
        };
        let room = match (step, state.attempts.last()) {
            (RepairStep::Reset, Some(attempt)) => Room::Devices(attempt.devices.clone()),
            _ => Room::Node,
        };
        let is_empty = (0..CARDS).all(|card| self.jobs[card].is_none() || !is_in(&room, card));
        promise(is_empty, "A step is taken beside a job.")?;
        if matches!(order, Order::ForceReboot) {
            self.count("forced".into());
            return Ok(());
        }
        self.count(step.to_string());
        let has_slot = answers.values().any(|answer| answer.slot == RepairSlot::Held);
        promise(
            self.node.is_cordoned && has_slot,
            "A step is taken on a node that is in service or has no slot.",
        )?;
        promise(!self.is_paused, "A paused node is repaired.")?;
        let stored = serde_json::to_value(self.stored_log()).unwrap();
        promise(
            stored["attempts"] == serde_json::json!(state.attempts),
            "A step is taken that is not stored.",
        )?;
        let is_repeat = self.acts[self.earlier_acts..].iter().any(|(_, earlier)| *earlier == step);
        promise(!is_repeat, "A step is repeated for the same fault.")?;
        self.acts.push((self.age, step));
        let today =
            self.acts.iter().filter(|(at, _)| self.age - *at < Duration::from_mins(24 * 60 - 1));
        promise(today.count() <= 3, "The daily limit is overrun.")
    }

    pub fn check_demand(&mut self, demand: Demand) -> Outcome {
        if demand != Demand::PutBack || !self.node.is_cordoned {
            return Ok(());
        }
        self.count("release".into());
        self.earlier_acts = self.acts.len();
        // A reboot ends a latch by itself, and a record from before the agent's start only warns.
        let is_seen = |kind| kind != Kind::Uncontained;
        promise(
            !self.machine.defects.iter().any(|it| is_seen(it.kind)),
            "A broken node is released.",
        )?;
        promise(!self.is_service_off, "A node is released with a service off.")
    }

    pub fn check_state(&mut self) -> Outcome {
        if self.shown.phase == Some(RepairPhase::NeedsPerson) {
            let is_limit = self.shown.summary.contains("attempts for the day");
            self.count(if is_limit { "the limit" } else { "a person" }.into());
        }
        let is_acting = self.shown.phase == Some(RepairPhase::Acting);
        promise(is_acting || !self.is_service_off, "A service stays off after its step.")
    }

    /// It is back, or it has said why it is not.
    pub fn is_at_rest(&self) -> bool {
        let is_back = !self.node.is_cordoned && self.shown.phase.is_none();
        let is_beyond_repair = self.shown.summary.starts_with("No repair cures");
        is_back || is_beyond_repair || self.shown.phase == Some(RepairPhase::NeedsPerson)
    }

    pub fn check_end(&self) -> Outcome {
        promise(self.is_at_rest(), "The repair neither ends nor asks for a person.")?;
        promise(!self.is_service_off, "A service is left off.")?;
        promise(
            self.shown.needs == RepairNeeds::default(),
            "A repair that has ended keeps its slot.",
        )
    }
}

pub fn run(run: Run) {
    let (first, lives, mut totals) = (run.first_seed, run.lives(), Totals::new());
    for seed in first..first + lives {
        let mut life = Life::new(seed, None, &mut totals);
        if let Err(broken_promise) = life.run() {
            let story = life.story[life.story.len().saturating_sub(40)..].join("\n");
            panic!("{broken_promise}\n`scripts/simulate 1 {seed}` repeats it:\n{story}");
        }
    }
    println!("{totals:?}");
    // The checks would prove little of what never happened.
    let steps = ["reload", "reset", "reboot", "power_cycle"];
    let orders = steps[..3].iter().chain(&["prepare", "store"]);
    let mishaps =
        orders.flat_map(|it| [format!("kill during {it}"), format!("power loss during {it}")]);
    let others = steps
        .iter()
        .chain(&["forced", "release", "the limit", "a person"])
        .map(|it| it.to_string());
    for wanted in mishaps.chain(others).filter(|_| lives >= 80) {
        assert!(totals.contains_key(&wanted), "no life had: {wanted}");
    }
}

#[test]
fn a_planted_mistake_is_found() {
    for (planted, words) in [
        (Planted::LogIsLost, ["repeated", "limit"]),
        (Planted::LookIsStale, ["beside a job"; 2]),
        (Planted::NothingIsRestored, ["service"; 2]),
    ] {
        let mut broken = (1..80)
            .filter_map(|seed| Life::new(seed, Some(planted), &mut Totals::new()).run().err());
        assert!(broken.any(|promise| words.iter().any(|it| promise.contains(it))), "{planted:?}");
    }
}

#[test]
fn a_clear_or_a_silence_calls_off_a_step_that_is_being_prepared() {
    let steps_after = |kind, person: fn(&mut Life)| {
        let mut totals = Totals::new();
        let mut life = Life::new(1, None, &mut totals);
        life.wait(Duration::from_mins(15));
        life.turn().unwrap();
        life.machine.break_card(0, kind);
        life.machine.break_card(1, kind);
        let is_prepared = (0..100).any(|_| {
            life.pass_time();
            life.turn().unwrap();
            matches!(life.running.as_ref().unwrap().order, Some((Order::Prepare(_), _)))
        });
        assert!(is_prepared, "{:#?}", life.story);
        person(&mut life);
        // Enough to store the step and to take it, but too few to prepare it a second time as well.
        for _ in 0..3 {
            life.turn().unwrap();
        }
        life.acts.len()
    };
    for kind in [Kind::Mismatch, Kind::Uncontained, Kind::OffTheBus] {
        assert_eq!(steps_after(kind, |_| {}), 1, "{kind:?}");
        assert_eq!(steps_after(kind, |life| life.clear()), 0, "{kind:?}");
        assert_eq!(steps_after(kind, |life| life.silence()), 0, "{kind:?}");
        assert_eq!(steps_after(kind, |life| life.clear_first_card()), 0, "{kind:?}");
    }
}
