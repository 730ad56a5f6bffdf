//! Nodes that are set up in less usual ways: vGPU hosts, excluded GPUs, MIG and narrow slots.

use testbed::{Agent, DRIVER, H100, Host, eventually};

use crate::nodes::*;

const AT_ONCE: &str = "faults: {sustain: 0s}";

fn set_links_and_mig(host: &Host, gpu: usize, links: u8, mig: u8) {
    let links = (0..18).map(|link| (format!("nvlink.{link}"), links));
    host.gpu(gpu).set_all(links.chain([("mig_mode".into(), mig)]));
}

fn await_links_down(agent: &Agent, gpu: &str, count: f64) {
    let labels = [("state", "down"), ("pci", gpu)];
    eventually("the sample", || agent.metric("accelwatch_device_links", &labels) == Some(count));
}

fn exclude(host: &Host, gpu: usize, answer: &str) {
    let text = format!("Device Minor: \t {gpu}\nGPU Excluded:\t {answer}\n");
    host.write(&format!("proc/driver/nvidia/gpus/{}/information", host.gpu(gpu).pci), text);
}

#[test]
fn a_vgpu_host_has_virtual_functions_and_no_cuda() {
    let host = Host::h100(1);
    for address in ["0000:1b:00.4", "0000:1b:00.5"] {
        host.add_pci_device(address, 0x10de, H100.pci_device, H100.class).bind(address, "nvidia");
        host.symlink(&format!("{}/physfn", Host::pci_dir(address)), "../0000:1b:00.0");
    }
    host.remove("sys/module/nvidia_uvm").install_kernel(Host::KERNEL);
    let modinfo = [&format!("version={DRIVER}"), PROPRIETARY];
    host.install_module_file(Host::KERNEL, "updates/dkms/nvidia.ko.zst", &modinfo);
    host.doctor().assert("unhealthy", &["UvmUnavailable"]);

    host.mkdir("sys/module/nvidia_vgpu_vfio");
    assert_eq!(host.scenario().expect("healthy", &[]).devices().len(), 1);
}

#[test]
fn an_excluded_gpu_is_not_missing() {
    let host = Host::h100(2);
    host.nvml().set("devices", host.gpu(0).pci);
    exclude(&host, 1, "No");
    host.doctor().assert("unhealthy", &["DeviceMissing"]);
    exclude(&host, 1, "Yes");
    host.doctor().assert("healthy", &[]).says(&["0000:1c:00.0", "NVreg_ExcludedGpus"]);

    host.nvml().set("devices", "");
    exclude(&host, 0, "Yes");
    host.scenario().expect("degraded", &["DeviceExcluded", "DeviceExcluded"]);
}

/// From <https://github.com/NVIDIA/gpu-operator/issues/382>.
#[test]
fn mig_without_an_instance_warns() {
    let host = Host::nvidia(&card(0x20b7, H100), 1, "515.48.07");
    host.gpu(0).set("mig_mode", 1);
    host.cuda().fault_in("cuInit", testbed::Fault::Fail(100));
    let report = host.scenario().expect("degraded", &["MigWithoutInstances"]);
    report.says(&["no instance", "nvidia-smi mig -i 0000:1b:00.0", "-mig 0"]);
}

#[test]
fn mig_takes_the_links_of_a_gpu_and_of_its_bridged_peer_down() {
    let host = Host::h100(2);
    host.gpu(0).set("mig_max", 0);
    let agent = host.agent(AT_ONCE);
    host.gpu(0).set_all([("mig_max", 7), ("mig_mode", 1)]).mig(3).set("gpu_instance", 1);
    host.gpu(0).set("temperature", 55);
    agent.await_report("a sample after that", |it| it.devices()[0]["temperature_celsius"] == 55.0);
    set_links_and_mig(&host, 0, 0, 1);
    set_links_and_mig(&host, 1, 0, 0);
    await_links_down(&agent, &host.gpu(1).pci, 18.0);
    agent.await_verdict("healthy").assert("healthy", &[]);

    // After MIG, the links need a while to train.
    set_links_and_mig(&host, 0, 0, 0);
    set_links_and_mig(&host, 1, 1, 0);
    await_links_down(&agent, &host.gpu(1).pci, 0.0);
    agent.health().assert("healthy", &[]);
}

#[test]
fn a_bridged_peer_that_goes_to_a_virtual_machine_takes_the_links_along() {
    let host = Host::h100(2);
    let agent = host.agent(AT_ONCE);
    host.bind(&host.gpu(1).pci, "vfio-pci").enumerate_bound_gpus();
    set_links_and_mig(&host, 0, 0, 0);
    await_links_down(&agent, &host.gpu(0).pci, 18.0);
    agent.await_verdict("healthy");
}

/// An L4 as in aws/aws-parallelcluster-cookbook 2803, and a T4 and an L40S as NVIDIA has captured them.
#[test]
fn cards_that_are_wired_with_eight_lanes_are_fit() {
    for (model, count) in [(0x27b8, 1), (0x1eb8, 1), (0x26b9, 4)] {
        let host = Host::nvidia(&card(model, H100), count, DRIVER);
        (0..count).for_each(|gpu| _ = host.gpu(gpu).set("pcie_width", 8));
        let report = host.scenario().config(AT_ONCE).expect("healthy", &[]);
        assert_eq!(report.codes(), [""; 0]);
    }
}

#[test]
fn a_corrupt_inforom_warns_and_one_that_we_may_not_check_does_not() {
    let host = Host::h100(3);
    for (gpu, answer) in ["0", "!14", "!4"].into_iter().enumerate() {
        host.gpu(gpu).set("inforom", answer);
    }
    let report = host.scenario().expect("degraded", &["InfoRomCorrupt"]);
    report.says(&["InfoROM of 0000:1c:00.0 is corrupt", "flash"]);
}
