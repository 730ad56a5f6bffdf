//! The budget among a few nodes.

use crate::*;

/// Workers that share one budget.
fn pool<'a, const N: usize>(cluster: &'a Cluster, max: &str) -> [Worker<'a>; N] {
    let (namespace, config) = (cluster.namespace(), budget(max));
    std::array::from_fn(|_| Worker::on(cluster.node_in(&namespace), &config))
}

fn budget(max: &str) -> String {
    format!("kubernetes: {{max_unavailable: {max}}}")
}

impl Worker<'_> {
    fn break_and_be_cordoned(&self) {
        self.break_driver();
        self.await_cordon();
    }

    fn break_and_wait(&self) {
        self.break_driver();
        self.await_taints(&[SOFT_TAINT]);
        assert!(!self.node.is_cordoned());
    }

    /// What a kill between taking a slot and cordoning leaves behind.
    fn take_slot_and_die(&mut self) {
        self.agent.kill();
        let Value::Object(node) = self.node.get()["metadata"].take() else { panic!() };
        let slot = json!({
            "metadata": {
                "name": "accelwatch-slot-0",
                "labels": {"accelwatch.io/budget": "slot", "accelwatch.io/node-uid": node["uid"]},
                "annotations": {"accelwatch.io/node-version": node["resourceVersion"]},
            },
            "spec": {"holderIdentity": self.node.name},
        });
        Cluster::shared().create(&leases(&self.node.namespace), slot);
    }
}

#[test]
fn past_the_budget_a_node_waits_loudly_for_a_slot() {
    let [first, second, third] = pool(Cluster::shared(), "1");
    first.break_and_be_cordoned();
    second.break_and_wait();
    assert!(second.await_event("BudgetExhausted").contains("max_unavailable: 1"));
    eventually("the gauge", || second.gauge("budget_waiting") == 1.0);

    third.break_and_wait();
    third.repair();
    third.await_release();

    first.repair();
    second.await_cordon();
    assert!(second.node.taints().is_empty() && !first.node.is_cordoned());
    eventually("the gauge", || second.gauge("budget_waiting") == 0.0);
}

#[test]
fn a_slot_outlives_its_agent_but_not_its_cordon_even_if_the_agent_that_counts_is_dead() {
    let [mut holder, mut counter, mut other] = pool(Cluster::shared(), "1");
    holder.break_and_be_cordoned();
    holder.agent.kill();
    counter.break_and_wait();
    other.break_and_wait();
    await_rest(|| counter.node.writes().len() + other.node.writes().len());
    assert!(!counter.node.is_cordoned() && !other.node.is_cordoned());

    let count = Cluster::shared().get(&(leases(&holder.node.namespace) + "/accelwatch-budget"));
    if count["spec"]["holderIdentity"] == other.node.name {
        std::mem::swap(&mut counter, &mut other);
    }
    counter.agent.kill();
    holder.node.set_cordon(false);
    other.await_cordon();
}

#[test]
fn a_slot_is_kept_for_a_cordon_that_may_still_arrive() {
    let [mut first, second] = pool(Cluster::shared(), "1");
    first.await_first_writes();
    await_rest(|| first.node.writes().len());
    first.take_slot_and_die();
    second.break_and_wait();
    second.assert_stays_cordoned(false);
    // The Lease has no owner, so it is not the garbage collector that frees it.
    Cluster::shared().delete(&first.node.path());
    second.await_cordon();
}

#[test]
fn a_restarted_agent_uses_or_returns_the_slot_that_it_took() {
    let [mut worker] = pool(Cluster::shared(), "1");
    let holders = |worker: &Worker| slot_holders(Cluster::shared(), &worker.node.namespace);
    worker.await_first_writes();
    await_rest(|| worker.node.writes().len());
    worker.take_slot_and_die();
    worker.agent.restart();
    eventually("the slot to be freed", || holders(&worker).is_empty());

    worker.take_slot_and_die();
    worker.break_driver();
    worker.agent.restart();
    worker.await_cordon();
    assert_eq!(holders(&worker).len(), 1);
}

#[test]
fn lowering_the_budget_releases_nobody_and_those_out_still_count() {
    let mut workers: [_; 3] = pool(Cluster::shared(), "100");
    workers[..2].iter().for_each(Worker::break_and_be_cordoned);
    workers.iter_mut().for_each(|worker| worker.reconfigure(&budget("1")));
    let [first, second, third] = &workers;
    third.break_and_wait();
    assert!(first.node.is_cordoned() && second.node.is_cordoned());

    first.repair();
    first.await_release();
    third.assert_stays_cordoned(false);
    second.roll_back();
    third.await_cordon();
}

#[test]
fn a_node_that_is_out_without_a_slot_takes_one() {
    let [mut worker] = pool(Cluster::shared(), "1");
    worker.break_and_be_cordoned();
    worker.agent.kill();
    Cluster::shared().delete(&leases(&worker.node.namespace));
    worker.reconfigure(&budget("0"));
    eventually("a slot", || slot_holders(Cluster::shared(), &worker.node.namespace).len() == 1);
}

#[test]
fn an_exempt_fault_needs_no_slot() {
    let worker = Worker::start("kubernetes: {max_unavailable: 0, budget_exempt: [DeviceMissing]}");
    worker.break_and_wait();
    worker.repair();
    worker.label("require.accelwatch.io/devices", Some("2"));
    worker.await_event("Cordoned");
    assert!(worker.node.taints().is_empty());
    assert!(slot_holders(Cluster::shared(), &worker.node.namespace).is_empty());
}

#[test]
fn if_the_budget_cannot_be_checked_nobody_is_taken_out() {
    let worker = Worker::start("kubernetes: {namespace: not-yet-made}");
    worker.break_and_wait();
    assert!(worker.await_event("BudgetCheckFailed").contains("not-yet-made"));
    eventually("the gauge", || worker.gauge("budget_check_failed") == 1.0);
    worker.assert_stays_cordoned(false);

    Cluster::shared().create("/api/v1/namespaces", json!({"metadata": {"name": "not-yet-made"}}));
    worker.await_cordon();
}

#[test]
fn a_release_does_not_wait_for_the_budget() {
    let (cluster, worker) = (Cluster::shared(), Worker::start(""));
    worker.break_and_be_cordoned();
    worker.node.forbid();
    let roles = "/apis/rbac.authorization.k8s.io/v1/clusterrole";
    let named = json!({"name": "all-but-leases"});
    let rules = json!([{"apiGroups": [""], "resources": ["*"], "verbs": ["*"]}]);
    cluster.create(&format!("{roles}s"), json!({"metadata": named, "rules": rules}));
    let binding = json!({
        "metadata": named,
        "roleRef": {"kind": "ClusterRole", "name": named["name"]},
        "subjects": [{"kind": "User", "name": worker.node.user()}],
    });
    cluster.create(&format!("{roles}bindings"), binding);
    worker.repair();
    worker.await_release();
    assert_eq!(slot_holders(cluster, &worker.node.namespace).len(), 1);
}

#[test]
fn a_share_is_of_the_nodes_that_have_accelerators() {
    let cluster = Cluster::start();
    let add_node = |name: String, gpus: &str| {
        let capacity = json!({"capacity": {"nvidia.com/gpu": gpus}});
        cluster.create("/api/v1/nodes", json!({"metadata": {"name": name}, "status": capacity}));
    };
    (0..120).for_each(|number| add_node(format!("cpu-{number}"), "0"));
    add_node("without-an-agent".into(), "8");
    let workers: [_; 6] = pool(&cluster, "50%");
    let count =
        |holds: fn(&Node) -> bool| workers.iter().filter(|worker| holds(&worker.node)).count();
    let split = || (count(|node| node.is_cordoned()), count(|node| node.taints() == [SOFT_TAINT]));

    workers.iter().for_each(Worker::break_driver);
    eventually("four of seven to be out", || split() == (4, 2));
    stays(A_WHILE, "four of seven", || split() == (4, 2));

    (0..2).for_each(|number| add_node(format!("added-{number}"), "8"));
    eventually("five of nine to be out", || split() == (5, 1));
}

#[test]
fn nodes_that_are_out_still_count_when_the_leases_are_deleted() {
    let cluster = Cluster::shared();
    let [mut dead, alive, waiting, newcomer] = pool(cluster, "2");
    let namespace = &waiting.node.namespace;
    let mut out = [dead.node.name.clone(), alive.node.name.clone()];
    out.sort();
    dead.break_and_be_cordoned();
    alive.break_and_be_cordoned();
    dead.agent.kill();

    // Nobody waits, so nobody sees the Leases go.
    cluster.delete(&leases(namespace));
    waiting.break_and_wait();
    eventually("the slots to be back", || slot_holders(cluster, namespace) == out);
    newcomer.break_and_wait();
    for _ in 0..2 {
        cluster.delete(&leases(namespace));
        eventually("the slots to be back", || slot_holders(cluster, namespace) == out);
        stays(A_WHILE, "two out", || !waiting.node.is_cordoned() && !newcomer.node.is_cordoned());
    }

    // The label that stays on a node without an agent holds no slot once the node is back.
    dead.node.set_cordon(false);
    cluster.delete(&leases(namespace));
    let others_out = || [&waiting, &newcomer].iter().filter(|it| it.node.is_cordoned()).count();
    eventually("one more to be out", || others_out() == 1);
    stays(A_WHILE, "two out", || others_out() == 1);
}

#[test]
fn a_share_of_zero_takes_no_node_out() {
    let [worker] = pool(Cluster::shared(), "0%");
    worker.break_and_wait();
    assert!(worker.await_event("BudgetExhausted").contains("max_unavailable: 0%"));
    worker.assert_stays_cordoned(false);
}

#[test]
fn odd_times_on_nodes_and_leases_have_no_effect() {
    const LAST_DAY: &str = "9999-12-31T23:59:59Z";
    let cluster = Cluster::start();
    let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": LAST_DAY});
    let status = json!({"conditions": [condition("Theirs"), condition("AcceleratorsHealthy")]});
    cluster.create("/api/v1/nodes", json!({"metadata": {"name": "odd"}, "status": status}));
    let workers: [_; 5] = pool(&cluster, "100%");
    let own_status = json!({"status": {"conditions": [condition("Theirs")]}});
    cluster.patch(&format!("{}/status", workers[0].node.path()), own_status);
    let slot = json!({
        "metadata": {"name": "accelwatch-slot-0", "labels": {"accelwatch.io/budget": "slot"}},
        "spec": {"holderIdentity": "no/node", "acquireTime": "9999-12-31T23:59:59.000000Z"},
    });
    cluster.create(&leases(&workers[0].node.namespace), slot);

    workers.iter().for_each(Worker::break_driver);
    workers.iter().for_each(Worker::await_cordon);
    let host = Host::empty();
    let fleet = host.accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(&["fleet"]);
    assert!(fleet.code == 0 && fleet.stdout.starts_with("6 nodes"), "{fleet:?}");
}
