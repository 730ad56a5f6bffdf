//! What befalls one node: episodes that each begin and end healthy, with mishaps in between.

mod checks;
mod devices;
mod driver;
mod mishaps;
mod ports;
mod repairs;
mod self_tests;
mod settings;

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use testbed::{Agent, DRIVER, Fault, Host, RdmaPort};

use crate::{footprint::Footprint, is_root, watch::Watch};

const GPUS: usize = 4;
const JOB: u32 = 4242;

pub type Episode = (&'static str, fn(&mut Subject));

const FOR_ANY_USER: [Episode; 17] = [
    ("upgrade that a person completes", |it| it.upgrade()),
    ("upgrade under an admin's cordon", |it| it.admins_cordon()),
    ("admin's uncordon of a broken node", |it| it.hasty_uncordon()),
    ("rotated token", |it| it.rotated_token()),
    ("fatal Xid", |it| it.fatal_xid()),
    ("harmless kernel messages", |it| it.harmless_messages(3)),
    ("flood of kernel messages", |it| it.harmless_messages(10_000)),
    ("hang", |it| it.sick_device(Fault::Hang)),
    ("crash", |it| it.sick_device(Fault::Crash)),
    ("pulled cable", |it| it.pulled_cable()),
    ("vanished adapter", |it| it.vanished_adapter()),
    ("requested self-test", |it| it.requested_test()),
    ("failed self-test", |it| it.failed_test()),
    ("site's kernel message", |it| it.sites_kernel_message()),
    ("stricter settings", |it| it.stricter_settings()),
    ("invalid settings", |it| it.invalid_settings()),
    ("burst of reloads", |it| it.burst_of_reloads()),
];

/// Their programs run in a chroot.
const FOR_ROOT: [Episode; 4] = [
    ("repair by reload", |it| it.repair_by_reload()),
    ("repair by reset", |it| it.repair_by_reset()),
    ("failing check", |it| it.failing_check()),
    ("hanging check", |it| it.hanging_check()),
];

/// All that this user can run.
pub fn all() -> impl Iterator<Item = Episode> {
    FOR_ANY_USER.into_iter().chain(FOR_ROOT.into_iter().filter(|_| is_root()))
}

/// A machine with all that the episodes need. Its repair tools are stand-ins.
pub fn new_host() -> Host {
    let host = Host::h100(GPUS).with_processes();
    host.upgrade_driver_on_disk(DRIVER).cuda().log_calls();
    repairs::install(&host);
    checks::install(&host);
    host
}

pub struct Subject<'a> {
    host: &'a Host,
    ports: Vec<RdmaPort<'a>>,
    watch: &'a Watch<'a>,
    agent: Agent,
    random: fastrand::Rng,
    may_be_killed: bool,
    driver: &'static str,
    /// A third fatal fault would outlast a reboot and an uncordon.
    has_uncleared_fault: bool,
    /// A fifth failure of any kind would outlast its cure, so every second one is cleared.
    has_uncleared_sickness: bool,
}

impl<'a> Subject<'a> {
    pub fn start(host: &'a Host, watch: &'a Watch<'a>, seed: u64, may_be_killed: bool) -> Self {
        let ports = host.add_ports(GPUS);
        let agent = host.accelwatch().config(&settings::usual_file()).on(watch.node).start();
        watch.scrape(Some(agent.url("/metrics")));
        watch.expect(false, || {});
        let random = fastrand::Rng::with_seed(seed);
        Self {
            host,
            ports,
            watch,
            agent,
            random,
            may_be_killed,
            driver: DRIVER,
            has_uncleared_fault: false,
            has_uncleared_sickness: false,
        }
    }

    /// Goes through each episode at least once. Gives the footprint of an agent that lived throughout.
    pub fn endure(mut self, mut episodes: Vec<Episode>, end: Instant) -> Option<Footprint> {
        let mut footprint = Footprint::default();
        loop {
            self.random.shuffle(&mut episodes);
            for &(name, episode) in &episodes {
                assert!(!self.watch.tally.is_over.load(Relaxed), "another thread has failed");
                self.watch.tally.begin(name, &self.watch.node.name);
                self.amid_trouble(episode);
                self.agent.await_report("a fit node", |report| {
                    ["healthy", "degraded"].contains(&report.verdict())
                });
                self.assert_left_alone();
                footprint.measure(&self.agent, self.host);
            }
            if Instant::now() >= end {
                self.watch.scrape(None);
                return (!self.may_be_killed).then_some(footprint);
            }
        }
    }

    fn expect(&mut self, cordoned: bool, cause: impl FnOnce(&mut Self)) {
        let watch = self.watch;
        watch.expect(cordoned, || {
            cause(self);
            self.mishap();
        });
        self.mishap();
    }

    /// Forgets all faults, and how often each device has failed.
    fn clear(&self) {
        let output = self.host.run(&["clear"]);
        assert_eq!(output.code, 0, "{output:?}");
    }

    fn start_job(&self, gpu: usize) {
        let files = [&format!("/dev/nvidia{gpu}"), "/dev/nvidia-uvm"];
        self.host.add_process(JOB, "R (running)", &files).gpu(gpu).set("compute_process", JOB);
    }

    /// Neither a repair nor a self-test may have begun beside it.
    fn end_job(&self, gpu: usize) {
        self.assert_left_alone();
        self.host.remove(&format!("proc/{JOB}")).gpu(gpu).unset("compute_process");
    }

    fn has_begun_a_test(&self) -> bool {
        self.host.calls().iter().any(|call| call.function == "cuDevicePrimaryCtxRetain")
    }

    #[track_caller]
    fn assert_left_alone(&self) {
        let name = &self.watch.node.name;
        assert_eq!(self.host.acts(), [""; 0], "{name} took a repair step that was not due");
        assert!(!self.has_begun_a_test(), "{name} began a self-test that was not due");
    }

    /// Ends an episode in which steps and self-tests were due.
    fn forget_steps_and_tests(&self) {
        self.host.write(".sim/acts", "").write(".sim/calls", "");
    }
}
