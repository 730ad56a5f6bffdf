//! What agents write to Kubernetes, what `fleet` makes of it, and the keys that an admin sets.

use testbed::{Cluster, Host, Node, Value, eventually, json};

use crate::{facts, hosts, marked_nodes, series};

/// Annotations hold times and counts, so only their keys are facts.
fn keys(object: &Value) -> Vec<&String> {
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(key, _)| key).filter(|key| key.contains("accelwatch")).collect()
}

fn of_node(node: &Node) -> Value {
    let (object, condition) = (node.get(), node.condition());
    let mut events: Vec<_> = node.events().iter().map(|it| it["reason"].clone()).collect();
    events.sort_by_key(Value::to_string);
    json!({
        "node": node.name,
        "labels": object["metadata"]["labels"],
        "annotations": keys(&object),
        "cordoned": node.is_cordoned(),
        "taints": node.taints(),
        "condition": {"status": condition["status"], "reason": condition["reason"]},
        "events": events,
    })
}

#[test]
fn nodes_leases_series_and_fleet_have_their_keys() {
    // `fleet` lists all Nodes, so it cannot share a cluster.
    let cluster = Cluster::start();
    let marked = marked_nodes::mark(&cluster);
    let nodes = marked.each_ref().map(|(node, ..)| node);
    let mut found = Vec::new();
    for ((node, agent, _), (role, _)) in marked.iter().zip(marked_nodes::ROLES) {
        eventually("an Event for the finding and one for the mark", || node.events().len() >= 2);
        let gauge = |name: &str, labels: &[_]| {
            agent.metric(&format!("accelwatch_kubernetes_{name}"), labels) == Some(1.0)
        };
        eventually("the series to follow", || {
            gauge("up", &[])
                && (gauge("budget_waiting", &[]) || gauge("node_out", &[("by", "accelwatch")]))
        });
        found.push(of_node(node));
        // The counters are alike on every node.
        let is_wanted = |name: &str| {
            name.contains("_kubernetes_") && (role == "cordoned" || !name.ends_with("_total"))
        };
        found.extend(series::of(role, &agent.metrics(), is_wanted));
    }
    for lease in cluster.list(&marked_nodes::leases(&nodes[0].namespace)) {
        let (name, labels) = (&lease["metadata"]["name"], &lease["metadata"]["labels"]);
        let role = &labels["accelwatch.io/budget"];
        let labels: Vec<_> = labels.as_object().unwrap().keys().collect();
        found.push(json!({"lease": name, "role": role, "labels": labels}));
    }

    let healthy =
        [("nvidia", hosts::nvidia(1)), ("gaudi", hosts::gaudi()), ("amd", Host::mi300x(1))];
    let mut aliases = marked_nodes::aliases(nodes);
    for (vendor, host) in healthy {
        let node = cluster.node();
        let _agent = host.accelwatch().on(&node).config("kubernetes: {max_unavailable: 2}").start();
        eventually("the condition and the labels", || {
            node.condition()["status"] == "True" && node.label("accelwatch.io/action").is_some()
        });
        // The recorded empty list would match any list.
        assert_eq!(node.taints(), [""; 0]);
        let mut fact = of_node(&node);
        fact["events"] = json!([]);
        found.push(fact);
        aliases.push((node.name, vendor.into()));
    }

    let host = Host::empty();
    let fleet = host.accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(&["fleet", "--json"]);
    found.extend(facts::of_document("fleet", &fleet.stdout.parse().unwrap()));
    let found = marked_nodes::with_aliases(&json!(found), &aliases);
    facts::assert_still_offered("kubernetes", found.as_array().unwrap());
}

#[test]
fn the_keys_that_an_admin_sets_still_act() {
    let (host, node) = (hosts::nvidia(1), Cluster::shared().node());
    let agent = host.accelwatch().on(&node).start();
    for (label, value, code) in [
        ("require.accelwatch.io/devices", "2", "DeviceMissing"),
        ("require.accelwatch.io/cuda", "13.0", "RuntimeUnsupported"),
        ("accelwatch.io/paused", "true", "Paused"),
    ] {
        node.patch(json!({"metadata": {"labels": {label: value}}}));
        agent.await_finding(code);
        node.patch(json!({"metadata": {"labels": {label: null}}}));
        agent.await_verdict("healthy");
    }
    eventually("the Node to be back", || {
        !node.is_cordoned() && node.condition()["status"] == "True"
    });

    host.gpu(0).log_xid(64, "Row Remapper Error");
    // The annotation ends only the faults that the Node shows.
    eventually("the Node to show the fault", || {
        node.is_cordoned() && node.condition()["reason"] == "DeviceNeedsReplacement"
    });
    node.patch(json!({"metadata": {"annotations": {"accelwatch.io/clear": "true"}}}));
    agent.await_verdict("healthy");
}
