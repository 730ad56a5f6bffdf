//! Lives of a node that repairs itself. The agent is killed, and the power lost, before, during and
//! after each of the planner's orders. `checks` holds it to its promises.

mod checks;
mod events;
mod orders;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fastrand::Rng;

pub use self::checks::run;
use super::{
    agent::{Agent, Disk, Node},
    checks::Outcome,
    h100::address,
    machine::{CARDS, Machine},
};
use crate::{
    config::Config,
    judge::repair::{Circumstances, Order, Planner, RepairLog, Stored, end_latches},
    model::{repair::*, *},
};

const TURNS: usize = 100;
/// A calm node needs far fewer.
const MOST_CALM_TURNS: usize = 400;

/// A mistake in the wiring, which the checks must find.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Planted {
    /// The log does not outlast the agent.
    LogIsLost,
    /// The look before a step shows nobody.
    LookIsStale,
    NothingIsRestored,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    Pod,
    /// No scheduler knows of it.
    Process,
}

/// How often each thing has happened, by name.
type Totals = BTreeMap<String, u64>;

struct Running {
    agent: Agent,
    planner: Planner,
    /// With whether it has had its effect yet.
    order: Option<(Order, bool)>,
    answers: RepairAnswers,
}

struct Life<'a> {
    rng: Rng,
    config: Arc<Config>,
    planted: Option<Planted>,
    totals: &'a mut Totals,
    story: Vec<String>,
    machine: Machine,
    disk: Disk,
    node: Node,
    running: Option<Running>,
    /// The log, as JSON.
    file: Option<Vec<u8>>,
    is_disk_full: bool,
    has_slot_free: bool,
    is_paused: bool,
    is_service_off: bool,
    jobs: [Option<Job>; CARDS],
    /// No milder step cures the node. With `None`, none does.
    mildest_cure: Option<RepairStep>,
    /// True time, which no jump of the clock changes.
    age: Duration,
    acts: Vec<(Duration, RepairStep)>,
    /// How many of `acts` came before the last new fault, `clear` or release.
    earlier_acts: usize,
    shown: RepairState,
}

impl<'a> Life<'a> {
    fn new(seed: u64, planted: Option<Planted>, totals: &'a mut Totals) -> Self {
        let (mut rng, mut config) = (Rng::with_seed(seed), Config::default());
        config.repair.allow = RepairStep::ALL.into();
        config.repair.commands.insert(RepairStep::PowerCycle, vec!["/bin/cycle".into()]);
        config.repair.evict = rng.bool();
        let mildest_cure = RepairStep::ALL.get(rng.usize(..8).saturating_sub(3)).copied();
        Self {
            rng,
            config: Arc::new(config),
            planted,
            totals,
            story: Vec::new(),
            machine: Machine::new(),
            disk: Disk::default(),
            node: Node::default(),
            running: None,
            file: None,
            is_disk_full: false,
            has_slot_free: true,
            is_paused: false,
            is_service_off: false,
            jobs: [None; CARDS],
            mildest_cure,
            age: Duration::ZERO,
            acts: Vec::new(),
            earlier_acts: 0,
            shown: RepairState::default(),
        }
    }

    fn run(&mut self) -> Outcome {
        self.wait(Duration::from_mins(15));
        for _ in 0..TURNS {
            self.turn()?;
            self.let_something_happen();
        }
        self.tell("all becomes calm");
        (self.jobs, self.is_paused, self.is_disk_full, self.has_slot_free) =
            ([None; CARDS], false, false, true);
        for _ in 0..MOST_CALM_TURNS {
            self.turn()?;
            if self.is_at_rest() && self.running.as_ref().is_some_and(|it| !it.planner.is_at_work())
            {
                break;
            }
            self.pass_time();
        }
        self.check_end()
    }

    fn tell(&mut self, what: impl std::fmt::Display) {
        self.story.push(format!("{:>7} s  {what}", self.age.as_secs()));
    }

    fn count(&mut self, what: String) {
        self.tell(&what);
        *self.totals.entry(what).or_default() += 1;
    }

    fn wait(&mut self, time: Duration) {
        self.machine.wait(time);
        self.age += time;
    }

    /// Orders are quick, and all else may take long.
    fn pass_time(&mut self) {
        let is_busy = self.running.as_ref().is_some_and(|it| it.order.is_some());
        let seconds =
            if is_busy { self.rng.u64(..2) } else { [1, 5, 70, 200][self.rng.usize(..4)] };
        self.wait(Duration::from_secs(seconds));
    }

    fn stored_log(&self) -> RepairLog {
        self.file.as_ref().map(|json| serde_json::from_slice(json).unwrap()).unwrap_or_default()
    }

    fn stored(&self) -> Stored {
        Stored { log: Ok(self.stored_log().into()), is_another_acting: false }
    }

    /// Its devices show no users: the agent's own list may be minutes old.
    fn sample(&self) -> Snapshot {
        let mut snapshot = self.machine.sample(false);
        let file = ModuleFile { path: "/nvidia.ko".into(), version: None, license: None };
        let outlook = BootOutlook {
            kernel: "6.8".into(),
            module: Reading::Value(file),
            incompatibility: None,
            predates_boot: false,
        };
        Arc::make_mut(&mut snapshot.stacks[0].installed).next_boot = vec![outlook];
        (snapshot.system.kernel, snapshot.kubelet) = (Some("6.8".into()), KubeletState::Answered);
        snapshot
    }

    /// One turn of the agent's loop, and what the scheduler and the order under way do meanwhile.
    fn turn(&mut self) -> Outcome {
        let outcome = self.work_on_order();
        let mut running = self.running.take().unwrap_or_else(|| Running {
            agent: Agent::start(self.config.clone(), &mut self.disk, &self.machine, 1),
            planner: Planner::new(self.stored()),
            order: None,
            answers: RepairAnswers::new(),
        });
        let Running { agent, planner, order, answers } = &mut running;
        agent.read_log(&self.machine, false);
        let (mut snapshot, now) = (self.sample(), self.machine.now);
        let paused = self.is_paused.then(|| Maintenance::Paused(String::new()));
        snapshot.maintenance = paused.or(planner.why_stand_aside().map(Maintenance::Repair));
        end_latches(planner.log(), &mut agent.judge.history, &snapshot, now);
        let assessment = agent.judge.assess(&mut snapshot, &Directives::default(), now);
        let state = if self.node.is_cordoned { NodeState::Out } else { NodeState::InService };
        let (schedulers, config) = (&[(Scheduler::Kubernetes, state)].into(), &self.config.clone());
        let at = Circumstances {
            snapshot: &snapshot,
            assessment: &assessment,
            config,
            schedulers,
            answers,
            now,
        };
        if let Some(next) = planner.next(outcome, &at) {
            self.check_order(&next, planner.state(), answers)?;
            *order = Some((next, false));
        }
        if let Some(mut decision) = agent.judge.decide(&snapshot, assessment, now) {
            planner.steer(&mut decision, &snapshot);
            self.check_demand(decision.demand)?;
            self.node.reconcile(decision.demand, None);
        }
        if *planner.state() != self.shown {
            self.shown = planner.state().clone();
            self.check_state()?;
            self.tell(format!("{:?}: {}", self.shown.phase, self.shown.summary));
        }
        if self.rng.u32(..4) > 0 {
            answers.insert(Scheduler::Kubernetes, self.answer());
        }
        self.running = Some(running);
        Ok(())
    }

    fn answer(&self) -> RepairAnswer {
        let needs = &self.shown.needs;
        let pods = |room: &Room| {
            let pods =
                (0..CARDS).filter(|card| self.jobs[*card] == Some(Job::Pod) && is_in(room, *card));
            pods.map(|card| format!("pod {card}")).collect()
        };
        let slot = match (needs.slot, self.has_slot_free) {
            (false, _) => RepairSlot::NotAsked,
            (true, true) => RepairSlot::Held,
            (true, false) => RepairSlot::Waiting(String::new()),
        };
        let in_the_way = needs.room.as_ref().map(pods);
        RepairAnswer {
            to: needs.clone(),
            slot,
            in_the_way,
            are_operator_pods_off: true,
            ..Default::default()
        }
    }
}

fn is_in(room: &Room, card: usize) -> bool {
    match room {
        Room::Devices(devices) => devices.contains(&address(card)),
        Room::Node => true,
    }
}
