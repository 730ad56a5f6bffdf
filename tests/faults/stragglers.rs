//! Busy devices that are slow, and those that only look it.

use testbed::{Host, assert_mentions, eventually_some};

use crate::*;

fn busy_h100s(count: usize) -> Host {
    let host = Host::h100(count);
    for index in 0..count {
        host.gpu(index).set_all([
            ("utilization", 100),
            ("power_mw", 520_000),
            ("power_default_limit_mw", 700_000),
            ("compute_process", 4000),
        ]);
    }
    host
}

fn capped_at(megahertz: u32) -> [(&'static str, u32); 3] {
    [("throttle", 0x4), ("power_mw", 698_000), ("clock.1", megahertz)]
}

type Settings<'a> = &'a [(&'a str, u32)];

#[test]
fn a_device_that_lags_is_named_with_how_much_and_why() {
    let low_limit =
        [("power_limit_mw", 350_000), ("power_mw", 349_000), ("throttle", 0x4), ("clock.1", 1485)];
    let cases: [(Settings, &[&str]); 7] = [
        (&[("clock.1", 990)], &["990 MHz, 50% below their 1980 MHz", "no reason", "Reset"]),
        (&[("clock.1", 1410), ("throttle", 0x2)], &["29% below", "clock was set", "Unlock"]),
        (&low_limit, &["350 W, 50% below their 700 W", "1485 MHz, 25% below", "Set its power"]),
        (&[("throttle", 0x20), ("clock.1", 1800)], &["for heat is 100%, against their 0%", "fans"]),
        (&[("clock.2", 1593)], &["memory clock is 1593 MHz, 39% below"]),
        (&[("pcie_generation", 3)], &["Gen3, against their Gen5", "Reseat"]),
        (&[("ecc_mode", 0)], &["ECC is off, and on for 2 of them", "same ECC mode"]),
    ];
    for (settings, phrases) in cases {
        let host = busy_h100s(3);
        let slow = host.gpu(1).set_all(settings.iter().copied()).pci.clone();
        let report = host.scenario().config(AT_ONCE).expect("degraded", &["Straggler"]);
        assert_eq!(report.says(phrases).finding("Straggler")["device"], slow);
    }
}

#[test]
fn among_capped_devices_only_a_wide_gap_counts() {
    let host = busy_h100s(3);
    for (index, megahertz) in [1710, 1395, 1695].into_iter().enumerate() {
        host.gpu(index).set_all(capped_at(megahertz));
    }
    host.accelwatch().config(AT_ONCE).doctor().assert("healthy", &[]);
    host.gpu(1).set_all(capped_at(855));
    let report = host.scenario().config(AT_ONCE).expect("degraded", &["Straggler"]);
    report.says(&["855 MHz, 50% below their 1710 MHz"]);
}

#[test]
fn devices_that_are_all_slow_are_held_to_their_rated_clock() {
    let low_limit = [("throttle", 0x4), ("power_limit_mw", 200_000), ("power_mw", 199_000)];
    let cases: [(Settings, &str); 3] = [
        (&[], "Reset the device"),
        (&[("throttle", 0x4), ("power_mw", 110_000)], "its power is capped"),
        (&low_limit, "its power limit was lowered"),
    ];
    for (settings, phrase) in cases {
        let host = busy_h100s(2);
        for index in 0..2 {
            host.gpu(index).set("clock.1", 495).set_all(settings.iter().copied());
        }
        let report = host.scenario().config(AT_ONCE).expect("degraded", &["ClockLow"; 2]);
        report.says(&["495 MHz, 75% below the rated 1980 MHz", phrase]);
    }
}

#[test]
fn idling_capping_and_a_jobs_own_imbalance_are_healthy() {
    let host = busy_h100s(8);
    host.gpu(0).set_all([("utilization", 0), ("clock.1", 345), ("pcie_generation", 1)]);
    host.gpu(1).set_all([("utilization", 35), ("clock.1", 1200), ("power_limit_mw", 400_000)]);
    // Its work has ended within the time that the utilisation covers.
    host.gpu(2).set_all([("throttle", 0x1), ("clock.1", 345)]);
    // It has the heaviest work.
    host.gpu(3).set_all(capped_at(1005));
    host.gpu(4).set_all([("clock.1", 1830), ("power_limit_mw", 800_000)]);
    host.gpu(5).set_all([("pcie_generation", 4), ("pcie_max_generation", 4)]);
    host.gpu(6).set("clock.1", "!3").unset("throttle");
    let report = host.scenario().config(AT_ONCE).expect("healthy", &[]);
    assert_eq!(report.findings().len(), 0);
}

#[test]
fn another_model_is_no_yardstick() {
    let host = busy_h100s(2);
    let card = host.add_gpu(&testbed::GEFORCE, "0000:41:00.0");
    card.set_all([("utilization", 100), ("throttle", 0), ("clock.1", 1395), ("max_clock.1", 2100)]);
    host.load_module(testbed::DRIVER);
    host.scenario().config(AT_ONCE).expect("healthy", &[]);
}

/// As on nine nodes after a power event, where two GPUs of each ran slowed for 36 hours.
#[test]
fn a_power_brake_that_is_held_is_one_finding_for_each_device_and_tells_the_loss() {
    let host = busy_h100s(4);
    for index in [2, 3] {
        host.gpu(index).set_all([("throttle", 0x80), ("clock.1", 495)]);
    }
    let report = host.scenario().config(AT_ONCE).expect("degraded", &["PowerBrake"; 2]);
    report.says(&["power_brake", "75% below their 1980 MHz", "power supplies"]);
}

#[test]
fn amd_and_gaudi_cards_lag_too() {
    let amd = Host::mi300x(3);
    for (index, hertz) in ["2100000000", "2100000000", "1050000000"].into_iter().enumerate() {
        amd.amd(index).write("gpu_busy_percent", "100").write("hwmon/freq1_input", hertz);
    }
    amd.scenario().config(AT_ONCE).expect("degraded", &["Straggler"]).says(&["50% below"]);

    let amd = Host::mi300x(1);
    amd.amd(0).write("pp_dpm_sclk", "S: 132Mhz *\n0: 500Mhz\n1: 2100Mhz");
    amd.accelwatch().config(AT_ONCE).doctor().assert("healthy", &[]);
    amd.amd(0).write("gpu_busy_percent", "100").write("hwmon/freq1_input", "500000000");
    amd.scenario().config(AT_ONCE).expect("degraded", &["ClockLow"]).says(&["rated 2100 MHz"]);

    let gaudi = Host::gaudi2(2, "1.21.0");
    gaudi.gaudi(0).set("utilization", 95);
    gaudi.gaudi(1).set("utilization", 95).set("power_limit_mw", 450_000);
    gaudi.scenario().config(AT_ONCE).expect("degraded", &["Straggler"]).says(&["450 W, 25% below"]);
}

#[test]
fn the_agent_warns_while_it_lasts() {
    let host = busy_h100s(2);
    let agent = host.agent(QUICK);
    let slow = host.gpu(1).set("clock.1", 990).pci.clone();
    let report = agent.await_verdict("degraded");
    assert_mentions(&report.finding("Straggler")["message"], &[&slow, "50% below"]);
    let labels = [("code", "Straggler"), ("pci", &slow)];
    assert_eq!(agent.metric("accelwatch_finding", &labels), Some(1.0));
    host.gpu(1).set("clock.1", 1980);
    agent.await_report("its end", |report| report.findings().is_empty());
}

#[test]
fn heat_that_no_sample_shows_is_seen_in_the_devices_own_count() {
    const NANOSECONDS_HOT: &str = "field.75";
    let host = busy_h100s(2);
    host.gpu(0).set(NANOSECONDS_HOT, 0);
    host.gpu(1).set(NANOSECONDS_HOT, 9_000_000_000_000u64);
    let agent = host.agent(QUICK);
    testbed::stays(Duration::from_secs(1), "an old total", || agent.health().findings().is_empty());
    let started = std::time::Instant::now();
    // The warning ends as soon as the count stands still, so a second look may miss it.
    let report = eventually_some("the warning", || {
        host.gpu(0).set(NANOSECONDS_HOT, started.elapsed().as_nanos());
        Some(agent.health()).filter(|report| report.verdict() == "degraded")
    });
    report.says(&["Straggler", &host.gpu(0).pci, "throttled for heat", "their 0%"]);
}

#[test]
fn devices_that_all_throttle_for_heat_warn_unless_they_are_idle() {
    let host = busy_h100s(2);
    for index in 0..2 {
        host.gpu(index).set_all([("throttle", 0x21), ("utilization", 0), ("temperature", 80)]);
    }
    host.accelwatch().config(AT_ONCE).doctor().assert("healthy", &[]);
    for index in 0..2 {
        host.gpu(index).set_all([("throttle", 0x20), ("utilization", 100), ("clock.1", 1500)]);
    }
    let report = host.scenario().config(AT_ONCE).expect("degraded", &["Overheating"; 2]);
    report.says(&["too hot", "thermal", "80 °C", "fans"]);
}
