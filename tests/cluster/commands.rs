//! `fleet` and `cleanup`. Each looks at all Nodes, and so needs a cluster of its own.

use std::os::unix::fs::symlink;

use testbed::{Output, binary, reported_node, scratch, succeed};

use crate::*;

/// Runs the binary as the admin. It must succeed.
fn run(cluster: &Cluster, args: &[&str]) -> String {
    let output = Host::empty().accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(args);
    assert_eq!(output.code, 0, "{output:?}");
    output.stdout
}

#[track_caller]
fn assert_line(text: &str, words: &[&str]) {
    let has_all = |line: &&str| words.iter().all(|word| line.contains(word));
    assert_eq!(text.lines().filter(has_all).count(), 1, "one line with {words:?} in\n{text}");
}

fn add_running_agent_pod(cluster: &Cluster, node: &str) {
    let pods = "/api/v1/namespaces/default/pods";
    let pod = json!({
        "metadata": {"name": node, "labels": {"app.kubernetes.io/name": "accelwatch"}},
        "spec": {"nodeName": node, "containers": [{"name": "agent", "image": "localhost/agent"}]},
    });
    cluster.create(pods, pod);
    cluster.patch(&format!("{pods}/{node}/status"), json!({"status": {"phase": "Running"}}));
}

#[test]
fn fleet_shows_what_the_agents_did_and_cleanup_undoes_it() {
    let cluster = Cluster::start();
    let namespace = cluster.namespace();
    let without_traces = |node: &Node| {
        let mut node = node.get();
        let Value::Object(metadata) = &mut node["metadata"] else { panic!() };
        // The controller manager adds its own annotation a moment after a Node is made.
        metadata["annotations"].as_object_mut().unwrap().remove("node.alpha.kubernetes.io/ttl");
        metadata.retain(|key, _| key != "managedFields" && key != "resourceVersion");
        node
    };
    let actions = ["cordon", "taint", "cordon", "report", "cordon", "cordon"];
    let nodes = actions.map(|_| cluster.node_in(&namespace));
    for node in &nodes {
        node.patch(json!({
            "metadata": {"labels": {"accelwatch.io/paused": "false"}, "annotations": {"theirs": "1"}},
            "spec": {"taints": [{"key": "theirs", "effect": "NoSchedule"}]},
        }));
    }
    nodes[4].set_cordon(true);
    let originals = nodes.each_ref().map(without_traces);
    let start = |(node, action)| {
        Worker::on(node, &format!("kubernetes: {{action: {action}, max_unavailable: 2}}"))
    };
    let mut workers: Vec<_> = nodes.into_iter().zip(actions).map(start).collect();
    // The condition does not wait long for a slot, so it does not show who has got one.
    let outcomes = ["Cordoned", "Tainted", "BudgetExhausted", MISMATCH, MISMATCH];
    for (worker, outcome) in workers.iter().zip(outcomes) {
        worker.break_driver();
        worker.await_event(MISMATCH);
        worker.await_event(outcome);
    }
    workers[..5].iter().for_each(|worker| add_running_agent_pod(&cluster, &worker.node.name));
    await_rest(|| cluster.requests().len());
    workers.iter_mut().for_each(|worker| worker.agent.kill());
    workers[5].node.patch(json!({"metadata": {"annotations": {"accelwatch.io/suspicion": "{}"}}}));

    let text = run(&cluster, &["fleet"]);
    assert_line(&text, &["6 nodes: 1 healthy, 5 unhealthy"]);
    assert_line(&text, &["2 of 2 slots in use, 1 waiting"]);
    assert_line(&text, &["would take out 0 of 1"]);
    assert_line(&text, &[MISMATCH]);
    assert_line(&text, &[MISMATCH, DRIVER, NEW_DRIVER, "1 cordoned by accelwatch", "1 waiting"]);
    let wide = run(&cluster, &["fleet", "-o", "wide"]);
    let states = ["cordoned by accelwatch", "tainted by", "waiting", "only reported", "by kubectl"];
    for (worker, state) in workers.iter().zip(states) {
        assert_line(&wide, &[&format!("{} ", worker.node.name), MISMATCH, state]);
    }
    assert_line(&text, &[&workers[5].node.name, "agent gone", "runtime 12.4"]);

    let folder = scratch();
    symlink(binary(), folder.path().join("kubectl-accelwatch")).unwrap();
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let mut kubectl = cluster.tool("kubectl");
    let json = succeed(kubectl.env("PATH", path).args(["accelwatch", "-o", "json"]));
    assert_eq!(json, run(&cluster, &["fleet", "--json"]));
    let fleet: Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (&fleet["budget"]["limit"], &fleet["verdicts"]["unhealthy"]),
        (&json!(2), &json!(5))
    );

    cluster.create(&leases(&namespace), json!({"metadata": {"name": "theirs"}}));
    let marked = cluster.list("/api/v1/nodes");
    assert_line(
        &run(&cluster, &["cleanup", "--dry-run"]),
        &["would remove cordon, labels, condition"],
    );
    assert_eq!(cluster.list("/api/v1/nodes"), marked);
    assert_eq!(slot_holders(&cluster, &namespace).len(), 2);

    run(&cluster, &["cleanup"]);
    for (worker, original) in workers.iter().zip(originals) {
        assert_eq!(without_traces(&worker.node), original);
    }
    assert_eq!(cluster.list(&leases(&namespace)).len(), 1);
    assert_eq!(run(&cluster, &["cleanup"]), "Nothing to remove.\n");

    cluster.stop_api();
    let Output { code, stderr, .. } =
        Host::empty().accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(&["fleet"]);
    assert!(code == 3 && stderr.contains("list /api/v1/nodes"), "{stderr}");
}

#[test]
fn fleet_fits_five_thousand_nodes_on_one_screen() {
    let cluster = Cluster::start();
    cluster.create_nodes(5000, |number| {
        let (status, reason, driver) = match number {
            0..200 => ("False", MISMATCH, DRIVER.into()),
            200 => ("False", "DeviceMissing", DRIVER.into()),
            201..240 => ("True", "NextBootBroken", format!("535.{number}")),
            _ => ("True", "Healthy", DRIVER.into()),
        };
        reported_node(&format!("n{number:04}"), status, reason, &driver)
    });

    let text = run(&cluster, &["fleet"]);
    assert!(text.lines().count() <= 24 && text.lines().all(|line| line.len() <= 120), "{text}");
    assert_line(&text, &["5000 nodes: 4760 healthy, 39 degraded, 201 unhealthy"]);
    assert_line(&text, &["200 ", MISMATCH, "n0000 +199"]);
    assert_line(&text, &["DeviceMissing", "n0200"]);
    assert_line(&text, &["4760 ", "n0240 +4759"]);
    assert_line(&text, &["26 nodes in 26 more groups"]);
    assert_line(&run(&cluster, &["fleet", "-o", "wide"]), &["n4999", "healthy"]);
}
