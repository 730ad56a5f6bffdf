//! What happens to the node beside its repair: faults, jobs, kills, power losses and admins.

use std::time::Duration;

use super::{Job, Life, Planted};
use crate::{
    judge::{
        repair::Order,
        simulation::{
            h100::address,
            machine::{CARDS, Kind},
        },
    },
    model::{
        control::{Clear, Controls, Covers, Signature, Silence},
        repair::{RepairPhase, RepairStep},
    },
};

const KINDS: [Kind; 5] =
    [Kind::Mismatch, Kind::Hung, Kind::Uncontained, Kind::OffTheBus, Kind::WornOut];

impl Life<'_> {
    pub(super) fn let_something_happen(&mut self) {
        self.pass_time();
        let order = self.running.as_ref().and_then(|it| it.order.as_ref());
        let doing = order.map(|(order, _)| order_name(order));
        // From the last look on, only a scheduler could keep a process away.
        let is_committed = doing.is_some_and(|it| !["look", "prepare"].contains(&it));
        let (card, is_idle) = (self.rng.usize(..CARDS), doing.is_none());
        let mishap = self.rng.u32(
            ..match doing {
                None | Some("look") => 120,
                Some("prepare" | "store") => 30,
                Some(_) => 10,
            },
        );
        if mishap < 2 {
            self.count(format!(
                "{} during {}",
                ["kill", "power loss"][mishap as usize],
                doing.unwrap_or("a wait")
            ));
            return if mishap == 0 { self.kill() } else { self.boot(RepairStep::Reload) };
        }
        match self.rng.u32(..100) {
            0..25 if self.machine.defects.is_empty() && !self.node.is_cordoned => {
                self.break_card(card)
            }
            0 if is_idle => self.break_card(card),
            25..35 if !self.node.is_cordoned => self.jobs[card] = Some(Job::Pod),
            35..38 if !is_committed => self.jobs[card] = Some(Job::Process),
            38..42 if doing == Some("prepare") => self.jobs = [Some(Job::Process); CARDS],
            42..75 => self.jobs[card] = None,
            75..85 => {
                (self.is_paused, self.is_disk_full, self.has_slot_free) = (false, false, true)
            }
            85 => self.is_paused = true,
            86 => self.is_disk_full = true,
            87 => self.has_slot_free = false,
            88 => self.machine.now.wall -= Duration::from_hours(30),
            89 if is_idle => self.wait(Duration::from_hours(9)),
            90..93 if self.shown.phase == Some(RepairPhase::NeedsPerson) => self.clear(),
            _ => {}
        }
    }

    fn break_card(&mut self, card: usize) {
        let choices = KINDS.len() - usize::from(self.rng.u32(..4) > 0);
        let kind = KINDS[self.rng.usize(..choices)];
        self.tell(format!("card {card} gets {kind:?}"));
        self.machine.break_card(card, kind);
        self.earlier_acts = self.acts.len();
    }

    /// The person has mended nothing, so a latch's fault is logged again.
    pub(super) fn clear(&mut self) {
        self.tell("a person runs `clear`");
        let (now, request) = (self.machine.now, self.machine.clear_request(None));
        if let Some(running) = &mut self.running {
            running.agent.judge.history.apply_clear_command(&request, now.wall);
        }
        self.disk.clear = Some(request);
        self.earlier_acts = self.acts.len();
        self.cure(false, |_, _| true);
    }

    /// Silences the finding for which a step is being prepared.
    pub(super) fn silence(&mut self) {
        let (now, running) = (self.machine.now.wall, self.running.as_ref().unwrap());
        let Some((Order::Prepare(choice), _)) = &running.order else { panic!("no preparation") };
        let silence = Silence {
            code: choice.finding.code.into(),
            device: None,
            until: now + Duration::from_hours(1),
            causes: Vec::new(),
            signature: Signature { by: "admin".into(), at: now, reason: None },
        };
        self.write_controls(Controls { silences: vec![silence], ..Controls::default() });
    }

    pub(super) fn clear_first_card(&mut self) {
        let covers = Covers::Before(self.machine.clear_request(None));
        let clear =
            Clear { id: "1".into(), device: Some(address(0)), covers, at: self.machine.now.wall };
        self.write_controls(Controls { clears: vec![clear], ..Controls::default() });
    }

    fn write_controls(&mut self, controls: Controls) {
        let history = &mut self.running.as_mut().unwrap().agent.judge.history;
        history.take_controls(Ok(Controls { revision: 1, ..controls }), self.machine.now.wall);
    }

    fn kill(&mut self) {
        if let Some(running) = self.running.take() {
            running.agent.stop(&mut self.disk);
        }
        if self.planted == Some(Planted::LogIsLost) {
            self.file = None;
        }
    }

    /// The boot cures what `like` would, and by itself puts the services back.
    pub(super) fn boot(&mut self, like: RepairStep) {
        self.kill();
        let before: Vec<_> =
            self.machine.defects.drain(..).map(|it| (it.position, it.kind)).collect();
        self.wait(Duration::from_mins(3));
        self.machine.boot();
        (self.jobs, self.is_service_off) = ([None; CARDS], false);
        let is_cured = self.mildest_cure.is_some_and(|cure| cure <= like.max(RepairStep::Reboot));
        for (card, kind) in
            before.into_iter().filter(|(_, kind)| !is_cured || !kind.is_cured_by_reboot())
        {
            self.machine.break_card(card, kind);
        }
    }

    /// Unless it `works`, each of the chosen defects is back a moment later.
    pub(super) fn cure(&mut self, works: bool, is_chosen: impl Fn(usize, Kind) -> bool) {
        let ended: Vec<_> =
            self.machine.defects.extract_if(.., |it| is_chosen(it.position, it.kind)).collect();
        self.wait(Duration::from_secs(3));
        for defect in ended.into_iter().filter(|_| !works) {
            self.machine.break_card(defect.position, defect.kind);
        }
    }
}

fn order_name(order: &Order) -> &'static str {
    match order {
        Order::Read => "read",
        Order::Store(_) => "store",
        Order::Look => "look",
        Order::Prepare(_) => "prepare",
        Order::CarryOut(plan) => plan.step.name(),
        Order::Restore(_) => "restore",
        Order::ForceReboot => "force",
    }
}
