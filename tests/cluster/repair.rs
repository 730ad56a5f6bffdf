//! Repair slots, the fleet-wide stop, the pods in the way and the operator's labels. A stand-in for
//! the site's own command takes each step.

use testbed::{Trouble, assert_mentions, eventually_some};

use crate::*;

const PHASE: &str = "accelwatch.io/repair";
const FAILURES: &str = "accelwatch-repair-failures";
const PODS: &str = "/api/v1/namespaces/default/pods";

fn allowing(step: &str, more: &str) -> String {
    format!(
        "kubernetes: {{max_unavailable: 9}}\ntest: {{when: []}}\n\
         repair: {{allow: [{step}], commands: {{{step}: [/usr/bin/mend]}}, {more}}}"
    )
}

impl<'a> Worker<'a> {
    fn repairable(node: Node<'a>, config: &str, script: &str) -> Self {
        let host = Host::h100(1).with_processes();
        host.install_repair_stand_ins().install_script("usr/bin/mend", script);
        let worker = Self::with(host, node, config);
        worker.await_condition("True");
        worker
    }

    fn upgrade_driver(&self) {
        self.host.upgrade_driver_on_disk(NEW_DRIVER);
    }

    fn has_acted(&self) -> bool {
        !self.host.acts().is_empty()
    }

    /// Waits for the phase, and for a summary with these words.
    #[track_caller]
    fn await_repair(&self, phase: &str, words: &str) -> String {
        eventually_some(&format!("{phase}: {words}"), || {
            let state: Value = self.node.annotation("accelwatch.io/repair-state")?.parse().unwrap();
            let summary = state["summary"].as_str().filter(|it| it.contains(words))?;
            (state["phase"] == phase && self.node.label(PHASE)? == phase).then(|| summary.into())
        })
    }
}

fn repair_slots(namespace: &str) -> Vec<Value> {
    Cluster::shared().list(&(leases(namespace) + "?labelSelector=accelwatch.io/repair%3Dslot"))
}

/// Waits for one of them to take its step, and takes that one out of the list.
#[track_caller]
fn next_to_act<'a>(workers: &mut Vec<Worker<'a>>) -> Worker<'a> {
    workers.remove(eventually_some("a step", || workers.iter().position(Worker::has_acted)))
}

#[test]
fn a_slot_outlives_its_agent_until_it_expires_or_its_node_is_deleted() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let config = allowing("reboot", "max_parallel: 1");
    let start = |_| Worker::repairable(cluster.node_in(&namespace), &config, "");
    let mut waiting: Vec<_> = (0..3).map(start).collect();
    waiting.iter().for_each(Worker::upgrade_driver);

    // Its reboot never comes.
    let mut first = next_to_act(&mut waiting);
    first.await_repair("acting", "reboot");
    for worker in &waiting {
        worker.await_repair("waiting_for_slot", "repair.max_parallel: 1");
    }
    let slots = repair_slots(&namespace);
    assert_eq!(slots[0]["spec"]["holderIdentity"], first.node.name);
    let labels = slots[0]["metadata"]["labels"].to_string();
    assert!(!labels.contains("/budget") && !labels.contains("/node-uid"), "the budget's: {labels}");
    first.agent.restart();
    await_rest(|| waiting.iter().chain([&first]).map(|it| it.node.writes().len()).sum());
    assert_eq!(repair_slots(&namespace), slots);
    assert!(!waiting.iter().any(Worker::has_acted));

    first.agent.kill();
    let two_hours_ago = jiff::Timestamp::now() - Duration::from_hours(2);
    let expiry = json!({"spec": {"renewTime": format!("{two_hours_ago:.6}")}});
    cluster.patch(&format!("{}/accelwatch-repair-0", leases(&namespace)), expiry);
    let second = next_to_act(&mut waiting);
    let failures = || cluster.get(&format!("{}/{FAILURES}", leases(&namespace)))["metadata"].take();
    let is_counted = || failures()["annotations"].to_string().contains(&first.node.name);
    assert!(is_counted() && !waiting[0].has_acted());

    cluster.delete(&second.node.path());
    let mut third = next_to_act(&mut waiting);
    third.agent.kill();
    third.host.reboot();
    third.agent.restart();
    third.await_release();
    assert_mentions(third.await_event("Repaired"), &["reboot", MISMATCH]);
    eventually("no trace", || {
        repair_slots(&namespace).is_empty() && third.node.label(PHASE).is_none()
    });
    assert!(!is_counted(), "a cure ends the run of failures");
    assert_eq!([&first, &second, &third].map(|it| it.host.acts().len()), [1; 3]);
}

/// The Lease is all that the agent knows of its slot, so a time written there stands in for waiting.
#[test]
fn a_slot_is_renewed_when_due_after_a_restart_and_after_the_clock_is_set_back() {
    testbed::as_root(|| {
        let cluster = Cluster::shared();
        let config = allowing("reboot", "max_parallel: 1");
        let mut worker = Worker::repairable(cluster.node(), &config, "");
        worker.upgrade_driver();
        // Its reboot never comes.
        eventually("the step", || worker.has_acted());
        let path = format!("{}/accelwatch-repair-0", leases(&worker.node.namespace));
        let taken = cluster.get(&path);
        let set_age = |seconds: i64| {
            let now = jiff::Timestamp::now();
            let then = now - jiff::SignedDuration::from_secs(seconds);
            cluster.patch(&path, json!({"spec": {"renewTime": format!("{then:.6}")}}));
            now
        };
        let await_renewal = |since: jiff::Timestamp| {
            eventually_some("the renewal", || {
                let slot = cluster.get(&path);
                let at: jiff::Timestamp = slot["spec"]["renewTime"].as_str()?.parse().unwrap();
                (since <= at && at <= jiff::Timestamp::now()).then_some(at)
            })
        };

        let since = set_age(5 * 60 - 2);
        let renewed = await_renewal(since);
        assert!(renewed.duration_since(since).as_secs() >= 1, "it was not due at {renewed}");

        await_renewal(set_age(-30 * 60));

        // A slot that has expired is still its node's until another frees it.
        worker.agent.kill();
        let since = set_age(2 * 60 * 60);
        worker.agent.respawn();
        await_renewal(since);

        let slots = repair_slots(&worker.node.namespace);
        assert_eq!(slots.len(), 1);
        assert_eq!(slots[0]["metadata"]["uid"], taken["metadata"]["uid"]);
        for field in ["holderIdentity", "acquireTime", "leaseDurationSeconds"] {
            assert_eq!(slots[0]["spec"][field], taken["spec"][field], "{field}");
        }
        assert_eq!(worker.host.acts().len(), 1);
    });
}

#[test]
fn three_failed_repairs_stop_the_fourth_until_a_person_says_so() {
    let cluster = Cluster::shared();
    let namespace = cluster.namespace();
    let config = allowing("reload", "max_parallel: 100%");
    let workers =
        [(); 4].map(|()| Worker::repairable(cluster.node_in(&namespace), &config, "exit 1"));
    let [failing @ .., fourth] = &workers;
    failing.iter().for_each(Worker::upgrade_driver);
    for worker in failing {
        worker.await_repair("needs_person", MISMATCH);
        worker.await_event("RepairFailed");
    }
    eventually("their slots to go", || repair_slots(&namespace).is_empty());

    fourth.upgrade_driver();
    let way_out = format!("kubectl -n {namespace} delete lease {FAILURES}");
    assert_mentions(fourth.await_repair("waiting_for_slot", &way_out), &[&failing[0].node.name]);
    eventually("the condition", || {
        fourth.node.condition()["message"].to_string().contains(&way_out)
    });
    assert!(!fourth.has_acted());
    cluster.delete(&format!("{}/{FAILURES}", leases(&namespace)));
    eventually("its step", || fourth.has_acted());
}

/// Creates a running pod, and returns its name.
fn run_pod(node: &Node, role: &str, mut pod: Value) -> String {
    let name = format!("{}-{role}", node.name);
    pod["metadata"]["name"] = json!(name);
    pod["metadata"]["labels"] = json!({"pod": name});
    pod["spec"]["nodeName"] = json!(node.name);
    let limits = json!({"nvidia.com/gpu": u8::from(role.starts_with("job"))});
    pod["spec"]["containers"] =
        json!([{"name": "main", "image": "localhost/job", "resources": {"limits": limits}}]);
    Cluster::shared().create(PODS, pod);
    set_phase(&name, "Running");
    name
}

fn set_phase(pod: &str, phase: &str) {
    Cluster::shared().patch(&format!("{PODS}/{pod}/status"), json!({"status": {"phase": phase}}));
}

#[test]
fn jobs_are_awaited_or_evicted_and_the_operators_pods_come_back_even_with_repair_off() {
    const DEPLOY: &str = "nvidia.com/gpu.deploy";
    let cluster = Cluster::shared();
    let mut worker = Worker::repairable(cluster.node(), &allowing("reload", "evict: false"), "");
    let pods = ["dcgm", "device-plugin", "dra-driver", "driver", "nvsm"];
    let before = ["true", "true", "true", "true", "false"];
    for (pod, value) in pods.iter().zip(before) {
        worker.label(&format!("{DEPLOY}.{pod}"), Some(value));
    }
    let labels = |node: &Node| pods.map(|pod| node.label(&format!("{DEPLOY}.{pod}")).unwrap());
    // The garbage collector leaves a pod alone whose owner is of a kind that it does not know.
    let owner = json!({"apiVersion": "bed.example/v1", "kind": "DaemonSet", "name": "a", "uid": "1", "controller": true});
    let daemon = |pod: &str| {
        let spec = json!({"nodeSelector": {format!("{DEPLOY}.{pod}"): "true"}});
        run_pod(&worker.node, pod, json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}))
    };
    let [dcgm, _] = ["dcgm", "dra-driver"].map(daemon);
    let [job, guarded, _] =
        ["job", "job-guarded", "web"].map(|it| run_pod(&worker.node, it, json!({})));
    for budget in ["one", "two"] {
        let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"pod": guarded}}});
        let budget = json!({"metadata": {"name": format!("{guarded}-{budget}")}, "spec": spec});
        cluster.create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", budget);
    }
    let evicted = |node: &Node| {
        let evictions = node.writes().into_iter().filter(|it| it.uri.contains("/eviction"));
        let mut bodies: Vec<_> = evictions.map(|it| it.body).collect();
        assert!(bodies.iter().all(|it| it["deleteOptions"]["preconditions"]["uid"].is_string()));
        bodies.sort_by_key(|it| it["metadata"]["name"].to_string());
        bodies.dedup();
        Vec::from_iter(bodies.iter().map(|it| it["metadata"]["name"].as_str().unwrap().to_owned()))
    };

    worker.upgrade_driver();
    let summary = worker.await_repair("waiting_for_jobs", &format!("default/{guarded}"));
    assert!(!summary.contains("web") && !summary.contains("dcgm"), "{summary}");
    assert!(evicted(&worker.node).is_empty());

    worker.agent.reload_with("evict: false", "evict: true");
    assert_mentions(worker.await_event("RepairEvictionBlocked"), &[&guarded, "more than one"]);
    assert_mentions(worker.await_event("RepairEvicted"), &[&job]);
    assert_eq!(evicted(&worker.node), [job.as_str(), &guarded]);
    set_phase(&guarded, "Succeeded");
    worker.await_repair("waiting_for_jobs", &format!("default/{job}."));
    assert_eq!(labels(&worker.node), before, "a pod that is being deleted still counts");

    set_phase(&job, "Failed");
    eventually("the first pods", || {
        labels(&worker.node) == ["false", "false", "true", "true", "false"]
    });
    set_phase(&dcgm, "Succeeded");
    eventually("the DRA driver", || {
        labels(&worker.node) == ["false", "false", "false", "true", "false"]
    });
    worker.await_repair("waiting_for_jobs", "operator");
    assert!(!worker.has_acted() && !worker.agent.health().has("PlannedChange"));

    worker.reconfigure("");
    eventually("the labels", || {
        labels(&worker.node) == before && worker.node.label(PHASE).is_none()
    });
    eventually("the slot to go", || repair_slots(&worker.node.namespace).is_empty());
    assert_eq!(worker.node.annotation("accelwatch.io/operator-labels"), None);
}

#[test]
fn a_forbidden_eviction_is_told_and_one_that_finds_no_such_pod_is_not() {
    let (host, node) = (Host::h100(1).with_processes(), Cluster::shared().node());
    host.install_repair_stand_ins().install_script("usr/bin/mend", "");
    let proxy = Cluster::shared().proxy_for(&node);
    let pods = [403, 404, 409].map(|status| {
        let pod = run_pod(&node, &format!("job-{status}"), json!({}));
        proxy.disturb(&[&format!("{pod}/eviction")], Trouble::Status(status));
        pod
    });
    let launch = host.accelwatch().on(&node).env("KUBECONFIG", &proxy.kubeconfig);
    let agent = launch.config(&allowing("reload", "evict: true")).start();
    let worker = Worker { agent, host, node };
    worker.await_condition("True");

    worker.upgrade_driver();
    let tries = || pods.each_ref().map(|pod| proxy.arrivals(&[&format!("{pod}/eviction")]).len());
    eventually("a try for each pod", || !tries().contains(&0));
    assert_mentions(worker.await_event("RepairEvictionBlocked"), &[&pods[0], "not evicted"]);
    worker.await_repair("waiting_for_jobs", "not evicted");
    await_rest(|| worker.node.events().len());
    let is_of_eviction = |event: &Value| event["reason"].to_string().contains("RepairEvict");
    assert_eq!(worker.node.events().into_iter().filter(is_of_eviction).count(), 1);
    // Only the list of pods shows that a pod has gone.
    assert!(!worker.has_acted());

    pods.iter().for_each(|pod| set_phase(pod, "Succeeded"));
    eventually("the step", || worker.has_acted());
}
