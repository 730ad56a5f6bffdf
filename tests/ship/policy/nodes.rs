//! What a token may change on a Node.

use super::*;

const TAINTED: &str = "accelwatch.io/tainted";

pub fn only_its_own_keys(agent: &Token, node: &str) {
    let status = &format!("{node}/status");
    agent.assert_allowed(node, label("accelwatch.io/nvidia.driver", Some("550.54.15")));
    agent.assert_allowed(node, label("accelwatch.io/remedy", Some("reboot")));
    agent.assert_refused(node, label("accelwatch.io/remedy", Some("wipe")), "a known value");
    agent.assert_allowed(node, annotation("accelwatch.io/tainted", Some("1")));
    agent.assert_allowed(node, annotation("accelwatch.io/clear", None));
    agent.assert_allowed(status, condition("AcceleratorsHealthy"));
    let suspicion = |size| annotation("accelwatch.io/suspicion", Some(&"x".repeat(size)));
    agent.assert_allowed(node, suspicion(4096));
    agent.assert_refused(node, suspicion(4097), "at most 4096");
    for key in ["theirs", "accelwatch.io/paused", "require.accelwatch.io/devices"] {
        agent.assert_refused(node, label(key, Some("1")), "own labels");
    }
    agent.assert_refused(status, label("kubernetes.io/hostname", None), "own labels");
    agent.assert_refused(status, annotation("theirs", None), "own annotations");
    agent.assert_refused(node, annotation("accelwatch.io/test", Some("1")), "own annotations");
    agent.assert_refused(node, annotation("accelwatch.io/clear", Some("2")), "own annotations");
    // It answers a request for a hold, a silence or a pause, and can neither make nor change one.
    agent.assert_allowed(node, annotation("accelwatch.io/request", None));
    agent.assert_allowed(node, annotation("accelwatch.io/answer", Some("1")));
    for target in [node, status] {
        agent.assert_refused(
            target,
            annotation("accelwatch.io/request", Some("2")),
            "own annotations",
        );
    }
    agent.assert_refused(node, json!({"metadata": {"finalizers": ["a.example/b"]}}), "finalizers");
    agent.assert_refused(node, json!({"spec": {"providerID": "x"}}), "in spec");
    agent.assert_refused(status, json!({"status": {"capacity": {"cpu": "1"}}}), "in status");
    agent.assert_refused(status, condition("Ready"), "own condition");
    let no_ready = json!({"status": {"conditions": [{"type": "Ready", "$patch": "delete"}]}});
    agent.assert_refused(status, no_ready, "own condition");
}

pub fn only_its_own_taints(agent: &Token, node: &str) {
    agent.assert_allowed(node, taints(&["theirs", OURS], "NoSchedule"));
    agent.assert_allowed(node, taints(&["theirs", STARTUP, OURS], "PreferNoSchedule"));
    agent.assert_refused(node, taints(&["theirs", OURS], "NoExecute"), "none that evicts");
    agent.assert_refused(node, taints(&["theirs", "new"], "NoSchedule"), "may add only");
    agent.assert_refused(node, taints(&[OURS], "NoSchedule"), "may remove only");
}

pub fn only_its_own_cordon(agent: &Token, node: &Node) {
    let mark = annotation("accelwatch.io/cordoned", Some("1"));
    let uncordon = json!({"spec": {"unschedulable": null}});
    node.set_cordon(true);
    // The server may judge a patch against its cached Node.
    eventually("the cordon", || agent.refusal(&node.name, &uncordon).is_some());
    agent.assert_refused(&node.name, uncordon.clone(), "neither lift nor claim");
    agent.assert_refused(&node.name, mark.clone(), "neither lift nor claim");
    agent.assert_allowed(&node.name, label("accelwatch.io/action", Some("cordon")));
    node.patch(mark);
    eventually("its own cordon", || agent.refusal(&node.name, &uncordon).is_none());
}

pub fn no_taint_that_another_set_with_our_key(agent: &Token, node: &Node) {
    const WHY: &str = "neither lift nor claim a taint";
    let (lift, mark) = (taints(&["theirs"], "NoSchedule"), annotation(TAINTED, Some("1")));
    let is_refused = |patch| agent.refusal(&node.name, patch).is_some_and(|why| why.contains(WHY));
    node.patch(taints(&["theirs", OURS], "NoSchedule"));
    eventually("the taint", || is_refused(&lift));
    assert!(is_refused(&mark));
    node.patch(mark.clone());
    eventually("its own taint", || agent.refusal(&node.name, &lift).is_none());
    node.patch(taints(&["theirs", OURS], "NoExecute"));
    eventually("the taint that evicts", || is_refused(&lift));
}

/// Turns one of the GPU Operator's pods off or on, as the agent does.
fn turn(pod: &str, value: &str) -> Value {
    let key = format!("nvidia.com/gpu.deploy.{pod}");
    let mut patch = label(&key, Some(value));
    let saved = (value == "false").then(|| format!("{key}=true"));
    patch["metadata"]["annotations"]["accelwatch.io/operator-labels"] = json!(saved);
    patch
}

pub fn without_repair_it_only_puts_the_operators_labels_back(agent: &Token, node: &Node) {
    node.patch(turn("driver", "true"));
    node.patch(turn("nvsm", "true"));
    node.patch(turn("dcgm", "false"));
    eventually("a label to be put back", || {
        agent.refusal(&node.name, &turn("dcgm", "true")).is_none()
    });
    agent.assert_refused(&node.name, turn("nvsm", "false"), "own labels");
    let made_up =
        annotation("accelwatch.io/operator-labels", Some("nvidia.com/gpu.deploy.client=true"));
    agent.assert_refused(&node.name, made_up, "may save only");
}

pub fn with_repair_it_turns_off_the_operators_pods_but_not_the_driver(agent: &Token, node: &Node) {
    eventually("repair to be on", || agent.refusal(&node.name, &turn("nvsm", "false")).is_none());
    agent.assert_refused(&node.name, turn("driver", "false"), "own labels");
    agent.assert_refused(
        &node.name,
        label("nvidia.com/gpu.deploy.nvsm", Some("false")),
        "own labels",
    );
}
