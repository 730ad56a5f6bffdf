//! Admins and operators at work on a node.

use crate::*;

const PAUSED: &str = "accelwatch.io/paused";
const UPGRADE: &str = "nvidia.com/gpu-driver-upgrade-state";
const LIBRARY: &str = "libnvidia-ml";

impl Worker<'_> {
    /// A fault that leaves no trace on the device.
    fn latch_a_fault(&self) {
        self.host.gpu(0).log_xid(119, "Timeout waiting for RPC from GSP!");
        self.await_cordon();
    }
}

#[test]
fn an_admins_cordon_is_neither_claimed_nor_lifted() {
    let worker = Worker::start("");
    worker.node.set_cordon(true);
    // An agent that has not yet seen the cordon may take a slot for a moment.
    eventually("the agent to see the cordon", || {
        worker.agent.metric("accelwatch_kubernetes_node_out", &[("by", "other")]) == Some(1.0)
    });
    worker.break_driver();
    worker.await_condition("False");
    assert_eq!(worker.node.annotation(CORDONED), None);
    assert!(slot_holders(Cluster::shared(), &worker.node.namespace).is_empty());
    worker.repair();
    worker.await_condition("True");
    worker.assert_stays_cordoned(true);
}

#[test]
fn our_stale_annotation_does_not_make_a_later_cordon_ours() {
    let mut worker = Worker::start("");
    worker.break_driver();
    worker.await_cordon();
    worker.agent.kill();
    worker.node.set_cordon(false);
    worker.node.set_cordon(true);
    worker.repair();

    worker.agent.restart();
    eventually("the annotation to go", || worker.node.annotation(CORDONED).is_none());
    worker.assert_stays_cordoned(true);
}

#[test]
fn an_uncordon_is_undone_while_the_fault_stands() {
    let worker = Worker::start("interval: 1h");
    worker.break_driver();
    worker.await_cordon();
    worker.node.set_cordon(false);
    worker.await_cordon();
    assert!(worker.await_event("CordonedAgain").contains(PAUSED));
    assert_eq!(slot_holders(Cluster::shared(), &worker.node.namespace).len(), 1);
}

#[test]
fn an_uncordon_clears_a_latch_each_time() {
    let mut worker = Worker::start("");
    for _ in 0..2 {
        worker.latch_a_fault();
        worker.await_condition("False");
        worker.node.set_cordon(false);
        worker.await_condition("True");
        // The fault's end is stored in the background, and a kill could come before that.
        worker.agent.terminate();
        worker.agent.restart();
        worker.assert_stays_cordoned(false);
        assert_eq!(worker.node.annotation(CORDONED), None);
    }
    assert!(worker.node.events().iter().all(|event| event["reason"] != "CordonedAgain"));
}

#[test]
fn the_clear_annotation_clears_a_latch_each_time_it_is_set() {
    let worker = Worker::start("");
    for _ in 0..2 {
        worker.latch_a_fault();
        worker.assert_stays_cordoned(true);
        worker.node.patch(json!({"metadata": {"annotations": {"accelwatch.io/clear": "true"}}}));
        worker.await_release();
        assert_eq!(worker.node.annotation("accelwatch.io/clear"), None);
    }
}

#[test]
fn the_paused_label_stops_cordons_and_releases_and_frees_the_library() {
    let mut worker = Worker::start("");
    worker.label(PAUSED, Some("true"));
    eventually("the library to be let go", || !worker.agent.holds(LIBRARY));
    worker.break_driver();
    worker.agent.restart();
    worker.assert_stays_cordoned(false);

    worker.label(PAUSED, None);
    worker.await_cordon();
    worker.label(PAUSED, Some("true"));
    worker.agent.await_finding("Paused");
    worker.repair();
    worker.assert_stays_cordoned(true);
    assert!(!worker.agent.holds(LIBRARY));

    worker.label(PAUSED, Some("false"));
    worker.await_release();
}

#[test]
fn pause_keeps_our_cordon_through_a_reboot() {
    let mut worker = Worker::start("");
    worker.break_driver();
    worker.await_cordon();
    assert_eq!(worker.host.run(&["pause"]).code, 0);
    worker.agent.kill();
    worker.host.reboot();
    worker.agent.restart();
    worker.assert_stays_cordoned(true);
    assert_eq!(worker.host.run(&["resume"]).code, 0);
    worker.await_release();
}

#[test]
fn with_manual_release_only_an_admin_puts_the_node_back() {
    let worker = Worker::start("kubernetes: {release: manual}");
    worker.break_driver();
    worker.await_cordon();
    worker.await_condition("False");
    worker.repair();
    assert!(worker.await_condition("True")["message"].as_str().unwrap().contains("by hand"));
    worker.assert_stays_cordoned(true);

    worker.node.set_cordon(false);
    let holders = || slot_holders(Cluster::shared(), &worker.node.namespace);
    eventually("the slot to be freed", || holders().is_empty());
    assert_eq!(worker.node.annotation(CORDONED), None);
}

#[test]
fn an_operators_upgrade_causes_no_cordon_and_finds_the_library_free() {
    let worker = Worker::start("driver_grace: 0s");
    worker.label(UPGRADE, Some("upgrade-required"));
    stays(A_WHILE, "sampling while the upgrade is queued", || worker.agent.holds(LIBRARY));

    worker.label(UPGRADE, Some("cordon-required"));
    eventually("the library to be let go", || !worker.agent.holds(LIBRARY));
    let pass_through = |state| {
        worker.label(UPGRADE, Some(state));
        stays(A_WHILE / 2, state, || !worker.agent.holds(LIBRARY));
    };
    worker.break_driver();
    pass_through("drain-required");
    worker.host.unload_module();
    pass_through("pod-restart-required");
    worker.repair();
    pass_through("validation-required");

    worker.label(UPGRADE, Some("upgrade-done"));
    eventually("sampling again", || worker.agent.holds(LIBRARY));
    worker.await_condition("True");
    assert!(
        worker.node.writes().iter().all(|write| write.body["spec"].get("unschedulable").is_none())
    );
    worker.await_label("nvidia.driver", NEW_DRIVER);
}

#[test]
fn an_upgrade_that_fails_or_drags_on_is_no_excuse() {
    for (limit, last_state) in [("1h", "upgrade-failed"), ("3s", "validation-required")] {
        let worker = Worker::start(&format!("planned_change_limit: {limit}"));
        worker.label("nvidia.com/gpu.deploy.dcgm", Some("paused-for-driver-upgrade"));
        // A busy machine could miss the short one.
        if limit == "1h" {
            worker.agent.await_finding("PlannedChange");
        }
        worker.break_driver();
        worker.label(UPGRADE, Some(last_state));
        worker.await_cordon();
    }
}

#[test]
fn a_restart_with_no_api_server_does_not_begin_an_upgrades_time_again() {
    let (mut worker, proxy) = Worker::behind_proxy(|_| {});
    let clocks = worker.host.state_dir().join("clocks.json");
    let timer = || {
        let stored: Value = std::fs::read_to_string(&clocks).ok()?.parse().unwrap();
        let mut timers = stored["first_seen"].as_object().unwrap().iter();
        timers.find(|(key, _)| key.contains("drain-required")).map(|(_, since)| since.clone())
    };
    worker.label(UPGRADE, Some("drain-required"));
    let since = testbed::eventually_some("the step's timer", timer);

    proxy.disturb(&["/nodes"], testbed::Trouble::NoAnswer);
    worker.agent.restart();
    worker.agent.await_verdict("healthy");
    stays(A_WHILE, "the timer", || timer().as_ref() == Some(&since));

    // Once the Node shows that the step is over, the timer goes.
    worker.label(UPGRADE, None);
    proxy.restore();
    eventually("the timer's end", || timer().is_none());
}

#[test]
fn a_hardware_fault_counts_during_an_upgrade_and_outlasts_the_operators_uncordon() {
    let worker = Worker::start("");
    worker.label(UPGRADE, Some("uncordon-required"));
    worker.agent.await_finding("PlannedChange");
    worker.latch_a_fault();
    worker.node.set_cordon(false);
    worker.await_event("CordonedAgain");
}
