//! NVIDIA's and AMD's operators, played step by step as their sources take them.

use testbed::{H100, LIBRARY_DIR, assert_mentions};

use crate::*;

const UPGRADE: &str = "nvidia.com/gpu-driver-upgrade-state";
const PLUGIN: &str = "nvidia.com/gpu.deploy.device-plugin";
const FOR_DRIVER: &str = "paused-for-driver-upgrade";
const DRIVER_ROOT: &str = "run/nvidia/driver";

fn mount_driver(host: &Host, version: &str) {
    host.install_libraries_in(&format!("containers/{version}/{LIBRARY_DIR}"), version);
    host.remove(DRIVER_ROOT).symlink(DRIVER_ROOT, &format!("../../containers/{version}"));
}

fn write_cdi_spec(host: &Host, version: &str) {
    let mount = json!({"hostPath": format!("/{DRIVER_ROOT}/{LIBRARY_DIR}/libcuda.so.{version}")});
    let spec = json!({"kind": "management.nvidia.com/gpu", "containerEdits": {"mounts": [mount]}});
    host.write("var/run/cdi/management.nvidia.com-gpu.yaml", spec.to_string());
}

impl Worker<'_> {
    /// As the GPU Operator sets a node up by default: a driver pod, and CDI.
    fn under_gpu_operator(config: &str) -> Self {
        let host = Host::empty();
        host.add_gpus(&H100, 1).install_kernel(Host::KERNEL).load_module(DRIVER);
        mount_driver(&host, DRIVER);
        write_cdi_spec(&host, DRIVER);
        let settings = "[nvidia-container-cli]\nroot = '/run/nvidia/driver'\n\
            [nvidia-container-runtime]\nmode = 'cdi'\n\
            modes.cdi.default-kind = 'management.nvidia.com/gpu'\n";
        host.write(
            "usr/local/nvidia/toolkit/.config/nvidia-container-runtime/config.toml",
            settings,
        );
        let worker = Self::with(host, Cluster::shared().node(), config);
        worker.await_condition("True");
        worker
    }

    /// Waits until the agent stands aside for this signal, and holds no library.
    #[track_caller]
    fn await_aside(&self, signal: &str) {
        self.agent.await_report(signal, |report| {
            report.has("PlannedChange")
                && report.finding("PlannedChange")["evidence"].to_string().contains(signal)
                && !self.agent.holds("libnvidia-ml")
        });
    }

    #[track_caller]
    fn await_sampling(&self) {
        eventually("sampling", || self.agent.holds("libnvidia-ml"));
    }

    #[track_caller]
    fn assert_never_cordoned(&self) {
        let writes = self.node.writes();
        assert!(writes.iter().all(|write| write.body["spec"].get("unschedulable").is_none()));
    }

    fn set_taints(&self, taints: Value) {
        self.node.patch(json!({"spec": {"taints": taints}}));
    }
}

#[test]
fn a_restart_of_the_driver_pod_is_unknown_until_the_grace_has_passed() {
    let worker = Worker::under_gpu_operator("");
    worker.label(PLUGIN, Some(FOR_DRIVER));
    worker.await_aside(FOR_DRIVER);
    worker.host.remove(DRIVER_ROOT).mkdir(DRIVER_ROOT);
    worker.label(PLUGIN, Some("true"));
    worker.agent.await_finding("DriverPodNotReady");
    worker.agent.await_verdict("unknown").assert("unknown", &["DriverPodNotReady"]);
    worker.assert_never_cordoned();

    worker.agent.change_setting("driver_grace", "1s");
    worker.await_cordon();
    let own_pod =
        format!("component=nvidia-driver --field-selector spec.nodeName={}", worker.node.name);
    assert_mentions(&worker.await_condition("False")["message"], &["driver pod", &own_pod]);
    mount_driver(&worker.host, DRIVER);
    worker.await_release();
}

#[test]
fn a_whole_upgrade_causes_no_cordon_though_the_cdi_spec_is_written_last() {
    let worker = Worker::under_gpu_operator("");
    let pass_through = |states: &[&str]| {
        for state in states {
            worker.label(UPGRADE, Some(state));
            worker.await_aside(state);
        }
    };
    pass_through(&["cordon-required", "wait-for-jobs-required", "pod-deletion-required"]);
    pass_through(&["drain-required", "node-maintenance-required", "post-maintenance-required"]);
    pass_through(&["pod-restart-required"]);
    worker.host.unload_module().load_module(NEW_DRIVER);
    mount_driver(&worker.host, NEW_DRIVER);
    pass_through(&["validation-required", "uncordon-required"]);
    worker.label(UPGRADE, Some("upgrade-done"));
    worker.agent.await_finding("CdiSpecStale");
    worker.agent.await_verdict("unknown");
    write_cdi_spec(&worker.host, NEW_DRIVER);
    worker.agent.await_verdict("healthy");
    worker.assert_never_cordoned();
}

#[test]
fn a_long_wait_for_jobs_leaves_the_next_step_its_own_time() {
    // Each step shows only for this long, so it must outlast any stall of a busy machine.
    let worker = Worker::under_gpu_operator("planned_change_limit: 15s");
    worker.label(UPGRADE, Some("wait-for-jobs-required"));
    worker.await_aside("wait-for-jobs-required");
    worker.await_sampling();
    worker.label(UPGRADE, Some("pod-restart-required"));
    worker.await_aside("pod-restart-required");
}

#[test]
fn each_managers_pause_frees_the_library_until_it_fails_and_again_at_its_next_try() {
    let worker = Worker::start("");
    for (pause, state, failed) in [
        (FOR_DRIVER, UPGRADE, "upgrade-failed"),
        ("paused-for-mig-change", "nvidia.com/mig.config.state", "failed"),
        ("paused-for-cc-mode-change", "nvidia.com/cc.mode.state", "failed"),
        ("paused-for-vgpu-change", "nvidia.com/vgpu.config.state", "failed"),
    ] {
        worker.label(PLUGIN, Some(pause));
        worker.await_aside(pause);
        worker.label(state, Some(failed));
        worker.await_sampling();
        worker.agent.await_verdict("healthy");

        // The note on the missing plugin goes once the agent has seen the pause end.
        worker.agent.await_finding("DevicesNotOffered");
        worker.label(PLUGIN, None);
        worker.agent.await_report("the end of the pause", |it| !it.has("DevicesNotOffered"));
        worker.label(PLUGIN, Some(pause));
        worker.await_aside(pause);
        worker.label(PLUGIN, None);
        worker.await_sampling();
    }
}

#[test]
fn amds_upgrade_and_partitioning_may_unload_the_driver() {
    let worker = Worker::with(Host::mi300x(1), Cluster::shared().node(), "driver_grace: 0s");
    for (key, value, effect) in
        [("amd-gpu-driver-upgrade", "true", "NoSchedule"), ("amd-dcm", "up", "NoExecute")]
    {
        worker.await_condition("True");
        worker.set_taints(json!([{"key": key, "value": value, "effect": effect}]));
        worker.await_aside(key);
        worker.host.remove("sys/module/amdgpu");
        stays(A_WHILE / 2, key, || worker.agent.health().verdict() == "unknown");
        worker.host.load_amdgpu(Some(testbed::AMDGPU));
        worker.set_taints(json!([]));
    }
    worker.await_condition("True");
    worker.assert_never_cordoned();
}

#[test]
fn under_amds_operator_the_fix_names_the_toleration_without_which_the_node_never_returns() {
    for (action, taint) in
        [("cordon", "node.kubernetes.io/unschedulable"), ("taint", "accelwatch.io/unhealthy")]
    {
        let config = format!("driver_grace: 0s\nkubernetes: {{action: {action}}}");
        let worker = Worker::with(Host::mi300x(1), Cluster::shared().node(), &config);
        worker.label("kmm.node.kubernetes.io/version-module.kube-amd-gpu.default", Some("6.4"));
        worker.host.remove("sys/module/amdgpu");
        let message = || worker.node.condition()["message"].to_string();
        eventually("the fix for KMM", || message().contains("KMM's worker pod"));
        assert_eq!(worker.await_condition("False")["reason"], "DriverNotLoaded");
        assert_mentions(message(), &["spec.driver.tolerations", taint]);
        assert!(!message().contains("modprobe"), "{}", message());
    }
}

#[test]
fn readings_go_on_while_the_operator_waits_for_a_job() {
    for next_step in [None, Some("pod-restart-required")] {
        let worker = Worker::under_gpu_operator("");
        let (gpu, agent) = (worker.host.gpu(0), &worker.agent);
        let await_temperature = |celsius: f64| {
            gpu.set("temperature", celsius);
            agent.await_report("a reading", |it| it.devices()[0]["temperature_celsius"] == celsius);
        };
        let begin = |step| worker.node.patch(json!({"metadata": {"labels": {UPGRADE: step}}}));
        gpu.set("compute_process", 4242).set("memory_used", 40u64 << 30);
        await_temperature(50.0);
        for (step, celsius) in [("cordon-required", 60.0), ("wait-for-jobs-required", 70.0)] {
            begin(step);
            agent.await_report(step, |report| {
                report.has("PlannedChange")
                    && report.finding("PlannedChange")["evidence"].to_string().contains(step)
            });
            await_temperature(celsius);
        }
        match next_step {
            Some(step) => begin(step),
            None => _ = gpu.set("compute_process", 0),
        }
        worker.await_aside(next_step.unwrap_or("wait-for-jobs-required"));
    }
}

#[test]
fn ports_may_be_away_while_the_network_operator_upgrades_their_driver() {
    const OFED: &str = "nvidia.com/ofed-driver-upgrade-state";
    let host = Host::h100(1);
    host.add_ports(2);
    let config = "driver_grace: 0s\nfaults: {sustain: 0s}\nrequire: {ports: 2}";
    let worker = Worker::with(host, Cluster::shared().node(), config);
    worker.await_condition("True");
    worker.label(UPGRADE, Some("pod-restart-required"));
    worker.label(OFED, Some("pod-restart-required"));
    worker.await_aside(OFED);
    worker.host.remove("sys/class/infiniband/mlx5_0");
    stays(A_WHILE, "the wait", || worker.agent.health().verdict() == "unknown");
    worker.assert_never_cordoned();

    worker.label(OFED, Some("upgrade-failed"));
    worker.await_cordon();
    assert_eq!(worker.await_condition("False")["reason"], "AdapterMissing");
}
