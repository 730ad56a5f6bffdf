//! `action: device`, with the real scheduler's DRA. The ResourceSlices are made by hand.

mod repair;

use std::sync::LazyLock;

use testbed::{Pod, assert_mentions};

use crate::*;

const DEVICE: &str = "kubernetes: {action: device}";
const DRA: &str = "/apis/resource.k8s.io/v1";
const RULES: &str = "/apis/resource.k8s.io/v1alpha3/devicetaintrules";
const CLAIMS: &str = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims";
const CARDS: &str = "accelwatch.io/tainted-devices";

static CLUSTER: LazyLock<Cluster> = LazyLock::new(Cluster::with_device_taints);

fn cluster() -> &'static Cluster {
    // A test that lacks the control plane is left out here, and not inside the lock.
    Cluster::shared();
    &CLUSTER
}

fn gpu(name: &str, host: &Host, index: usize) -> Value {
    let card = host.gpu(index);
    json!({"name": name, "attributes": {
        "uuid": {"string": card.get("uuid")},
        "resource.kubernetes.io/pciBusID": {"string": card.pci},
    }})
}

/// Each slice is a new generation of the node's pool.
fn publish(cluster: &Cluster, node: &Node, generation: u32, devices: Value) {
    let pool = json!({"name": node.name, "generation": generation, "resourceSliceCount": 1});
    let spec = json!({"driver": "gpu.nvidia.com", "nodeName": node.name, "pool": pool, "devices": devices});
    let metadata = json!({"name": format!("{}-{generation}", node.name)});
    cluster.create(&format!("{DRA}/resourceslices"), json!({"metadata": metadata, "spec": spec}));
}

/// Three GPUs, which its DRA driver calls `gpu-0` to `gpu-2`.
fn start<'a>(cluster: &Cluster, node: Node<'a>, config: &str) -> Worker<'a> {
    let host = Host::h100(3);
    let devices = (0..3).map(|index| gpu(&format!("gpu-{index}"), &host, index)).collect();
    publish(cluster, &node, 1, devices);
    let worker = Worker::with(host, node, config);
    worker.await_condition("True");
    worker
}

impl Worker<'_> {
    fn set_sick(&self, index: usize, is_sick: bool) {
        self.host.gpu(index).set("remap_failed", u8::from(is_sick));
    }

    fn rules(&self, cluster: &Cluster) -> Vec<Value> {
        let mut rules = cluster.list(RULES);
        rules.retain(|rule| rule["metadata"]["ownerReferences"][0]["name"] == *self.node.name);
        rules.sort_by_key(|rule| rule["spec"]["deviceSelector"]["device"].to_string());
        rules
    }

    /// A busy server may be slow to take a rule, and then the agent rightly cordons until it has.
    fn found_server_slow(&self) -> bool {
        self.agent.log().contains("slow to answer about device taints")
    }

    #[track_caller]
    fn await_tainted(&self, cluster: &Cluster, devices: &[&str]) {
        let device = |rule: &Value| rule["spec"]["deviceSelector"]["device"].clone();
        eventually(&format!("rules for {devices:?}"), || {
            self.rules(cluster).iter().map(device).collect::<Vec<_>>() == devices
        });
    }
}

fn pod_with_claim<'a>(node: &Node<'a>, claim: &str) -> Pod<'a> {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
    let spec = json!({"devices": {"requests": [request]}});
    cluster().create(CLAIMS, json!({"metadata": {"name": claim}, "spec": spec}));
    node.pod_with(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}))
}

fn await_device(pod: &Pod, claim: &str) -> Value {
    eventually("the pod's place", || pod.is_bound());
    let mut claim = cluster().get(&format!("{CLAIMS}/{claim}"));
    claim["status"]["allocation"]["devices"]["results"][0]["device"].take()
}

#[test]
fn new_pods_get_only_good_gpus_a_running_pod_stays_and_the_rules_go_after_the_repair() {
    let cluster = cluster();
    let class = json!({"metadata": {"name": "gpu"}, "spec": {}});
    cluster.create(&format!("{DRA}/deviceclasses"), class);
    let mut worker = start(cluster, cluster.node(), DEVICE);
    let running = pod_with_claim(&worker.node, "running");
    assert_eq!(await_device(&running, "running"), "gpu-0");
    assert!(worker.node.requests().iter().all(|it| !it.uri.contains("resource.k8s.io")));

    worker.set_sick(0, true);
    worker.set_sick(1, true);
    worker.await_tainted(cluster, &["gpu-0", "gpu-1"]);
    let spec = &worker.rules(cluster)[1]["spec"];
    let selector = json!({"driver": "gpu.nvidia.com", "pool": worker.node.name, "device": "gpu-1"});
    assert_eq!(spec["deviceSelector"], selector);
    assert_eq!(
        [&spec["taint"]["key"], &spec["taint"]["effect"]],
        ["accelwatch.io/unhealthy", "NoSchedule"]
    );
    worker.await_message("the other devices stay in service");
    worker.await_page("The rest is in service.");
    worker.await_event("DevicesTainted");
    assert_eq!(slot_holders(cluster, &worker.node.namespace), [worker.node.name.as_str()]);

    let was_slow = worker.found_server_slow();
    worker.agent.restart();
    assert_eq!(await_device(&pod_with_claim(&worker.node, "new"), "new"), "gpu-2");
    let waiting = pod_with_claim(&worker.node, "waiting");
    eventually("no device to be left", || waiting.is_unschedulable());

    // One card returns while the other is still sick.
    worker.set_sick(1, false);
    worker.await_tainted(cluster, &["gpu-0"]);
    assert_eq!(await_device(&waiting, "waiting"), "gpu-1");
    assert!(running.is_bound());
    worker.set_sick(0, false);
    worker.await_tainted(cluster, &[]);
    eventually("no trace", || {
        worker.node.annotation(CARDS).is_none()
            && slot_holders(cluster, &worker.node.namespace).is_empty()
    });
    let cordon =
        worker.node.writes().into_iter().find(|it| it.body["spec"]["unschedulable"] == true);
    assert!(cordon.is_none() || was_slow || worker.found_server_slow(), "{cordon:?}");
}

#[test]
fn the_rules_follow_new_names_and_partitions_and_give_way_to_a_cordon() {
    let cluster = cluster();
    let mut worker = start(cluster, cluster.node(), DEVICE);
    worker.set_sick(0, true);
    worker.await_tainted(cluster, &["gpu-0"]);
    let host = &worker.host;
    let parent = json!({"parentUUID": {"string": host.gpu(0).get("uuid")}});
    let partition = json!({"name": "gpu-1-mig-1g10gb-19-0", "attributes": parent});
    publish(
        cluster,
        &worker.node,
        2,
        json!([gpu("gpu-0", host, 1), gpu("gpu-1", host, 0), partition]),
    );
    let renamed = ["gpu-1", "gpu-1-mig-1g10gb-19-0"];
    worker.await_tainted(cluster, &renamed);
    cluster.delete(&format!(
        "{RULES}/{}",
        worker.rules(cluster)[0]["metadata"]["name"].as_str().unwrap()
    ));
    worker.await_tainted(cluster, &renamed);

    worker.break_driver();
    worker.await_cordon();
    worker.await_message("DriverLibraryMismatch is a fault of the whole node");
    worker.roll_back();
    worker.await_release();
    worker.await_tainted(cluster, &renamed);

    worker.set_sick(2, true);
    worker.await_cordon();
    worker.await_message(&format!("no DRA driver publishes {}", worker.host.gpu(2).pci));
    worker.reconfigure("kubernetes: {action: report}");
    worker.await_tainted(cluster, &[]);
}

#[test]
fn a_repaired_card_is_put_back_by_hand_while_another_is_sick_and_an_edited_rule_stays() {
    let cluster = cluster();
    let worker = start(cluster, cluster.node(), "kubernetes: {action: device, release: manual}");
    // Where a busy server is slow to take the rules, the agent cordons, and that too stays until now.
    let put_back = || {
        let metadata = json!({"annotations": {"accelwatch.io/devices-out": null}});
        worker.node.patch(json!({"metadata": metadata, "spec": {"unschedulable": null}}));
    };
    (0..3).for_each(|index| worker.set_sick(index, true));
    worker.await_tainted(cluster, &["gpu-0", "gpu-1", "gpu-2"]);
    let name = worker.rules(cluster)[0]["metadata"]["name"].take();
    let path = format!("{RULES}/{}", name.as_str().unwrap());
    cluster.patch(&path, json!({"spec": {"taint": {"effect": "NoExecute"}}}));
    worker.await_tainted(cluster, &["gpu-0", "gpu-0", "gpu-1", "gpu-2"]);

    (0..2).for_each(|index| worker.set_sick(index, false));
    worker.agent.await_report("one fault", |it| it.codes().len() == 1);
    stays(A_WHILE, "all rules", || worker.rules(cluster).len() == 4);
    put_back();
    worker.await_tainted(cluster, &["gpu-0", "gpu-2"]);
    assert_eq!(worker.rules(cluster)[0]["metadata"]["name"], name);
    eventually("the list of cards", || {
        worker.node.annotation(CARDS) == Some(worker.host.gpu(2).pci)
    });
}

#[test]
fn a_device_plugins_gpu_and_a_cluster_without_device_taints_get_the_cordon() {
    for (cluster, offered, why) in [
        (cluster(), "3", "a device plugin offers nvidia.com/gpu"),
        (Cluster::shared(), "0", "this cluster has no device taints"),
    ] {
        let node = cluster.node();
        let gpus = json!({"nvidia.com/gpu": offered});
        let status = json!({"status": {"capacity": gpus, "allocatable": gpus}});
        cluster.patch(&format!("{}/status", node.path()), status);
        let worker = Worker::with(Host::h100(3), node, DEVICE);
        worker.set_sick(0, true);
        worker.await_cordon();
        worker.await_message(why);
        assert_eq!(worker.node.annotation(CARDS), None);
        worker.set_sick(0, false);
        worker.await_release();
    }
}

#[test]
fn the_budget_counts_the_node_and_fleet_and_cleanup_know_its_rules() {
    let cluster = &Cluster::with_device_taints();
    let config = "kubernetes: {action: device, max_unavailable: 1}";
    let mut first = start(cluster, cluster.node(), config);
    let mut second = start(cluster, cluster.node_in(&first.node.namespace), config);
    first.set_sick(1, true);
    first.await_tainted(cluster, &["gpu-1"]);
    second.set_sick(1, true);
    second.await_taints(&[SOFT_TAINT]);
    second.await_event("BudgetExhausted");
    assert!(second.rules(cluster).is_empty());

    second.agent.kill();
    first.agent.kill();
    let run =
        |args| first.host.accelwatch().env("KUBECONFIG", cluster.kubeconfig()).run(args).stdout;
    assert_mentions(run(&["fleet"]), &[&format!("only {} tainted", first.host.gpu(1).pci)]);
    assert_mentions(run(&["cleanup", "--dry-run"]), &["devicetaintrule/accelwatch-"]);
    assert_eq!(first.rules(cluster).len(), 1);
    run(&["cleanup"]);
    assert!(first.rules(cluster).is_empty());
    assert!(!first.node.get()["metadata"]["annotations"].to_string().contains("accelwatch"));
}

#[test]
fn a_tainted_device_is_tested_alone_before_it_returns_and_a_request_cordons() {
    let config = format!("{DEVICE}\nprobe_timeout: 5m\ntest: {{when: [release], length: 10ms}}");
    let (node, host) = (cluster().node(), Host::h100(2).with_processes());
    publish(cluster(), &node, 1, json!([gpu("gpu-0", &host, 0), gpu("gpu-1", &host, 1)]));
    host.add_process(4242, "R (running)", &[]).gpu(0).set("compute_process", 4242);
    host.cuda().log_calls().fault_in("kernel.fill", testbed::Fault::Hang);
    let worker = Worker::with(host, node, &config);
    worker.set_sick(1, true);
    worker.await_tainted(cluster(), &["gpu-1"]);
    worker.await_message("the other devices stay in service");
    worker.set_sick(1, false);
    eventually("the test", || worker.host.calls().iter().any(|it| it.function == "kernel.fill"));
    assert!(worker.rules(cluster()).len() == 1 && !worker.node.is_cordoned());
    worker.host.cuda().heal();
    worker.await_tainted(cluster(), &[]);
    assert!(worker.host.calls().iter().all(|call| call.scope != worker.host.gpu(0).pci));

    worker.host.cuda().fault_in("kernel.fill", testbed::Fault::Hang);
    worker.node.patch(json!({"metadata": {"annotations": {"accelwatch.io/test": "true"}}}));
    worker.await_cordon();
    worker.host.cuda().heal();
    worker.await_release();
}
