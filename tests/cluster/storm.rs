//! Many real agents that break at once.

use std::collections::BTreeSet;

use testbed::Request;

use crate::*;

const AGENTS: usize = 50;
const BUDGET: usize = 5;

/// The names of the Nodes that are cordoned, and how many have the soft taint.
fn census(cluster: &Cluster) -> (BTreeSet<String>, usize) {
    let nodes = cluster.list("/api/v1/nodes");
    let out = nodes.iter().filter(|node| node["spec"]["unschedulable"] == true);
    let out: BTreeSet<_> =
        out.map(|node| node["metadata"]["name"].as_str().unwrap().into()).collect();
    assert!(out.len() <= BUDGET, "out: {out:?}");
    let waits = |node: &&Value| node["spec"]["taints"][0]["effect"] == "PreferNoSchedule";
    (out, nodes.iter().filter(waits).count())
}

/// The most Nodes that were out at once, from every change that the server made while `story` ran.
fn peak_during(cluster: &Cluster, story: impl FnOnce()) -> usize {
    let version = || cluster.get("/api/v1/nodes?limit=1")["metadata"]["resourceVersion"].take();
    let (start, (mut out, _)) = (version(), census(cluster));
    story();
    cluster.create("/api/v1/nodes", json!({"metadata": {"name": "the-end"}}));
    cluster.delete("/api/v1/nodes/the-end");

    let (mut seen, mut peak) = (start.as_str().unwrap().to_owned(), out.len());
    // A busy server may end the watch early, and the next one goes on from there.
    eventually("the end of the replay", || {
        let replay = format!("/api/v1/nodes?watch=1&resourceVersion={seen}&timeoutSeconds=3");
        for change in cluster.kubectl(&["get", "--raw", &replay]).lines() {
            let change: Value = serde_json::from_str(change).unwrap();
            let metadata = &change["object"]["metadata"];
            let name = metadata["name"].as_str().expect("a Node").to_owned();
            if name == "the-end" {
                return true;
            }
            seen = metadata["resourceVersion"].as_str().unwrap().into();
            out.remove(&name);
            if change["type"] != "DELETED" && change["object"]["spec"]["unschedulable"] == true {
                out.insert(name);
            }
            peak = peak.max(out.len());
        }
        false
    });
    peak
}

#[test]
fn never_more_than_the_budget_are_out_and_slots_pass_on() {
    let cluster = Cluster::start();
    let namespace = cluster.namespace();
    let config = format!("interval: 60s\nkubernetes: {{max_unavailable: {BUDGET}}}");
    let mut workers: Vec<_> =
        (0..AGENTS).map(|_| Worker::on(cluster.node_in(&namespace), &config)).collect();
    let await_full = |broken: usize| {
        eventually("a full budget, and the rest waiting", || {
            let (out, waiting) = census(&cluster);
            (out.len(), waiting) == (BUDGET, broken - BUDGET)
                && slot_holders(&cluster, &namespace) == Vec::from_iter(out)
        });
    };
    let take_one_that_is_out = |workers: &mut Vec<_>| {
        let is_out = |worker: &Worker| worker.node.is_cordoned();
        workers.swap_remove(workers.iter().position(is_out).unwrap())
    };
    let writes = || cluster.requests().iter().filter(|request| request.is_write()).count();

    let peak = peak_during(&cluster, || {
        let mut seen = cluster.requests().len();
        workers.iter().for_each(Worker::break_driver);
        // Kills whoever has just written, so that kills fall between an agent's writes.
        let mut kills = 0;
        eventually("twenty kills", || {
            let news = cluster.requests().split_off(seen);
            seen += news.len();
            for write in news.iter().rev().filter(|request| request.is_write()).take(4) {
                let writer = workers.iter_mut().find(|worker| worker.node.user() == write.user);
                writer.unwrap().agent.respawn();
                kills += 1;
            }
            kills >= 20 || census(&cluster).1 == AGENTS - BUDGET
        });
        assert!(kills > 0);
        await_full(AGENTS);

        let repaired = take_one_that_is_out(&mut workers);
        repaired.repair();
        repaired.await_release();
        await_full(AGENTS - 1);

        let deleted = take_one_that_is_out(&mut workers);
        cluster.delete(&deleted.node.path());
        await_full(AGENTS - 2);
    });
    assert_eq!(peak, BUDGET);

    let repaired = take_one_that_is_out(&mut workers);
    cluster.stop_api();
    repaired.repair();
    cluster.start_api();
    let peak = peak_during(&cluster, || {
        repaired.await_release();
        await_full(AGENTS - 3);
    });
    assert_eq!(peak, BUDGET);

    eventually("all to be in step", || workers.iter().all(|worker| worker.gauge("up") == 1.0));
    await_rest(writes);
    let settled = cluster.requests().len();
    // Long enough for the agent that lists Nodes to do so again.
    eventually("another list of Nodes", || {
        let requests = cluster.requests().split_off(settled);
        assert!(!requests.iter().any(Request::is_write), "{requests:#?}");
        requests.iter().any(Request::begins_list_of_all_nodes)
    });
}

#[test]
fn a_switch_outage_on_a_hundred_nodes_keeps_the_budget_is_one_line_and_ends_by_itself() {
    const NODES: usize = 100;
    let cluster = Cluster::start();
    let namespace = cluster.namespace();
    // A starved machine must not look like a hung driver.
    let config = format!(
        "interval: 5s\nprobe_timeout: 2m\nfaults: {{sustain: 1s}}\nkubernetes: {{max_unavailable: {BUDGET}}}"
    );
    let hosts: Vec<_> = (0..NODES).map(|_| Host::h100(1)).collect();
    let ports: Vec<_> = hosts.iter().map(|host| host.add_ports(2)).collect();
    let start =
        |host: &Host| host.accelwatch().on(&cluster.node_in(&namespace)).config(&config).start();
    let _agents: Vec<_> = hosts.iter().map(start).collect();
    let await_line = |words: &[&str]| {
        eventually(&format!("one line with {words:?}"), || {
            let fleet =
                hosts[0].accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(&["fleet"]);
            let rows = fleet.stdout.lines().skip_while(|line| !line.starts_with("NODES")).skip(1);
            let rows: Vec<_> = rows.filter(|row| row.starts_with(char::is_numeric)).collect();
            matches!(rows[..], [row] if row.split_whitespace().take(words.len()).eq(words.iter().copied()))
        });
    };

    let peak = peak_during(&cluster, || {
        // The cables of one switch do not end in the same adapter on every node.
        ports.iter().enumerate().for_each(|(node, ports)| _ = ports[node % 2].pull());
        eventually("a full budget, and the rest waiting", || {
            let (out, waiting) = census(&cluster);
            (out.len(), waiting) == (BUDGET, NODES - BUDGET)
        });
        await_line(&["100", "unhealthy", "PortDown"]);

        ports.iter().flatten().for_each(|port| _ = port.plug());
        eventually("every release", || census(&cluster) == (BTreeSet::new(), 0));
        await_line(&["100", "healthy"]);
    });
    assert_eq!(peak, BUDGET);
}
