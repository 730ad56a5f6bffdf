//! Memory and load that nobody accounts for.

use testbed::{Fault, Host};

use crate::*;

const GIB: u64 = 1 << 30;

fn doctor(host: &Host) -> Report {
    host.accelwatch().config(AT_ONCE).doctor()
}

#[test]
fn memory_or_load_without_a_live_process_is_a_leak() {
    let host = Host::h100(1).with_processes();
    host.gpu(0).set("utilization", 100);
    doctor(&host).assert("degraded", &["DeviceLeak"]).says(&["100% busy", "no process uses"]);

    host.gpu(0).set("utilization", 0).set("memory_used", 40 * GIB).set("compute_process", 4242);
    doctor(&host).assert("degraded", &["DeviceLeak"]).says(&["4242, which no longer exists"]);
    host.add_process(4242, "Z (zombie)", &[]);
    doctor(&host).assert("degraded", &["DeviceLeak"]).says(&["4242, which has exited"]);
    host.write("proc/4242/status", "State:\tD (disk sleep)\nShdPnd:\t0000000000000100\n");
    let report = host.scenario().config(AT_ONCE).expect("degraded", &["DeviceLeak"]);
    report.says(&["40.0 GiB in use", "4242, which has exited or been killed", "reset the device"]);
}

#[test]
fn a_live_process_reserved_memory_and_the_page_cache_are_no_leak() {
    let host = Host::h100(4).with_processes();
    host.add_process(4242, "D (disk sleep)", &[]);
    host.gpu(0).set("memory_used", 70 * GIB).set("utilization", 100).set("compute_process", 4242);
    host.gpu(1).set("memory_used", 3 * GIB).set("graphics_process", 4242);
    host.gpu(2).set("memory_used", GIB / 2).set("memory_reserved", 2 * GIB);
    host.gpu(3).set("memory_used", 30 * GIB).set("numa_node", 2);
    assert_eq!(host.scenario().config(AT_ONCE).expect("healthy", &[]).findings().len(), 0);
}

#[test]
fn cannot_tell_is_not_nobody() {
    let host = Host::h100(1).with_processes();
    host.gpu(0).set("memory_used", 40 * GIB);
    host.gpu(0).fault_in("nvmlDeviceGetComputeRunningProcesses", Fault::Fail(999));
    doctor(&host).assert("healthy", &[]).says(&["ReadingFailed", "users"]);

    // The node is itself a container, whose neighbours may use the same GPU.
    host.gpu(0).heal();
    for process in ["1", "self"] {
        host.symlink(&format!("proc/{process}/ns/pid"), "pid:[4026532999]");
    }
    doctor(&host).assert("healthy", &[]);
}

/// The driver shows a pod none of the node's processes.
#[test]
fn in_a_pod_the_users_are_found_by_their_open_files() {
    let host = Host::h100(2).with_processes();
    host.symlink("proc/self/ns/pid", "pid:[4026532999]");
    host.add_process(900, "S (sleeping)", &["/dev/nvidiactl", "/dev/nvidia0", "/dev/nvidia1"]);
    host.add_process(4242, "R (running)", &["/dev/nvidia0", "/dev/nvidia-uvm"]);
    for index in 0..2 {
        host.gpu(index).set("memory_used", 40 * GIB);
    }
    let report = doctor(&host);
    let finding = report.assert("degraded", &["DeviceLeak"]).finding("DeviceLeak");
    assert_eq!(finding["device"], host.gpu(1).pci);
}

#[test]
fn a_pod_accounts_for_its_device_and_a_silent_kubelet_for_every_device() {
    let host = Host::h100(2).with_processes();
    let kubelet = kubelet::grant(&host, "nvidia.com/gpu", &[("llama", &host.gpu(0))]);
    let agent = host.agent("faults: {sustain: 100ms}");
    eventually("the pod", || agent.metric("accelwatch_device_pod_info", &[]).is_some());
    for index in 0..2 {
        host.gpu(index).set("memory_used", 40 * GIB);
    }
    let report = agent.await_verdict("degraded");
    report.says(&[&host.gpu(1).pci, "given it to no pod"]);
    assert_eq!(report.codes(), ["DeviceLeak"]);

    drop(kubelet);
    agent.await_report("the note", |it| it.has("DeviceUserUnknown")).assert("healthy", &[]);
}

/// As reported of eight idle MI325X with 45 GiB stranded on each, where only monitors ran.
#[test]
fn amd_memory_that_only_a_monitor_is_listed_for_is_a_leak() {
    let host = Host::mi300x(2).with_processes();
    for (pid, sizes) in [(900, [0, 0]), (4242, [45 * GIB, 0])] {
        host.add_process(pid, "S (sleeping)", &["/dev/kfd"]);
        for (index, size) in sizes.into_iter().enumerate() {
            let file = format!("sys/class/kfd/kfd/proc/{pid}/vram_{}", 4000 + index);
            host.write(&file, format!("{size}\n"));
            host.amd(index).write("mem_info_vram_used", &(45 * GIB).to_string());
        }
    }
    let leaking = host.amd(1).pci;
    host.scenario().config(AT_ONCE).expect("degraded", &["DeviceLeak"]).says(&[&leaking]);
}

#[test]
fn a_gaudi_card_is_accounted_for_by_whoever_has_its_compute_file_open() {
    let host = Host::gaudi2(2, "1.21.0").with_processes();
    host.add_process(900, "S (sleeping)", &["/dev/accel/accel_controlD1"]);
    host.add_process(4242, "R (running)", &["/dev/accel/accel0"]);
    for index in 0..2 {
        host.gaudi(index).set("memory_used", 96 * GIB);
    }
    let leaking = host.gaudi(1).pci;
    host.scenario().config(AT_ONCE).expect("degraded", &["DeviceLeak"]).says(&[&leaking]);
}
