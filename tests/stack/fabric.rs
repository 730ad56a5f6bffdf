//! The NVSwitch fabric. States, outcomes and health masks are numbered as in nvml.h.

use testbed::{DRIVER, Fault, H100, Host, LIBRARY_DIR, NEW_DRIVER, eventually};

use crate::nodes::*;

const B200: u16 = 0x2901;
const GB200: u16 = 0x2941;
const BLACKWELL_DRIVER: &str = "580.126.20";
const IN_PROGRESS: u32 = 2;
const COMPLETED: u32 = 3;
/// Each of the four flags is "false", and the configuration is correct.
const ALL_CLEAR: u32 = 0x1aa;
const SETTINGS: &str = "usr/share/nvidia/nvswitch/fabricmanager.cfg";

fn set_state(host: &Host, state: u32) {
    (0..2).for_each(|gpu| _ = host.gpu(gpu).set("fabric_state", state));
}

fn blackwell(model: u16) -> Host {
    let host = Host::nvidia(&card(model, H100), 2, BLACKWELL_DRIVER);
    host.open_module(BLACKWELL_DRIVER).nvml().set("fabric_health_mask", ALL_CLEAR);
    set_state(&host, COMPLETED);
    host
}

fn hgx_h100(state: u32) -> Host {
    let host = Host::h100(2);
    host.nvswitches().fabric_manager(DRIVER);
    set_state(&host, state);
    host
}

#[test]
fn each_problem_in_the_health_mask_takes_the_node_out() {
    for (mask, says) in [
        (0x1a9, ["bandwidth is degraded", "reseated"]),
        (0x1a6, ["route is still being recovered", "Stop the jobs"]),
        (0x19a, ["a route is unhealthy", "reseated"]),
        (0x16a, ["timed out", "Stop the jobs"]),
        (0x3aa, ["chassis", "seating"]),
        (0x4aa, ["in no NVLink partition", "Add the GPU"]),
        (0x5aa, ["too few NVLinks", "reseated"]),
        (0x6aa, ["firmware does not fit", "Flash"]),
        (0xfaa, ["configuration is wrong", "Correct"]),
    ] {
        let host = blackwell(B200);
        host.gpu(1).set("fabric_health_mask", mask);
        let report = host.scenario().expect("unhealthy", &["FabricUnhealthy"]);
        report.says(&says).says(&["0000:1c:00.0"]);
    }
}

#[test]
fn the_drivers_summary_counts_where_the_mask_names_nothing() {
    let host = blackwell(B200);
    host.gpu(0).set("fabric_summary", 1);
    host.doctor().assert("healthy", &[]);
    host.gpu(0).set("fabric_summary", 2);
    host.scenario().expect("unhealthy", &["FabricUnhealthy"]).says(&["summary"]);
}

/// 0x80 is from aws/eks-node-monitoring-agent 181.
#[test]
fn a_mask_that_is_not_zero_may_be_healthy() {
    for mask in [0, 0x80, ALL_CLEAR, 0x11aa] {
        let host = blackwell(B200);
        host.nvml().set("fabric_health_mask", mask);
        host.scenario().expect("healthy", &[]);
    }
}

#[test]
fn an_unhealthy_fabric_is_one_finding_until_it_heals() {
    let host = blackwell(GB200);
    let agent = host.agent("");
    host.nvml().set("fabric_health_mask", 0x19a);
    let report = agent.await_report("both GPUs", |it| it.to_string().contains("1 more GPU"));
    report.assert("unhealthy", &["FabricUnhealthy"]).says(&["switch trays"]);
    let labels = [("problem", "route_unhealthy"), ("pci", "0000:1b:00.0")];
    assert_eq!(agent.metric("accelwatch_device_fabric_problem", &labels), Some(1.0));
    host.nvml().set("fabric_health_mask", ALL_CLEAR);
    agent.await_verdict("healthy");
}

#[test]
fn joining_that_ended_in_an_error_counts_even_while_cuda_starts() {
    let host = blackwell(B200);
    host.fabric_manager(BLACKWELL_DRIVER).gpu(0).set("fabric_status", 999);
    let report = host.scenario().expect("unhealthy", &["FabricNotReady"]);
    report.says(&["0000:1b:00.0 failed to join", "error 999", "journalctl"]);
}

#[test]
fn a_running_tray_that_leaves_its_fabric_gets_no_time_to_start() {
    let host = blackwell(GB200);
    let agent = host.agent("faults: {sustain: 500ms}");
    agent.await_verdict("healthy");
    host.cuda().fault_in("cuInit", Fault::Fail(802));
    set_state(&host, IN_PROGRESS);
    let is_out = |it: &testbed::Report| it.codes_of("critical") == ["RuntimeInitFailed"];
    let report = agent.await_report("CUDA's own answer", is_out);
    report.says(&["error 802", "switch trays", "has left it"]);
    assert!(!report.to_string().contains("nvidia-fabricmanager"), "{report:?}");

    host.cuda().heal();
    set_state(&host, COMPLETED);
    agent.await_verdict("healthy");
}

/// From <https://github.com/NVIDIA/gpu-operator/issues/2781>.
#[test]
fn a_b200_fabric_needs_the_infiniband_modules() {
    let stuck = || {
        let (host, driver) = (blackwell(B200), "run/nvidia/driver");
        host.remove(LIBRARY_DIR).write(&format!("{driver}/usr/bin/nv-fabricmanager"), "");
        host.install_libraries_in(&format!("{driver}/{LIBRARY_DIR}"), BLACKWELL_DRIVER);
        host.cuda().fault_in("cuInit", Fault::Fail(802));
        set_state(&host, IN_PROGRESS);
        host
    };
    let report = stuck().scenario().expect("unhealthy", &["RuntimeInitFailed"]);
    report.says(&[
        "without mlx5_ib and ib_umad",
        "modprobe -a mlx5_ib ib_umad",
        "linux-modules-extra",
        "restart the driver pod",
    ]);
    assert!(!report.to_string().contains("systemctl"), "{report:?}");

    let host = stuck();
    host.mkdir("sys/module/mlx5_ib").mkdir("sys/module/ib_umad");
    let report = host.scenario().expect("unhealthy", &["RuntimeInitFailed"]);
    assert!(!report.says(&["is stopped"]).to_string().contains("ib_umad"), "{report:?}");
}

#[test]
fn idle_gpus_of_a_partitioned_fabric_are_fit() {
    let idle = |settings: &str| {
        let host = hgx_h100(IN_PROGRESS);
        host.write(SETTINGS, settings).cuda().fault_in("cuInit", Fault::Fail(802));
        host
    };
    for settings in ["# mode\nFABRIC_MODE=1\n", "\u{feff}FABRIC_MODE = 2\r\n"] {
        idle(settings).scenario().expect("healthy", &[]);
    }
    let one_fabric = idle("#FABRIC_MODE=1\nFABRIC_MODE=0\nFABRIC_MODE_RESTART=1\n");
    one_fabric.scenario().expect("unhealthy", &["RuntimeInitFailed"]);

    let host = idle("FABRIC_MODE=1\n");
    host.fabric_manager(NEW_DRIVER);
    host.scenario().expect("degraded", &["FabricManagerMismatch"]);
}

#[test]
fn the_end_of_a_fabric_partition_takes_its_links_down() {
    let host = hgx_h100(COMPLETED);
    let agent = host.write(SETTINGS, "FABRIC_MODE=1\n").agent("faults: {sustain: 0s}");
    let down = (0..18).map(|link| (format!("nvlink.{link}"), 0));
    host.gpu(0).set_all(down.chain([("fabric_state".into(), IN_PROGRESS)]));
    let labels = [("state", "down"), ("pci", "0000:1b:00.0")];
    eventually("the sample", || agent.metric("accelwatch_device_links", &labels) == Some(18.0));
    agent.health().assert("healthy", &[]);
}

#[test]
fn branch_535_gives_the_state_through_the_older_call() {
    for (state, verdict, codes) in
        [(COMPLETED, "healthy", &[][..]), (IN_PROGRESS, "unhealthy", &["FabricNotReady"])]
    {
        let host = hgx_h100(state);
        host.nvml().fault_in("nvmlDeviceGetGpuFabricInfoV", Fault::Fail(13));
        host.scenario().expect(verdict, codes);
    }
}
