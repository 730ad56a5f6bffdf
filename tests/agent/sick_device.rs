//! The library hangs or crashes on one device.

use testbed::{Agent, Fault, Host, Value, eventually, is_running, stays};

use crate::{A_WHILE, library_starts, metrics::promtool_accepts, stuck};

const SICK: &str = "0000:1c:00.0";
const SHORT_DEADLINE: &str = "probe_timeout: 1s";

fn temperature(agent: &Agent, pci: &str) -> Option<f64> {
    agent.metric("accelwatch_device_temperature_celsius", &[("pci", pci)])
}

fn only_that_device_is_blamed_and_the_others_go_on(function: &str, fault: Fault) {
    let host = Host::h100(4);
    let agent = host.agent(SHORT_DEADLINE);

    host.gpu(1).fault_in(function, fault);
    assert_eq!(agent.await_finding("DriverUnresponsive")["device"], SICK);
    let report = agent.health();
    report.assert("unhealthy", &["DriverUnresponsive"]);
    assert_eq!(report.device(SICK)["temperature_celsius"], Value::Null);
    assert_eq!(temperature(&agent, SICK), None);
    promtool_accepts(&host, &agent);

    for celsius in [60.0, 61.0] {
        for other in [host.gpu(0), host.gpu(3)] {
            other.set("temperature", celsius);
            eventually("a new reading", || temperature(&agent, &other.pci) == Some(celsius));
        }
    }
    stays(3 * A_WHILE, "the finding, with few children", || {
        agent.health().has("DriverUnresponsive") && agent.children().len() <= 4
    });

    host.gpu(1).heal();
    agent.await_verdict("healthy");
    eventually("its readings", || temperature(&agent, SICK) == Some(41.0));
    eventually("no zombie", || agent.children().into_iter().all(is_running));
}

#[test]
fn one_call_hangs() {
    only_that_device_is_blamed_and_the_others_go_on("nvmlDeviceGetPowerUsage", Fault::Hang);
}

#[test]
fn every_call_hangs() {
    only_that_device_is_blamed_and_the_others_go_on("*", Fault::Hang);
}

#[test]
fn one_call_crashes() {
    only_that_device_is_blamed_and_the_others_go_on("nvmlDeviceGetPowerUsage", Fault::Crash);
}

#[test]
fn every_call_crashes() {
    only_that_device_is_blamed_and_the_others_go_on("*", Fault::Crash);
}

#[test]
fn no_route_waits_for_a_hanging_call() {
    let host = Host::h100(2);
    let (agent, _) = stuck(&host);

    for route in ["/metrics", "/livez", "/readyz", "/health", "/"] {
        assert_eq!(agent.get(route).status, 200, "{route}");
    }
}

#[test]
fn doctor_names_the_device_and_reads_the_others() {
    for fault in [Fault::Hang, Fault::Crash] {
        let host = Host::h100(3);
        host.gpu(1).fault_in("nvmlDeviceGetUtilizationRates", fault);
        let report = host.accelwatch().config(SHORT_DEADLINE).doctor();

        report.assert("unhealthy", &["DriverUnresponsive"]);
        assert_eq!(report.finding("DriverUnresponsive")["device"], SICK);
        assert_eq!(report.device("0000:1d:00.0")["temperature_celsius"], 41.0);
    }
}

#[test]
fn a_start_that_hangs_or_crashes_is_the_drivers_fault() {
    for fault in [Fault::Hang, Fault::Crash] {
        let host = Host::h100(2);
        host.nvml().fault_in("nvmlInit", fault);
        let report = host.accelwatch().config("probe_timeout: 500ms").doctor();
        report.assert("unhealthy", &["DriverUnresponsive"]);
    }
}

#[test]
fn the_deadline_is_for_one_call_and_not_for_the_sample() {
    let host = Host::h100(8);
    host.nvml().fault_in("nvmlDeviceGetPowerUsage", Fault::Slow(500));
    host.accelwatch().config("probe_timeout: 3s").doctor().assert("healthy", &[]);
}

#[test]
fn a_hang_that_a_fresh_child_does_not_repeat_is_no_evidence() {
    let host = Host::h100(2);
    let agent = host.agent("probe_timeout: 2s");

    // The successor is held at its start until the device has recovered.
    host.nvml().log_calls().fault_in("nvmlInit", Fault::Hang);
    host.gpu(1).fault_in("nvmlDeviceGetPowerUsage", Fault::Hang);
    eventually("a fresh child", || library_starts(&host) > 0);
    host.gpu(1).heal().set("temperature", 50);
    host.nvml().heal();

    agent.await_report("its next reading", |report| {
        assert_ne!(report.verdict(), "unhealthy");
        report.device(SICK)["temperature_celsius"] == 50.0
    });
}

#[test]
fn when_every_device_hangs_each_is_named_and_has_one_child_at_most() {
    let host = Host::h100(3);
    let agent = host.agent(SHORT_DEADLINE);

    host.nvml().fault_in("nvmlDeviceGetPowerUsage", Fault::Hang);
    agent.await_report("three findings", |report| {
        report.codes_of("critical") == ["DriverUnresponsive"; 3]
    });
    stays(2 * A_WHILE, "few children", || agent.children().len() <= 3 + 2);
    host.nvml().heal();
    agent.await_verdict("healthy");
}

#[test]
fn a_device_that_answers_that_it_is_lost_is_missing() {
    let host = Host::h100(3);
    let agent = host.agent("");

    host.gpu(1).fault(Fault::Fail(15));
    assert_eq!(agent.await_finding("DeviceMissing")["device"], SICK);
    assert_eq!(temperature(&agent, SICK), None);
    host.gpu(2).set("temperature", 60);
    eventually("a new reading", || temperature(&agent, "0000:1d:00.0") == Some(60.0));
}

#[test]
fn old_readings_do_not_outlast_a_library_that_hangs_at_its_restart() {
    let host = Host::h100(1);
    let agent = host.agent("probe_timeout: 3s");
    host.nvml().fault_in("nvmlInit", Fault::Hang);
    for child in agent.children() {
        crate::signal(child, rustix::process::Signal::KILL);
    }

    let report = agent.await_report("doubt", |report| report.verdict() != "healthy");
    assert_eq!((report.verdict(), report.codes()), ("unknown", vec!["SamplePending"]));
    assert_eq!(report.devices()[0]["temperature_celsius"], Value::Null);
    host.nvml().heal();
    agent.await_verdict("healthy");
}
