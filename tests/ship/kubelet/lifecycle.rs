//! Install, upgrade and uninstall.

use std::fs;

use testbed::{Value, binary, command, eventually, eventually_some, json, succeed};

use super::bed::{Bed, DEAD_NODE, IMAGE, NODE};
use crate::{
    helm::{NAMESPACE, chart},
    token::{Token, server},
};

fn helm(bed: &Bed, args: &[&str]) {
    succeed(bed.cluster.tool("helm").args(args).args(["--namespace", NAMESPACE]));
}

pub fn install(bed: &Bed) {
    // There is no kube-proxy here, so the pod reaches the API server on the node's loopback.
    let server = server(&bed.cluster);
    let values = json!({
        "image": {"repository": IMAGE.split(':').next(), "pullPolicy": "Never"},
        "hostRoot": bed.host.root(),
        "stateDir": bed.host.state_dir(),
        "hostNetwork": true,
        "env": [
            {"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"},
            {"name": "KUBERNETES_SERVICE_PORT", "value": server.rsplit(':').next()},
        ],
        "config": {"interval": "1s", "recover_after": "1s"},
    });
    let file = bed.dir.join("values.json");
    fs::write(&file, values.to_string()).unwrap();
    let (chart, file) = (chart().display().to_string(), file.display().to_string());
    helm(bed, &["install", "accelwatch", &chart, "--create-namespace", "--values", &file]);
    eventually_some("a ready agent", || bed.ready_agent());
}

/// Adds these values, and waits for the agent that has them.
pub fn upgrade(bed: &Bed, values: &Value) {
    let old = bed.ready_agent().unwrap()["metadata"]["uid"].take();
    let file = bed.dir.join("more-values.json");
    fs::write(&file, values.to_string()).unwrap();
    let (chart, file) = (chart().display().to_string(), file.display().to_string());
    helm(bed, &["upgrade", "accelwatch", &chart, "--reuse-values", "--values", &file]);
    eventually("a new agent", || {
        bed.ready_agent().is_some_and(|pod| pod["metadata"]["uid"] != old)
    });
}

pub fn the_token_changes_no_other_node(bed: &Bed) {
    let pod = bed.ready_agent().unwrap();
    let uid = pod["metadata"]["uid"].as_str().unwrap();
    let volumes = format!("/var/lib/kubelet/pods/{uid}/volumes/kubernetes.io~projected");
    let volume = fs::read_dir(volumes).unwrap().next().unwrap().unwrap().path();
    let token = Token::new(&bed.cluster, &fs::read_to_string(volume.join("token")).unwrap());
    let cordon = json!({"spec": {"unschedulable": true}});
    token.assert_allowed(NODE, cordon.clone());
    token.assert_refused(DEAD_NODE, cordon, "only the Node that its pod runs on");
}

pub fn an_upgrade_of_a_threshold_restarts_no_pod(bed: &Bed) {
    let (chart, before) = (chart().display().to_string(), bed.ready_agent().unwrap());
    let require = |devices: u32| {
        let value = format!("--set=config.require.devices={devices}");
        helm(bed, &["upgrade", "accelwatch", &chart, "--reuse-values", &value]);
    };
    require(3);
    assert_eq!(bed.await_condition("False"), "DeviceMissing");
    bed.await_cordon(true);
    require(2);
    bed.await_condition("True");
    bed.await_cordon(false);

    let after = bed.ready_agent().unwrap();
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["status"]["containerStatuses"][0]["restartCount"], 0);
}

pub fn a_stuck_pod_stalls_no_rollout_and_a_pause_outlives_it(bed: &Bed) {
    let is_paused = || !bed.metrics().all("accelwatch_finding", &[("code", "Paused")]).is_empty();
    bed.exec(&["pause"]);
    eventually("the pause", is_paused);

    upgrade(bed, &json!({"podLabels": {"new": "pods"}}));
    let stuck = &bed.agents_on(DEAD_NODE)[0]["metadata"];
    assert!(stuck["deletionTimestamp"].is_string(), "{stuck}");

    eventually("the pause in the new pod", is_paused);
    bed.exec(&["resume"]);
    eventually("the pause to end", || !is_paused());
}

/// All of the Node that an agent can write, and the budget's Leases.
pub fn marks(bed: &Bed) -> Value {
    let node = bed.node();
    let conditions = node["status"]["conditions"].as_array().unwrap().iter();
    let mut conditions: Vec<_> =
        conditions.map(|c| format!("{} {}", c["type"], c["status"])).collect();
    conditions.sort_unstable();
    let leases =
        bed.cluster.list(&format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"));
    json!([
        node["metadata"]["labels"],
        node["metadata"]["annotations"],
        node["spec"],
        conditions,
        leases
    ])
}

pub fn uninstall_and_cleanup_restore(bed: &Bed, before: &Value) {
    let mut by_agent = bed.cluster.requests();
    assert!(by_agent.iter().any(|request| request.is_write()), "the audit log shows no write");
    by_agent.retain(|request| request.status == 403 && !request.uri.contains("dryRun"));
    assert!(by_agent.is_empty(), "the chart's RBAC or policy refused {by_agent:#?}");

    helm(bed, &["uninstall", "accelwatch"]);
    eventually("the agent to end", || bed.agents_on(NODE).is_empty());
    assert_eq!(bed.node()["spec"]["unschedulable"], true);
    succeed(command(binary()).arg("cleanup").env("KUBECONFIG", bed.cluster.kubeconfig()));
    // The node controller takes a moment to drop its own taint for the cordon.
    eventually("the Node's taints to go", || bed.node()["spec"]["taints"].is_null());
    assert_eq!(marks(bed), *before);
}
