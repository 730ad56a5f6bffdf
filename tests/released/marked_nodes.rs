//! Today's agents take over the Nodes and Leases that a release's agents left behind.

use std::{fs, path::Path};

use testbed::{Agent, Cluster, Host, Node, Value, eventually, json};

use crate::{facts, hosts};

/// Three unhealthy nodes, with their `action`. The budget has room for the first two.
pub const ROLES: [(&str, &str); 3] =
    [("cordoned", "cordon"), ("tainted", "taint"), ("waiting", "cordon")];
const SOFT_TAINT: &str = "accelwatch.io/unhealthy:PreferNoSchedule";

pub fn leases(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

fn start(node: &Node, action: &str) -> (Agent, Host) {
    let host = hosts::mismatched();
    let settings = format!("kubernetes: {{action: {action}, max_unavailable: 2}}");
    (host.accelwatch().on(node).config(&settings).start(), host)
}

/// Starts an agent on each of three new Nodes, and waits until each has its role's mark.
pub fn mark(cluster: &Cluster) -> [(Node<'_>, Agent, Host); 3] {
    let namespace = cluster.namespace();
    let marked = ROLES.map(|(role, action)| {
        let node = cluster.node_in(&namespace);
        let (agent, host) = start(&node, action);
        // Any node gets the soft taint while its slot is slow to come, and the next could take that slot.
        eventually("the mark", || match role {
            "waiting" => !node.taints().is_empty(),
            _ => node.annotation(&format!("accelwatch.io/{role}")).is_some(),
        });
        eventually("the condition and the labels", || {
            node.condition()["status"] == "False" && node.label("accelwatch.io/action").is_some()
        });
        (node, agent, host)
    });
    eventually("two slots and the budget's own Lease", || {
        cluster.list(&leases(&namespace)).len() == 3
    });
    marked
}

/// Each Node's name and uid, paired with the text that stands for it in a recording.
pub fn aliases<'a>(nodes: impl IntoIterator<Item = &'a Node<'a>>) -> Vec<(String, String)> {
    let pairs = nodes.into_iter().zip(ROLES).flat_map(|(node, (role, _))| {
        let uid = node.get()["metadata"]["uid"].as_str().unwrap().to_owned();
        [(node.name.clone(), role.to_owned()), (uid, format!("uid-of-{role}"))]
    });
    pairs.collect()
}

pub fn with_aliases(value: &Value, aliases: &[(String, String)]) -> Value {
    let pairs: Vec<_> = aliases.iter().map(|(real, alias)| (&**real, &**alias)).collect();
    facts::replacing(value, &pairs)
}

fn record(file: &Path) {
    let cluster = Cluster::shared();
    let mut marked = mark(cluster);
    for (_, agent, _) in &mut marked {
        agent.terminate();
    }
    let nodes = marked.each_ref().map(|(node, ..)| node);
    let mut leases = cluster.list(&leases(&nodes[0].namespace));
    for lease in &mut leases {
        let set_by_server = ["managedFields", "namespace", "resourceVersion", "uid"];
        let metadata = lease["metadata"].as_object_mut().unwrap();
        metadata.retain(|key, _| !set_by_server.contains(&key.as_str()));
    }
    let objects = json!({"nodes": nodes.map(Node::get), "leases": leases});
    fs::write(file, format!("{:#}\n", with_aliases(&objects, &aliases(nodes)))).unwrap();
}

/// Three new Nodes and their Leases, made to be as the release left them.
fn restore<'a>(cluster: &'a Cluster, release: &Path) -> [Node<'a>; 3] {
    let namespace = cluster.namespace();
    let nodes = ROLES.map(|_| cluster.node_in(&namespace));
    let back: Vec<_> = aliases(&nodes).into_iter().map(|(real, alias)| (alias, real)).collect();
    let recorded = facts::read(&release.join("marked-nodes.json")).parse().unwrap();
    let objects = with_aliases(&recorded, &back);
    for (node, old) in nodes.iter().zip(objects["nodes"].as_array().unwrap()) {
        let [labels, annotations, owners] =
            ["labels", "annotations", "managedFields"].map(|key| &old["metadata"][key]);
        node.patch(json!({"metadata": {"labels": labels, "annotations": annotations}}));
        node.patch(json!({"spec": old["spec"]}));
        let conditions = json!({"status": {"conditions": old["status"]["conditions"]}});
        cluster.patch(&format!("{}/status", node.path()), conditions);
        // Last, since the writes above made the admin the owner of those fields.
        node.patch(json!({"metadata": {"managedFields": owners}}));
    }
    for lease in objects["leases"].as_array().unwrap() {
        cluster.create(&leases(&namespace), lease.clone());
    }
    nodes
}

/// The uids of the slots that a Node holds.
fn slots(cluster: &Cluster, node: &Node) -> Vec<Value> {
    let all = cluster.list(&leases(&node.namespace)).into_iter();
    let is_slot = |lease: &Value| lease["metadata"]["name"] != "accelwatch-budget";
    let held = all.filter(|lease| is_slot(lease) && lease["spec"]["holderIdentity"] == *node.name);
    held.map(|lease| lease["metadata"]["uid"].clone()).collect()
}

#[test]
fn old_marks_and_slots_are_adopted_counted_and_released() {
    let cluster = Cluster::shared();
    if let Some(folder) = facts::recording() {
        record(&folder.join("marked-nodes.json"));
    }
    for release in facts::releases() {
        let [cordoned, tainted, waiting] = restore(cluster, &release);
        let mut out = Vec::new();
        for (node, (role, action)) in [&cordoned, &tainted].into_iter().zip(ROLES) {
            let key = format!("accelwatch.io/{role}");
            let marks =
                || (node.get()["spec"].clone(), node.annotation(&key), slots(cluster, node));
            let before = marks();
            assert_eq!(before.2.len(), 1, "the recording has a slot for {role}");

            let (agent, host) = start(node, action);
            let by_us = || agent.metric("accelwatch_kubernetes_node_out", &[("by", "accelwatch")]);
            eventually("the agent to know the mark as its own", || by_us() == Some(1.0));
            assert_eq!(marks(), before, "{role}");
            out.push((node, key, agent, host));
        }

        let (agent, _host) = start(&waiting, "cordon");
        let is_waiting = || agent.metric("accelwatch_kubernetes_budget_waiting", &[]) == Some(1.0);
        eventually("the old slots to fill the budget", is_waiting);
        assert_eq!((waiting.is_cordoned(), waiting.taints()), (false, vec![SOFT_TAINT.into()]));

        for (node, key, _, host) in &out {
            hosts::repair(host);
            eventually("the release", || !node.is_cordoned() && node.taints().is_empty());
            eventually("the slot to come free", || slots(cluster, node).is_empty());
            assert_eq!(node.annotation(key), None);
        }
        eventually("the waiting node's turn", || waiting.is_cordoned());
        assert!(waiting.taints().is_empty());
    }
}

#[test]
fn cleanup_removes_all_that_a_release_left() {
    // It acts on all Nodes, so it cannot share a cluster.
    let cluster = Cluster::start();
    let host = Host::empty();
    // The test above writes a new release's file.
    for release in facts::earlier_releases() {
        let nodes = restore(&cluster, &release);
        let output = host.accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(&["cleanup"]);
        assert_eq!(output.code, 0, "{output:?}");
        for node in &nodes {
            let mut object = node.get();
            object["metadata"]["managedFields"].take();
            assert!(!object.to_string().contains("accelwatch.io"), "{object:#}");
            assert!(!node.is_cordoned() && node.condition().is_null(), "{object:#}");
        }
        assert_eq!(cluster.list(&leases(&nodes[0].namespace)), [Value::Null; 0]);
    }
}
