//! Links that are narrow or slow, and settings that keep devices from reaching each other.

use crate::{pcie_errors::switched, *};

const PEERMEM: &str = "sys/module/nvidia_peermem";
/// Source validation, redirects of requests and completions, and upstream forwarding: what Linux sets.
const ACS_ON: u8 = 0x1d;

fn doctor(host: &Host) -> Report {
    host.accelwatch().config(AT_ONCE).doctor()
}

#[test]
fn a_switchs_uplink_that_loses_lanes_or_speed_is_named_even_after_a_reboot() {
    let (host, switch) = switched();
    let mut agent = host.agent("interval: 50ms\nfaults: {sustain: 500ms}");
    host.set_link(&switch.upstream, 16, "8.0");
    let report = agent.await_verdict("degraded");
    report.assert("degraded", &["PcieLinkSlow"]).says(&["is Gen3", "was Gen5 before", "Reseat"]);

    agent.terminate();
    host.set_link(&switch.upstream, 4, "32.0");
    reboot_stopped(&host, &mut agent);
    let report = agent.await_verdict("degraded");
    report.assert("degraded", &["PcieLinkNarrow"]);
    report.says(&["0000:00:11.0 to 0000:11:00.0", "was x16 before", "0000:1c:00.0, mlx5_0"]);
    let width = agent.metric("accelwatch_pcie_link_width", &[("pci", &switch.upstream)]);
    assert_eq!(width, Some(4.0));
    host.set_link(&switch.upstream, 16, "32.0");
    agent.await_verdict("healthy");
}

#[test]
fn a_link_is_compared_with_those_between_the_same_parts() {
    let host = Host::h100(1);
    let ports = host.add_ports(2);
    let switch = host.add_switch(0x11, &[&host.gpu(0).pci, &ports[0].pci, &ports[1].pci]);
    host.set_link(&ports[1].pci, 8, "32.0");
    let report = doctor(&host);
    report.assert("degraded", &["PcieLinkNarrow"]).says(&["mlx5_1", "same parts is x16"]);
    assert_eq!(report.finding("PcieLinkNarrow")["device"], ports[1].pci);

    // Its slot has no more, and the uplink never had.
    host.set_pci(&switch.downstream[2], "max_link_width", "8");
    host.set_link(&switch.upstream, 8, "16.0");
    assert_eq!(doctor(&host).assert("healthy", &[]).findings().len(), 0);
}

#[test]
fn a_link_to_idle_devices_may_be_slow() {
    let host = Host::h100(2);
    host.add_switch(0x11, &[&host.gpu(0).pci]);
    let switch = host.add_switch(0x15, &[&host.gpu(1).pci]);
    host.set_link(&switch.upstream, 16, "2.5").set_link(&host.gpu(1).pci, 16, "2.5");
    doctor(&host).assert("healthy", &[]);
    host.gpu(1).set("utilization", 100).set("compute_process", 4000);
    host.scenario().config(AT_ONCE).expect("degraded", &["PcieLinkSlow"]).says(&["Gen1"]);
}

/// Of two like nodes with eight GPUs and three adapters, only one used GPUDirect RDMA.
#[test]
fn without_peermem_or_dma_buf_gpudirect_is_unavailable() {
    let host = Host::h100(8);
    host.add_ports(3);
    host.remove(PEERMEM);
    let agent = host.agent("");
    agent.health().assert("degraded", &["GpuDirectUnavailable"]);
    host.write("sys/kernel/mm/memory_peers/nv_mem/version", "1.3\n");
    agent.await_verdict("healthy");
    drop(agent);
    host.remove("sys/kernel/mm/memory_peers");
    let report = host.scenario().expect("degraded", &["GpuDirectUnavailable"]);
    report.says(&["memory_peers/nv_mem", "proprietary", "modprobe nvidia-peermem"]);
}

#[test]
fn peermem_is_not_needed_with_dma_buf_efa_or_no_fabric() {
    let host = Host::h100(1);
    let port = host.add_ports(1).remove(0);
    host.remove(PEERMEM);
    port.set("link_layer", "Unknown");
    doctor(&host).assert("healthy", &[]);
    port.make_ethernet("eth1");
    doctor(&host).assert("healthy", &[]);

    port.set("link_layer", "InfiniBand");
    let banner =
        format!("NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  {}", testbed::DRIVER);
    host.write("proc/driver/nvidia/version", banner);
    for (kernel, verdict) in [
        ("6.8.0-45-generic", "healthy"),
        ("4.18.0-553.el8_10.x86_64", "healthy"),
        ("5.4.0-150-generic", "degraded"),
    ] {
        host.write("proc/sys/kernel/osrelease", kernel);
        assert_eq!(doctor(&host).verdict(), verdict, "{kernel}");
    }
}

#[test]
fn acs_warns_only_where_it_redirects_traffic_between_peers_on_bare_metal() {
    let (host, switch) = switched();
    let alone = host.add_switch(0x15, &[&host.gpu(2).pci]);
    host.set_acs(&switch.root_port, ACS_ON).set_acs(&alone.downstream[0], ACS_ON);
    // One only validates, and the other lets translated requests through.
    host.set_acs(&switch.downstream[0], 0x01).set_acs(&switch.downstream[1], ACS_ON | 0x40);
    doctor(&host).assert("healthy", &[]);

    host.set_acs(&switch.downstream[0], ACS_ON).set_acs(&switch.downstream[2], ACS_ON);
    host.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor lahf_lm\n");
    doctor(&host).assert("healthy", &[]);
    host.write("proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu vmx lahf_lm\n");
    let report = host.scenario().expect("degraded", &["AcsRedirect"]);
    report.says(&[&switch.downstream[0], &switch.downstream[2], "setpci"]);
    assert_eq!(report.finding("AcsRedirect")["evidence"].as_array().unwrap().len(), 2);
}

#[test]
fn a_translating_iommu_warns_only_where_devices_talk_over_pcie() {
    let host = Host::h100(2);
    let set_type = |kind| {
        for index in 0..2 {
            host.set_pci(&host.gpu(index).pci, "iommu_group/type", kind);
        }
    };
    set_type("DMA-FQ");
    doctor(&host).assert("healthy", &[]);
    host.add_ports(1);
    doctor(&host).assert("degraded", &["IommuTranslates"]).says(&["0000:1c:00.0", "iommu=pt"]);
    host.write("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\n");
    doctor(&host).assert("healthy", &[]);
    host.remove("proc/cpuinfo");
    set_type("identity");
    doctor(&host).assert("healthy", &[]);

    // Without NVLink the two GPUs have only PCIe.
    set_type("DMA");
    host.remove("sys/class/infiniband");
    for index in 0..2 {
        host.gpu(index).set_all((0..18).map(|link| (format!("nvlink.{link}"), "!3")));
    }
    host.scenario().expect("degraded", &["IommuTranslates"]);
}
