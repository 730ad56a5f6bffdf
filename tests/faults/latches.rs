//! What ends a latch, and what does not.

use testbed::{DRIVER, Host};

use crate::*;

#[test]
fn a_first_start_only_warns_of_an_old_fault_and_a_later_load_voids_it() {
    let host = Host::h100(2);
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    host.doctor().assert("degraded", &["EarlierFault"]);
    let mut agent = host.agent("");
    agent.health().assert("degraded", &["EarlierFault"]);
    agent.terminate();
    restart(&mut agent).assert("degraded", &["EarlierFault"]);

    let reloaded = Host::h100(2);
    reloaded.gpu(0).log_xid(79, OFF_THE_BUS);
    reloaded.load_module(DRIVER);
    reloaded.agent("").health().assert("healthy", &[]);
}

#[test]
fn a_fault_while_the_agent_was_down_counts_in_full_and_outlives_a_reload() {
    let host = Host::h100(2);
    let mut agent = host.agent("");
    agent.terminate();
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    host.doctor().assert("unhealthy", &["DeviceFault"]);
    restart(&mut agent);
    host.load_module(DRIVER);
    assert!(caught_up(&host, &agent).has("DeviceFault"));
}

#[test]
fn what_was_cleared_comes_back_neither_by_a_restart_nor_by_doctor() {
    let host = Host::h100(2);
    let mut agent = host.agent(NO_SAMPLE_DUE);
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    agent.await_finding("DeviceFault");
    clear(&host);
    host.doctor().assert("healthy", &[]);
    agent.await_verdict("healthy");
    restart(&mut agent).assert("healthy", &[]);

    agent.terminate();
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    clear(&host);
    host.gpu(1).log_xid(48, "An uncorrectable double bit error");
    restart(&mut agent);
    let report = agent.health();
    assert_eq!(
        report.assert("unhealthy", &["DeviceFault"]).finding("DeviceFault")["device"],
        host.gpu(1).pci
    );
}

#[test]
fn clear_works_where_no_agent_has_ever_run() {
    let host = Host::h100(1);
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    clear(&host);
    host.doctor().assert("healthy", &[]);
}

#[test]
fn a_reset_is_proven_by_the_recovery_action_going_away() {
    let host = Host::h100(2);
    let mut agent = host.agent("");
    host.gpu(0).set("recovery_action", 1).log_xid(79, OFF_THE_BUS);
    let report = agent.await_report("both", |it| {
        it.codes() == ["RecoveryRequired"] && format!("{it:?}").contains("Xid 79")
    });
    assert_eq!(report.finding("RecoveryRequired")["remedy"], "reset", "the driver's word wins");

    // A start looks at each device, as otherwise only a rare glance does.
    for (action, verdict) in [(1, "unhealthy"), (0, "healthy")] {
        agent.terminate();
        host.gpu(0).set("recovery_action", action);
        assert_eq!(restart(&mut agent).verdict(), verdict);
    }
    assert_mentions(&agent.health()["recent"], &["0000:1b:00.0 was reset, which ends Xid 79"]);
}

#[test]
fn a_driver_that_resets_a_device_by_itself_ends_the_latch() {
    let host = Host::gaudi2(2, "1.21.0");
    let agent = host.agent("");
    host.gaudi(1).raise_event(0x2, 0);
    agent.await_finding("DeviceFault");
    host.kernel_log("accel accel0: Successfully finished resetting the device");
    caught_up(&host, &agent).assert("unhealthy", &["DeviceFault"]);
    host.kernel_log("accel accel1: Successfully finished resetting the device");
    agent.await_verdict("healthy");
}

#[test]
fn a_fault_that_calls_for_replacement_ends_with_a_new_card() {
    let host = Host::h100(2);
    let mut agent = host.agent("");
    host.gpu(1).log_xid(64, "Row Remapper Error: (0x0000000123456000)");
    agent.await_finding("DeviceNeedsReplacement");
    reboot(&host, &mut agent).assert("unhealthy", &["DeviceNeedsReplacement"]);

    host.gpu(1).set("uuid", "GPU-00000000-0000-0000-0000-00000000beef");
    reboot(&host, &mut agent).assert("healthy", &[]);
}

#[test]
fn a_third_fatal_fault_outlasts_reboots_until_it_is_cleared() {
    let host = Host::h100(2);
    let mut agent = host.agent("");
    for after_reboot in ["healthy", "healthy", "unhealthy"] {
        host.gpu(0).log_xid(119, "Timeout waiting for RPC from GSP").log_xid(79, OFF_THE_BUS);
        caught_up(&host, &agent);
        assert_eq!(reboot(&host, &mut agent).verdict(), after_reboot);
    }
    host.doctor().assert("unhealthy", &["RepeatedFaults"]);
    let text = host.run(&["doctor"]).stdout;
    assert_mentions(
        text,
        &["third fatal fault", "The node became healthy", "Xid 79 on 0000:1b:00.0"],
    );
    assert_mentions(agent.get("/").body, &["The node was rebooted, which ends Xid 79"]);
    clear(&host);
    agent.await_verdict("healthy");
}

#[test]
fn a_warning_runs_out() {
    let host = Host::h100(1);
    // A short time could run out before a busy agent has judged the record.
    let agent = host.agent("faults: {warn_for: 1h}");
    host.gpu(0).log_xid(63, "Row Remapper: New row marked for remapping");
    agent.await_verdict("degraded");
    agent.change_setting("faults", "{warn_for: 1s}");
    agent.await_report("the warning to come and go", |report| {
        report.verdict() == "healthy" && report["recent"].to_string().contains("became degraded")
    });
}
