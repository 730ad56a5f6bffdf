//! Orders from a laptop, with `--node`.

use testbed::assert_mentions;

use crate::*;

const REQUEST: &str = "accelwatch.io/request";
const HELD: &str = "accelwatch.io/held";

#[track_caller]
fn ask(node: &str, line: &str, code: i32, words: &[&str]) {
    let laptop = Host::empty();
    let admin = laptop.accelwatch().env("KUBECONFIG", Cluster::shared().kubeconfig());
    let output = admin.run(&line.split(' ').chain(["--node", node]).collect::<Vec<_>>());
    assert_eq!(output.code, code, "{line}: {output:?}");
    assert_mentions(output.stdout + &output.stderr, words);
}

#[test]
fn a_held_node_stays_out_and_is_watched_until_it_is_released() {
    // A person's hold waits for no budget.
    let mut worker = Worker::start("kubernetes: {max_unavailable: 0}");
    let name = &worker.node.name.clone();
    let release = format!("`accelwatch release --node {name}`");
    ask(name, "release", 1, &["not held"]);
    ask(name, "hold --reason burn-in --timeout 1m", 0, &[&release]);
    assert!(worker.node.is_cordoned() && worker.agent.holds("libnvidia-ml"));
    assert_eq!(worker.agent.metric("accelwatch_held", &[]), Some(1.0));
    let user =
        Cluster::shared().kubectl(&["auth", "whoami", "-o=jsonpath={.status.userInfo.username}"]);
    assert_mentions(worker.await_event("AdminOrder"), &[&format!("held by {user}: burn-in")]);
    eventually("the Node to show it", || {
        worker.node.annotation(HELD).is_some_and(|it| it.contains("burn-in"))
            && worker.node.condition()["message"].to_string().contains(&release)
    });
    let report = worker.host.doctor();
    assert!(report.assert("healthy", &[]).has("Held") && report["hold"]["by"] == user);

    worker.node.set_cordon(false);
    assert_mentions(worker.await_event("CordonedAgain"), &[&release]);
    worker.agent.kill();
    worker.host.reboot();
    worker.agent.restart();
    worker.assert_stays_cordoned(true);
    worker.break_driver();
    worker.await_condition("False");
    worker.repair();
    worker.await_condition("True");

    // Losing the hold is no release.
    std::fs::remove_file(worker.host.state_dir().join("control.json")).unwrap();
    assert_eq!(worker.await_condition("Unknown")["reason"], "HoldUnknown");
    assert!(worker.node.is_cordoned() && worker.node.annotation(HELD).is_some());
    ask(name, "release", 0, &["healthy"]);
    worker.await_release();
    eventually("the annotation to go", || worker.node.annotation(HELD).is_none());
}

#[test]
fn each_order_works_from_afar_and_doctor_agrees_with_the_agent() {
    let worker = Worker::with(Host::h100(2), Cluster::shared().node(), "require: {devices: 3}");
    let (name, pci) = (&worker.node.name, worker.host.gpu(0).pci);
    worker.await_cordon();
    worker.label("require.accelwatch.io/devices", Some("2"));
    worker.await_release();
    let doctor = || worker.host.accelwatch().config("require: {devices: 3}").doctor();
    eventually("the agent to store the label for doctor", || doctor().verdict() == "healthy");
    assert!(doctor().assert("healthy", &[]).findings().is_empty());

    worker.host.gpu(1).log_xid(64, "Row Remapper Error");
    let advice = format!("`accelwatch clear --device {} --node {name}`", worker.host.gpu(1).pci);
    assert_mentions(worker.await_event("DeviceNeedsReplacement"), &[&advice]);
    eventually("the advice", || worker.node.condition()["message"].to_string().contains(&advice));
    let last_fault = || worker.node.annotation("accelwatch.io/last-fault");
    let first = testbed::eventually_some("the Node to show the fault", last_fault);
    worker.host.gpu(0).log_xid(119, "Timeout waiting for RPC from GSP!");
    eventually("the Node to show the next", || last_fault().is_some_and(|it| it != first));
    ask(
        name,
        &format!("clear --device {pci}"),
        0,
        &["xid 119", "unhealthy: DeviceNeedsReplacement"],
    );
    ask(name, "silence DeviceNeedsReplacement --for 1h", 0, &["The node is healthy"]);
    ask(name, "silence Nonsense", 3, &["no finding code"]);
    ask(name, "unsilence", 0, &["The node is unhealthy"]);
    ask(name, "clear", 0, &["xid 64", "The node is healthy"]);
    ask(name, "clear", 0, &["Nothing to clear"]);

    ask(name, "pause --for 1h --timeout 1m", 0, &["No process of accelwatch holds a device"]);
    assert!(!worker.agent.holds("libnvidia-ml"));
    ask(name, "hold", 1, &["stays in service while the agent is paused"]);
    worker.label("accelwatch.io/paused", Some("true"));
    eventually("the local resume to see the label", || worker.host.run(&["resume"]).code == 1);
    assert!(doctor().has("Paused"));
    ask(name, "resume", 0, &["label accelwatch.io/paused is removed"]);
    worker.await_cordon();
    assert!(worker.node.events().iter().all(|event| event["reason"] != "WriteUndone"));
}

#[test]
fn an_order_that_reaches_no_agent_fails_and_never_acts_later() {
    ask("no-such-node", "hold", 3, &["there is no Node"]);
    ask(&Cluster::shared().node().name, "clear --timeout 100ms", 3, &["no agent has reported"]);

    let mut worker = Worker::start("");
    worker.agent.kill();
    ask(&worker.node.name, "hold --timeout 1s", 3, &["has not answered", "withdrawn"]);
    assert_eq!(worker.node.annotation(REQUEST), None);

    // A later release's narrower order must not be taken for a wider one.
    let request = json!({"id": "7", "by": "x", "wait": {"secs": 1, "nanos": 0}, "order": {"clear": {"port": 1}}});
    worker.node.patch(json!({"metadata": {"annotations": {REQUEST: request.to_string()}}}));
    worker.agent.restart();
    let answer =
        testbed::eventually_some("the answer", || worker.node.annotation("accelwatch.io/answer"));
    assert_mentions(answer, &["failed", "unknown field"]);
    assert!(!worker.agent.health().has("Held"));
}
