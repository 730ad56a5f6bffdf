//! A fleet of all three vendors in which each thing goes wrong somewhere, under one Prometheus.

use testbed::{Agent, Cluster, DRIVER, Fault, Host, NEW_DRIVER, Node, eventually, json};

use crate::{
    kubelet,
    prometheus::Prometheus,
    queries::{self, of_fleet_panel},
    reference,
};

#[test]
fn every_query_gives_data_the_mismatch_alert_fires_and_the_reference_is_true() {
    let mut fleet = Fleet::default();
    let _kubelets = [fleet.add_busy_nvidia(), fleet.add_gaudi()];
    fleet.add("amd", Host::mi300x(1), "");
    fleet.add_slurm_job();
    fleet.add_failing_hardware();
    fleet.add_troubled_agents();
    fleet.add_slurm_nodes();
    fleet.add_kubernetes_nodes();
    fleet.add_self_tests();
    fleet.add("repaired", Host::h100(1), "");
    fleet.add_stuck_repairs();
    let agents: Vec<_> = fleet.0.iter().map(|(name, agent, _)| (*name, agent)).collect();
    let targets = agents.iter().map(|(name, agent)| ((*name).into(), agent.address)).collect();
    // One agent passes for release 0.1.0, which names no cause.
    let prometheus = Prometheus::start(targets, &crate::read("dashboards/alerts.yaml"), |config| {
        config["scrape_configs"][0]["metric_relabel_configs"] = json!([{
            "source_labels": ["__name__", "instance"],
            "regex": "accelwatch_cause_info;waiting",
            "action": "drop",
        }]);
    });
    fleet.break_and_repair("repaired", &prometheus);

    queries::assert_all_give_data(&prometheus);
    queries::assert_tables_have_their_columns(&prometheus);
    prometheus.await_labels(
        &of_fleet_panel("Power"),
        &["vendor"],
        &[&["amd"], &["gaudi"], &["nvidia"]],
    );
    prometheus.await_labels(
        &of_fleet_panel("Nodes that accelwatch took out"),
        &["instance", "code"],
        &[
            &["cordoned", "DriverLibraryMismatch"],
            &["drained", "DriverLibraryMismatch"],
            &["stopped", "DriverLibraryMismatch"],
            &["stuck", "RecoveryRequired"],
        ],
    );
    for (alert, severity, causes) in [
        ("DriverLibraryMismatch", "critical", &["DriverLibraryMismatch"][..]),
        ("DeviceFault", "critical", &["UncorrectableEcc", "Xid 79"]),
        ("NetworkFault", "critical", &["PortDown"]),
        ("PcieFault", "critical", &["PcieFatalError"]),
        ("RepairNeedsPerson", "warning", &["RecoveryRequired"]),
        ("NextBootBroken", "warning", &["NextBootBroken"]),
    ] {
        let alerts = format!(r#"ALERTS{{alertname="Accelwatch{alert}", severity="{severity}"}}"#);
        let rows: Vec<_> = causes.iter().map(std::slice::from_ref).collect();
        prometheus.await_labels(&alerts, &["cause"], &rows);
    }
    prometheus.await_labels(
        r#"accelwatch:node_cause{code="DriverLibraryMismatch"}"#,
        &["instance", "urgency"],
        &[
            &["cordoned", "warning"],
            &["drained", "warning"],
            &["no-budget", "critical"],
            &["stopped", "info"],
            &["waiting", "critical"],
        ],
    );
    prometheus.await_labels("accelwatch:waiting_without_cause", &["instance"], &[&["waiting"]]);
    // An alert with a delay of minutes is only pending.
    for (alert, nodes) in [
        ("SamplesStale", &["stalled"][..]),
        ("AgentBlind", &["blind"]),
        ("SelfTestWaits", &["untested"]),
        ("StartupTaintStays", &["blind", "untested"]),
    ] {
        let alerts = format!(
            r#"count by (instance) (ALERTS{{alertname="Accelwatch{alert}", alertstate="pending"}})"#
        );
        let rows: Vec<_> = nodes.iter().map(std::slice::from_ref).collect();
        prometheus.await_labels(&alerts, &["instance"], &rows);
    }

    let running = agents.iter().filter(|(name, _)| *name != "down");
    let scrapes: Vec<_> = running.map(|(_, agent)| agent.metrics()).collect();
    reference::assert_is_true(&scrapes);
    scrapes.iter().for_each(reference::assert_is_conventional);
}

#[derive(Default)]
struct Fleet(Vec<(&'static str, Agent, Host)>);

impl Fleet {
    fn add(&mut self, name: &'static str, host: Host, config: &str) -> (&mut Agent, &Host) {
        let agent = host.accelwatch().config("interval: 500ms").config(config).start();
        self.keep(name, agent, host)
    }

    fn add_on(&mut self, name: &'static str, host: Host, node: &Node, kubernetes: &str) {
        let config = format!("interval: 2s\nkubernetes: {{{kubernetes}}}");
        self.keep(name, host.accelwatch().config(&config).on(node).start(), host);
    }

    fn keep(&mut self, name: &'static str, agent: Agent, host: Host) -> (&mut Agent, &Host) {
        let (_, agent, host) = self.0.push_mut((name, agent, host));
        (agent, host)
    }

    /// The time to repair needs an outage that ends while Prometheus watches.
    fn break_and_repair(&self, name: &str, prometheus: &Prometheus) {
        let (_, agent, host) = self.0.iter().find(|(own, ..)| *own == name).unwrap();
        let outages = format!(r#"sum(accelwatch_outages_total{{instance="{name}"}})"#);
        prometheus.await_values(&outages, &[0.0]);
        host.install_libraries(NEW_DRIVER);
        agent.await_verdict("unhealthy");
        host.install_libraries(DRIVER);
    }

    /// With every reading that an NVIDIA card can have, MIG, pods and a Slurm job.
    fn add_busy_nvidia(&mut self) -> testbed::Daemon {
        let host = Host::h100(2).with_processes();
        host.add_pod_process(100, "large").gpu(0).set("compute_process", 100);
        host.add_slurm_process(101, 4712).gpu(0).set("compute_process.1", 101);
        let (whole, split) = (host.gpu(0), host.gpu(1));
        host.write("proc/sys/kernel/hostname", "busy\n");
        whole.set("ecc_corrected", 3).set("recovery_action", 0);
        kubelet::split(&split);
        [&whole, &split.mig(0)].into_iter().for_each(give_every_counter);
        let grants = [("large", &whole), ("small", &split.mig(0))];
        let kubelet = kubelet::grant(&host, "nvidia.com/gpu", &grants);
        let (agent, _) = self.add("busy", host, "metrics: {compat: [dcgm, dcgm-4.9]}");
        eventually("both pods", || {
            agent.metrics().all("accelwatch_device_pod_info", &[]).len() == 2
        });

        let older = Host::h100(1);
        older.gpu(0).unset("remapped_corrected").set("retired.0", 1).set("retired.1", 0);
        older
            .gpu(0)
            .set("retired_pending", 0)
            .fault_in("nvmlDeviceGetPowerUsage", Fault::Fail(999));
        older.remove("dev/kmsg");
        self.add("older", older, "");
        kubelet
    }

    /// One of the job's GPUs works, and the other is held but idle.
    fn add_slurm_job(&mut self) {
        let host = Host::h100(2).with_processes();
        host.add_slurm_process(100, 4711);
        host.gpu(0).set("compute_process", 100).set("utilization", 95);
        host.gpu(1).set("compute_process", 100).set("utilization", 0);
        host.gpu(0).set("ecc_corrected", 3);
        give_every_counter(&host.gpu(0));
        self.add("job", host, "metrics: {compat: [dcgm, dcgm-4.9]}");
    }

    fn add_gaudi(&mut self) -> testbed::Daemon {
        let host = Host::gaudi2(1, "1.21.0");
        host.set_link(&host.gaudi(0).pci, 16, "16.0");
        let kubelet = kubelet::grant(&host, "habana.ai/gaudi", &[("gaudi", &host.gaudi(0))]);
        let (agent, _) = self.add("gaudi", host, "metrics: {compat: [gaudi]}");
        eventually("the pod", || agent.metric("accelwatch_device_pod_info", &[]).is_some());
        kubelet
    }

    fn add_failing_hardware(&mut self) {
        let worn = Host::h100(3);
        worn.gpu(0).set("ecc_uncorrected", 1);
        worn.gpu(1).set("remap_pending", 1);
        let rarer = [("unrepairable", 0), ("field.162", 2), ("fabric_state", 3)];
        worn.gpu(1).set_all(rarer);
        self.add("worn", worn, "").1.gpu(2).log_xid(79, "GPU has fallen off the bus.");

        let next_boot = Host::h100(1);
        let module = "updates/dkms/nvidia.ko";
        next_boot.install_module_file(Host::KERNEL, module, &[&format!("version={DRIVER}")]);
        next_boot.install_kernel(Host::KERNEL.replace("45", "99").as_str());
        self.add("next-boot", next_boot, "");
        let uncabled = Host::h100(1);
        let agent = uncabled.accelwatch().config("faults: {sustain: 0s}").start();
        let ports = uncabled.add_ports(2);
        eventually("both ports", || agent.metrics().all("accelwatch_port_up", &[]).len() == 2);
        ports[0].pull();
        self.keep("uncabled", agent, uncabled);
        let dead_link = Host::h100(1);
        let port = dead_link.add_switch(0x11, &[&dead_link.gpu(0).pci]).root_port;
        dead_link.set_memory_errors(3, 0);
        let containment = format!("pcieport {port}: DPC: containment event, status:0x1f01");
        self.add("dead-link", dead_link, "").1.kernel_log(&containment);
        self.add("short", Host::h100(1), "require: {devices: 2}");
    }

    fn add_troubled_agents(&mut self) {
        self.add("down", Host::empty(), "").0.kill();

        let check = "checks: [{name: Absent, command: [/bin/absent], severity: warning}]";
        self.add("unanswered", Host::empty(), check).0.await_finding("CheckUnanswered");

        let (_, host) = self.add("stalled", Host::h100(1), "probe_timeout: 1h");
        host.gpu(0).fault(Fault::Hang);

        self.add("misconfigured", Host::empty(), "").0.change_setting("recover_after", "soon");

        let paused = Host::h100(1);
        let pci = paused.gpu(0).pci.clone();
        assert_eq!(paused.run(&["hold"]).code, 0);
        assert_eq!(paused.run(&["pause"]).code, 0);
        assert_eq!(paused.run(&["silence", "Overheating", "--device", &pci]).code, 0);
        self.add("paused", paused, "");
    }

    /// A stand-in for `scontrol` is enough to make the series; `tests/slurm` has the real one.
    fn add_slurm_nodes(&mut self) {
        let drained = "printf 'NodeName=n\\n   State=IDLE+DRAIN\\n   Reason=accelwatch: DriverLibraryMismatch: x\\n'";
        for (name, host, script) in
            [("drained", mismatched(), drained), ("no-slurm", Host::h100(1), "exit 1")]
        {
            host.write("scontrol", format!("#!/bin/sh\n{script}\n")).chmod("scontrol", 0o755);
            let config =
                format!("slurm: {{node_name: n, scontrol: {}}}", host.path("scontrol").display());
            self.add(name, host, &config);
        }
    }

    /// One node has a slow card, and the other waits for a job's end before its first test.
    fn add_self_tests(&mut self) {
        let tested = Host::h100(2).with_processes();
        tested.gpu(1).set("core_percent", 60);
        assert_eq!(tested.run(&["test", "--for", "10ms"]).code, 1);
        self.add("tested", tested, "");

        let (node, host) = (Cluster::shared().node(), Host::h100(1).with_processes());
        node.patch(
            json!({"spec": {"taints": [{"key": "example.com/new", "effect": "NoSchedule"}]}}),
        );
        host.add_process(100, "R (running)", &[]).gpu(0).set("compute_process", 100);
        let config = "test: {when: [startup]}\nkubernetes: {startup_taint: example.com/new}";
        self.keep("untested", host.accelwatch().config(config).on(&node).start(), host);
    }

    /// The first node's past repairs cannot be read, and the second waits for a fleet-wide stop to end.
    fn add_stuck_repairs(&mut self) {
        let (cluster, config) = (Cluster::shared(), "interval: 2s\nrepair: {allow: [reboot]}");
        let (node, host) = (cluster.node(), Host::h100(1).with_processes());
        host.gpu(0).set("recovery_action", 2);
        std::fs::write(host.state_dir().join("repairs.json"), "{").unwrap();
        self.keep("stuck", host.accelwatch().config(config).on(&node).start(), host);

        let (node, host) = (cluster.node(), mismatched().with_processes());
        let annotations = json!({"accelwatch.io/repairs-stopped": "three failed"});
        let labels = json!({"accelwatch.io/repair": "failures"});
        cluster.create(
            &format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", node.namespace),
            json!({"metadata": {"name": "accelwatch-repair-failures", "labels": labels, "annotations": annotations}}),
        );
        self.keep("stopped", host.accelwatch().config(config).on(&node).start(), host);
    }

    fn add_kubernetes_nodes(&mut self) {
        let cluster = Cluster::shared();
        let first = cluster.node();
        self.add_on("cordoned", mismatched(), &first, "max_unavailable: 1");
        eventually("the cordon", || first.is_cordoned());
        self.add_on(
            "waiting",
            mismatched(),
            &cluster.node_in(&first.namespace),
            "max_unavailable: 1",
        );
        self.add_on("no-budget", mismatched(), &cluster.node(), "namespace: absent");

        let (new, blind) = (cluster.node(), Host::h100(1));
        new.patch(
            json!({"spec": {"taints": [{"key": "example.com/new", "effect": "NoSchedule"}]}}),
        );
        blind.nvml().fault_in("nvmlInit", Fault::Fail(4));
        self.add_on("blind", blind, &new, "startup_taint: example.com/new");

        let forbidden = cluster.node();
        forbidden.forbid();
        self.add_on("forbidden", Host::h100(1), &forbidden, "");
    }
}

fn give_every_counter(gpu: &testbed::Sim) {
    gpu.set_all((1..=61).map(|metric| (format!("gpm.{metric}"), 50)));
    gpu.set_all([45, 76, 77, 78, 79, 161, 162, 163].map(|field| (format!("field.{field}"), 0)));
    gpu.set("licensed", 1);
}

fn mismatched() -> Host {
    let host = Host::h100(1);
    host.install_libraries(NEW_DRIVER);
    host
}
