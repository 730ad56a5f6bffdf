//! The agent learns what really became of its node, and says so.

use crate::*;

const IN_SERVICE: &str = "It is in service in Kubernetes.";
const OUT: &str = "accelwatch has taken it out of Kubernetes.";

#[test]
fn the_page_and_the_log_tell_of_a_cordon_a_wait_and_anothers_cordon() {
    let (cluster, config) = (Cluster::shared(), "interval: 1h\nkubernetes: {max_unavailable: 1}");
    let namespace = cluster.namespace();
    let [first, second] = [(); 2].map(|()| Worker::on(cluster.node_in(&namespace), config));
    first.await_page(IN_SERVICE);
    first.break_driver();
    first.await_page(OUT);
    assert!(first.node.is_cordoned());
    eventually("the log to say so", || first.agent.log().contains(OUT));

    second.break_driver();
    second.await_page("still in service in Kubernetes, and waits for a slot");
    second.await_page("waiting to go out");
    second.node.set_cordon(true);
    second.await_page("Someone else has taken it out of Kubernetes: cordoned by kubectl.");

    first.repair();
    first.await_page(IN_SERVICE);
    assert!(!first.node.is_cordoned());
}

#[test]
fn the_page_tells_of_a_refusal_in_either_direction_and_of_a_missing_node() {
    let worker = Worker::start("");
    worker.await_page(IN_SERVICE);
    worker.node.forbid();
    worker.break_driver();
    worker.await_page("still in service, because Kubernetes refused to take it out");
    worker.await_page("403 Forbidden");
    worker.node.allow();
    worker.await_page(OUT);

    worker.node.forbid();
    worker.repair();
    worker.await_page("still out, because Kubernetes refused to put it back");
    Cluster::shared().delete(&worker.node.path());
    worker.await_page("Whether Kubernetes gives it jobs is not known");
}
