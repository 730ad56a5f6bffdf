//! One device answers every call in time, but only just.

use testbed::{Fault, Host, Value, eventually, stays};

use crate::A_WHILE;

const SLOW: &str = "0000:1b:00.0";
const OTHER: &str = "0000:1c:00.0";

/// Time is counted in calls of the slow GPU, so that a loaded machine cannot fail the test.
#[test]
fn a_slow_gpu_does_not_hide_anothers_fault() {
    let host = Host::h100(2);
    let agent = host.agent("probe_timeout: 5s");
    let slow_calls = || host.calls().iter().filter(|call| call.scope == SLOW).count();

    host.gpu(0).fault(Fault::Slow(4000));
    host.nvml().log_calls();
    eventually("a slow call", || slow_calls() > 0);
    host.gpu(1).set("ecc_uncorrected", 5);
    let report = agent.await_verdict("unhealthy");
    assert_eq!(report.findings()[0]["device"], OTHER);
    assert!(!report.has("DriverUnresponsive"));
    // A whole sample takes more than twelve calls.
    assert!(slow_calls() <= 5, "the fault was seen after {} slow calls", slow_calls());
}

#[test]
fn an_old_sample_is_not_health_and_the_other_gpu_stays_fresh() {
    let host = Host::h100(2);
    let agent = host.agent("probe_timeout: 6s");

    // Far enough from the deadline that a busy machine does not make it a hang.
    host.gpu(0).fault(Fault::Slow(2500));
    let report = agent.await_report("the sample to expire", |it| it.has("DeviceUnreadable"));
    report.assert("unknown", &["DeviceUnreadable"]).says(&[SLOW, "too old"]);
    assert_eq!(report.device(SLOW)["temperature_celsius"], Value::Null);
    assert_eq!(agent.metric("accelwatch_device_temperature_celsius", &[("pci", SLOW)]), None);
    host.gpu(1).set("temperature", 60);
    agent.await_report("a new reading", |it| it.device(OTHER)["temperature_celsius"] == 60.0);

    host.gpu(0).heal();
    assert_eq!(agent.await_verdict("healthy").device(SLOW)["temperature_celsius"], 41.0);
    eventually("one child for both again", || agent.children().len() == 1);
}

#[test]
fn a_gpu_that_is_slow_but_keeps_up_is_healthy_and_its_own_fault_is_seen() {
    let host = Host::h100(2);
    let agent = host.agent("probe_timeout: 8s");

    // Just over half of the deadline counts as slow, and leaves the most room for a busy machine.
    host.gpu(0).fault_in("nvmlDeviceGetTemperature", Fault::Slow(4500));
    eventually("it to be isolated", || agent.log().contains("the device is slow"));
    stays(3 * A_WHILE, "a healthy node", || agent.health().verdict() == "healthy");
    host.gpu(0).set("ecc_uncorrected", 5);
    assert_eq!(agent.await_verdict("unhealthy").findings()[0]["device"], SLOW);
}

#[test]
fn doctor_still_checks_the_runtime_beside_a_slow_gpu() {
    let host = Host::h100(2);
    host.gpu(0).fault_in("nvmlDeviceGetTemperature", Fault::Slow(3000));
    host.cuda().fault_in("cuInit", Fault::Fail(803));
    let report = host.accelwatch().config("probe_timeout: 5s").doctor();
    report.assert("unhealthy", &["RuntimeInitFailed"]);
}
