//! What the Node offers to pods, against the accelerators that work.

use testbed::assert_mentions;

use crate::*;

const NOT_OFFERED: &str = "DevicesNotOffered";
const GPU: &str = "nvidia.com/gpu";
const OPERATORS_PLUGIN: &str = "nvidia.com/gpu.deploy.device-plugin";

impl Worker<'_> {
    fn with_two_gpus(config: &str) -> Self {
        let worker = Self::with(Host::h100(2), Cluster::shared().node(), config);
        worker.await_condition("True");
        worker
    }

    /// As the kubelet does with what a plugin tells it.
    fn offer(&self, resource: &str, capacity: u32, allocatable: u32) {
        let [capacity, allocatable] = [capacity, allocatable].map(|it| json!({resource: it}));
        let status = json!({"status": {"capacity": capacity, "allocatable": allocatable}});
        Cluster::shared().patch(&format!("{}/status", self.node.path()), status);
    }

    #[track_caller]
    fn await_shortfall(&self, words: &str) -> String {
        let condition = testbed::eventually_some(words, || {
            let says_so = |it: &Value| it["message"].to_string().contains(words);
            Some(self.node.condition()).filter(|it| it["status"] == "True" && says_so(it))
        });
        assert_eq!(condition["reason"], NOT_OFFERED);
        condition["message"].to_string()
    }

    #[track_caller]
    fn await_no_shortfall(&self) {
        self.agent
            .await_report("no shortfall", |it| it.verdict() == "healthy" && !it.has(NOT_OFFERED));
    }
}

#[test]
fn gpus_that_are_not_offered_warn_with_the_cause() {
    let worker = Worker::with_two_gpus("driver_grace: 0s");
    for (capacity, allocatable, cause) in [
        (2, 1, "has marked 1 of its 2 devices unhealthy"),
        (1, 1, "offers 1 of 2 nvidia accelerators"),
        (0, 0, "no device plugin offers"),
    ] {
        worker.offer(GPU, capacity, allocatable);
        assert_mentions(worker.await_shortfall(cause), &["device plugin's pod", "restart it"]);
    }
    worker.agent.health().assert("degraded", &[NOT_OFFERED]);
    assert!(!worker.node.is_cordoned());
    worker.offer(GPU, 2, 2);
    worker.await_no_shortfall();
}

#[test]
fn an_operators_plugin_that_never_registers_warns_after_the_grace_but_not_under_dra() {
    let worker = Worker::with_two_gpus("");
    worker.label(OPERATORS_PLUGIN, Some("true"));
    assert_eq!(worker.agent.await_finding(NOT_OFFERED)["severity"], "info", "it may be starting");
    worker.agent.change_setting("driver_grace", "1s");
    worker.await_shortfall("app=nvidia-device-plugin-daemonset");
    worker.label("nvidia.com/dra-kubelet-plugin", Some("true"));
    worker.await_no_shortfall();
}

#[test]
fn shares_partitions_and_other_plugins_are_counted_as_they_are_meant() {
    let worker = Worker::with_two_gpus("driver_grace: 0s");
    let none_offered = || {
        worker.offer(GPU, 0, 0);
        worker.await_shortfall("no device plugin offers")
    };
    none_offered();
    worker.label("nvidia.com/gpu.replicas", Some("500"));
    worker.offer("nvidia.com/gpu.shared", 500, 500);
    worker.await_shortfall("offers 1 of 2");
    worker.offer("nvidia.com/gpu.shared", 1000, 1000);
    worker.await_no_shortfall();

    worker.offer("nvidia.com/gpu.shared", 0, 0);
    none_offered();
    worker.host.gpu(1).set("mig_mode", 1).set("mig_max", 7).mig(0).set("gpu_instance", 1);
    worker.offer(GPU, 1, 1);
    worker.offer("nvidia.com/mig-7g.80gb", 1, 1);
    worker.await_no_shortfall();

    worker.offer("nvidia.com/mig-7g.80gb", 0, 0);
    none_offered();
    worker.offer("volcano.sh/vgpu-number", 20, 20);
    worker.await_no_shortfall();
}

#[test]
fn amds_partitions_count_under_their_own_name() {
    let worker = Worker::with(Host::mi300x(1), Cluster::shared().node(), "driver_grace: 0s");
    worker.offer("amd.com/gpu", 0, 0);
    worker.await_shortfall("the node's amd accelerators");
    worker.offer("amd.com/cpx_nps4", 8, 8);
    worker.await_no_shortfall();
}
