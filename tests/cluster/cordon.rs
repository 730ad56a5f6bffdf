//! Taking a node out, and putting it back.

use std::time::Instant;

use crate::*;

#[test]
fn a_mismatch_keeps_pods_away_until_it_is_repaired() {
    let worker = Worker::start("interval: 1h");
    worker.break_driver();
    worker.await_cordon();

    // On a busy server, an earlier condition says that the node waits for a slot.
    let condition = worker.await_message("accelwatch cordoned it");
    assert_eq!(condition["status"], "False");
    assert_eq!(condition["reason"], MISMATCH);
    for word in [DRIVER, NEW_DRIVER, "Fix:", "accelwatch.io/paused=true"] {
        assert!(condition["message"].as_str().unwrap().contains(word), "{word} in {condition}");
    }
    assert!(worker.await_event(MISMATCH).contains(NEW_DRIVER));
    assert!(worker.await_event("Cordoned").contains(MISMATCH));
    assert_eq!(worker.node.get()["status"]["conditions"].as_array().unwrap().len(), 2);
    eventually("the gauge", || worker.gauge("out_since_timestamp_seconds") > 0.0);
    eventually("the library to be let go", || !worker.agent.holds("libnvidia-ml"));
    let pod = worker.node.pod();
    eventually("the pod to be refused", || pod.is_unschedulable());

    worker.repair();
    worker.await_release();
    eventually("the pod to be bound", || pod.is_bound());
    assert_eq!(worker.node.annotation(CORDONED), None);
    worker.await_event("Released");
    let holders = || slot_holders(Cluster::shared(), &worker.node.namespace);
    eventually("the slot to be freed", || holders().is_empty());
}

#[test]
fn a_taint_keeps_pods_away_and_leaves_other_taints_alone() {
    let worker = Worker::start("interval: 1h\nkubernetes: {action: taint}");
    let theirs = json!([{"key": "example.com/theirs", "value": "1", "effect": "NoExecute",
                         "timeAdded": "2024-01-01T00:00:00Z"}]);
    worker.node.patch(json!({"spec": {"taints": theirs}}));
    worker.break_driver();
    worker.await_taints(&["example.com/theirs:NoExecute", HARD_TAINT]);
    assert!(
        !worker.node.is_cordoned() && worker.node.annotation("accelwatch.io/tainted").is_some()
    );
    worker.await_event("Tainted");
    let tolerant = json!({"tolerations": [{"key": "example.com/theirs", "operator": "Exists"}]});
    let pod = worker.node.pod_with(tolerant);
    eventually("the pod to be refused", || pod.is_unschedulable());

    worker.repair();
    eventually("the pod to be bound", || pod.is_bound());
    assert_eq!(worker.node.get()["spec"]["taints"], theirs);
}

#[test]
fn the_cordon_is_the_first_write_to_the_node_and_follows_one_slot() {
    // Other writes wait only this long for the cordon, so one that overtakes a slower cordon is no fault.
    const HEAD_START: Duration = Duration::from_secs(2);
    let requests = testbed::eventually_some("a cordon within its head start", || {
        let worker = Worker::start("");
        worker.await_first_writes();
        await_rest(|| worker.node.writes().len());
        let (before, began) = (worker.node.requests().len(), Instant::now());
        worker.break_driver();
        worker.await_cordon();
        let was_slow = began.elapsed() >= HEAD_START;
        worker.await_event("Cordoned");

        let requests = worker.node.requests().split_off(before);
        let cordon = requests.iter().position(|it| it.body["spec"]["unschedulable"] == true);
        let was_overtaken = cordon.is_some_and(|place| place > 2);
        (!(was_slow && was_overtaken)).then_some(requests)
    });
    let verbs: Vec<_> = requests.iter().take(3).map(|request| request.verb.as_str()).collect();
    assert_eq!(verbs, ["list", "create", "patch"]);
    assert_eq!(requests[2].body["spec"], json!({"unschedulable": true}));
    assert!(requests[2].body["metadata"]["annotations"][CORDONED].is_string());
}

#[test]
fn a_steady_node_causes_no_write_even_across_a_restart() {
    let mut worker = Worker::start("");
    worker.await_first_writes();
    for is_broken in [false, true] {
        if is_broken {
            worker.break_driver();
            worker.await_message("accelwatch cordoned it");
            worker.await_label("nvidia.library", NEW_DRIVER);
            worker.await_event("Cordoned");
            worker.await_event(MISMATCH);
        }
        await_rest(|| worker.node.requests().len());
        let writes = worker.node.writes().len();
        worker.host.gpu(0).set("temperature", 55);
        worker.label("example.com/unrelated", Some(&is_broken.to_string()));
        worker.agent.restart();
        stays(A_WHILE, "no write", || worker.node.writes().len() == writes);
    }
    assert!(worker.agent.terminate().success());
    assert!(worker.node.is_cordoned());
}

#[test]
fn a_kill_at_any_point_ends_the_same_with_no_uncordon_between() {
    let mut worker = Worker::start("");
    let uncordons = |worker: &Worker| {
        let lifts = |body: &Value| body["spec"].get("unschedulable").is_some_and(Value::is_null);
        worker
            .node
            .writes()
            .iter()
            .filter(|write| write.status == 200 && lifts(&write.body))
            .count()
    };
    let kill_after_each_write = |worker: &mut Worker, is_done: fn(&Worker) -> bool| {
        while !is_done(worker) {
            let writes = worker.node.writes().len();
            eventually("a write", || worker.node.writes().len() > writes || is_done(worker));
            worker.agent.respawn();
        }
    };
    let holders = |worker: &Worker| slot_holders(Cluster::shared(), &worker.node.namespace);

    worker.break_driver();
    worker.agent.respawn();
    kill_after_each_write(&mut worker, |worker| worker.node.condition()["status"] == "False");
    worker.await_cordon();
    worker.assert_stays_cordoned(true);
    assert_eq!((uncordons(&worker), holders(&worker)), (0, vec![worker.node.name.clone()]));

    worker.repair();
    kill_after_each_write(&mut worker, |worker| !worker.node.is_cordoned());
    eventually("the slot to be freed", || holders(&worker).is_empty());
    assert_eq!((uncordons(&worker), worker.node.annotation(CORDONED)), (1, None));
}

#[test]
fn a_node_stays_out_until_it_has_been_fit_for_long_enough() {
    let worker = Worker::start("recover_after: 1h");
    worker.break_driver();
    worker.await_cordon();
    worker.await_condition("False");
    worker.repair();
    worker.await_condition("True");
    worker.assert_stays_cordoned(true);
}

#[test]
fn blindness_neither_takes_a_node_out_nor_puts_it_back() {
    let worker = Worker::start("");
    worker.host.unload_module();
    worker.await_condition("Unknown");
    worker.assert_stays_cordoned(false);

    worker.break_driver();
    worker.host.load_module(DRIVER);
    worker.await_cordon();
    worker.host.unload_module();
    worker.await_condition("Unknown");
    worker.assert_stays_cordoned(true);
}

#[test]
fn a_change_of_action_converts_or_lifts_the_mark() {
    let mut worker = Worker::start("");
    let holders = |worker: &Worker| slot_holders(Cluster::shared(), &worker.node.namespace);
    worker.break_driver();
    worker.await_cordon();

    // No slot is needed for a node that is out already.
    worker.reconfigure("kubernetes: {action: taint, max_unavailable: 0}");
    worker.await_taints(&[HARD_TAINT]);
    assert!(!worker.node.is_cordoned() && worker.node.annotation(CORDONED).is_none());

    worker.reconfigure("kubernetes: {action: cordon, max_unavailable: 0}");
    worker.await_cordon();
    assert!(worker.node.taints().is_empty() && holders(&worker).len() == 1);

    worker.reconfigure("kubernetes: {action: report}");
    worker.await_release();
    eventually("the slot to be freed", || holders(&worker).is_empty());
    assert_eq!(worker.await_condition("False")["reason"], MISMATCH);
}

#[test]
fn the_startup_taint_stays_until_the_node_is_first_fit() {
    let (host, node) = (Host::h100(1), Cluster::shared().node());
    node.patch(json!({"spec": {"taints": [{"key": "example.com/new", "effect": "NoSchedule"}]}}));
    host.unload_module().set_uptime(Duration::from_secs(30));
    let config = "recover_after: 1h\nkubernetes: {startup_taint: example.com/new}";
    let worker = Worker::with(host, node, config);
    worker.await_condition("Unknown");
    stays(A_WHILE, "the taint", || worker.node.taints() == ["example.com/new:NoSchedule"]);
    assert_eq!(worker.gauge("startup_taint"), 1.0);

    worker.host.load_module(DRIVER);
    worker.await_taints(&[]);
    eventually("the gauge", || worker.gauge("startup_taint") == 0.0);
}
