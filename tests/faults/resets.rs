//! Advice to reset a device can be followed.

use std::time::Instant;

use testbed::{DRIVER, Fault, H100, LIBRARY_DIR, Model, inside};

use crate::*;

/// Whether, for half a second on end, no child of the agent has the file open.
fn await_gap(agent: &Agent, file: &str) {
    await_gap_in(|| agent.has_open(file));
}

pub fn await_gap_in(is_held: impl Fn() -> bool) {
    let mut last_held = Instant::now();
    eventually("a gap", || {
        if is_held() {
            last_held = Instant::now();
        }
        last_held.elapsed() > Duration::from_millis(500)
    });
}

fn node() -> Host {
    let host = Host::h100(4);
    host.nvml().set("opens_devices", 1);
    host
}

#[test]
fn a_gpu_whose_reset_we_advise_is_let_go_and_still_watched() {
    inside("with-devices.sh", |_| {
        let host = node();
        let (agent, gpu) = (host.agent(QUICK), host.gpu(1));
        type Change = fn(&testbed::Sim, bool);
        let cases: [(&str, Change); 4] = [
            ("LinkDown", |gpu, is_bad| _ = gpu.set("nvlink.3", u8::from(!is_bad))),
            ("MemoryRepairPending", |gpu, is_bad| _ = gpu.set("remap_pending", u8::from(is_bad))),
            ("DeviceNotAnswering", |gpu, is_bad| {
                _ = if is_bad { gpu.fault(Fault::Fail(999)) } else { gpu.heal() }
            }),
            ("ContainedEcc", |gpu, is_bad| {
                if is_bad {
                    gpu.log_xid(94, "Contained: SM (0x1). RST: No, D-RST: No");
                }
                gpu.set("ecc_uncorrected", u8::from(is_bad));
            }),
        ];
        for (code, change) in cases {
            eventually("the GPU to be held", || agent.has_open("/dev/nvidia1"));
            change(&gpu, true);
            let fix = &agent.await_finding(code)["fix"];
            assert_mentions(fix, &["`nvidia-smi --gpu-reset -i 0000:1c:00.0`"]);
            await_gap(&agent, "/dev/nvidia1");
            eventually("the others to be held", || agent.has_open("/dev/nvidia2"));
            change(&gpu, false);
            agent.await_report("the recovery", |report| !report.has(code));
        }
    });
}

#[test]
fn under_a_warning_the_readings_and_the_cuda_check_go_on() {
    let host = Host::h100(1);
    host.gpu(0).set("remap_pending", 1);
    let agent = host.agent("");
    agent.await_verdict("degraded");
    for celsius in [50.0, 51.0, 52.0, 53.0] {
        host.gpu(0).set("temperature", celsius);
        agent.await_report("a reading", |it| it.devices()[0]["temperature_celsius"] == celsius);
    }
    host.cuda().fault_in("cuInit", Fault::Fail(999));
    host.gpu(0).log_xid(13, "Graphics Exception");
    agent.await_finding("RuntimeInitFailed");
}

#[test]
fn the_dra_driver_finds_a_gap_in_which_to_hand_a_gpu_to_vfio() {
    inside("with-devices.sh", |_| {
        let host = node();
        let agent = host.mkdir("sys/module/vfio_pci").agent("interval: 1s");
        testbed::stays(Duration::from_secs(2), "the hold", || agent.has_open("/dev/nvidia1"));
        host.mkdir("var/lib/kubelet/plugins/gpu.nvidia.com");
        for _ in 0..3 {
            await_gap(&agent, "/dev/nvidia1");
        }
        host.gpu(1).set("remap_failed", 1);
        agent.await_verdict("unhealthy");
        await_gap(&agent, "/dev/nvidia2");
    });
}

#[test]
fn the_command_fits_the_vendor_and_the_node() {
    let fix = |host: &Host, code| host.doctor().finding(code)["fix"].clone();
    let gaudi = Host::gaudi2(1, "1.21.0");
    gaudi.gaudi(0).set_gaudi_status("Needs reset");
    let command = format!("`hl-smi -r -i {}`", gaudi.gaudi(0).pci);
    assert_mentions(fix(&gaudi, "DeviceDisabled"), &[&command]);

    let amd = Host::mi300x(1);
    amd.amd(0).write("ras/umc_err_count", "ue: 1\nce: 0\n");
    let command = format!("`amd-smi reset --gpureset --gpu {}`", amd.amd(0).pci);
    assert_mentions(fix(&amd, "UncorrectableEcc"), &[&command]);

    let volta = Host::nvidia(&Model { pci_device: 0x1db5, ..H100 }, 2, DRIVER);
    volta.gpu(0).set_all([("compute_major", 7), ("remap_pending", 1)]);
    let words = ["`accelwatch pause`", "`nvidia-smi --gpu-reset`"];
    assert_mentions(fix(&volta, "MemoryRepairPending"), &words);

    let operated = Host::empty();
    let libraries = format!("run/nvidia/driver/{LIBRARY_DIR}");
    operated.add_gpus(&H100, 1).install_libraries_in(&libraries, DRIVER).load_module(DRIVER);
    operated.gpu(0).set("remap_pending", 1);
    assert_mentions(fix(&operated, "MemoryRepairPending"), &["0000:1b:00.0` in the driver pod"]);
}
