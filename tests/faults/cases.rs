//! Nodes that broke before any agent ran, after public reports, and nodes that only look so.

use testbed::{Fault, Host};

use crate::*;

#[test]
fn a_gpu_that_fell_off_the_bus_hides_none_of_the_other_seven() {
    let host = Host::h100(8);
    host.gpu(3).log_xid(79, OFF_THE_BUS).fault(Fault::Fail(15));
    let lost = host.gpu(3).pci;
    let agent = host.agent("");
    for report in
        [host.doctor(), agent.await_report("a full sample", |it| !it.has("SamplePending"))]
    {
        report.assert("unhealthy", &["DeviceMissing"]).says(&["Xid 79", "lost contact"]);
        assert!(report.findings().iter().all(|finding| finding["device"] == lost), "{report:?}");
        let read = report.devices().iter().filter(|it| it["temperature_celsius"].is_number());
        assert_eq!((report.devices().len(), read.count()), (8, 7));
    }
    host.gpu(7).set("temperature", 66);
    let last = [("pci", &*host.gpu(7).pci)];
    eventually("a fresh reading", || {
        agent.metric("accelwatch_device_temperature_celsius", &last) == Some(66.0)
    });
}

#[test]
fn a_gpu_that_was_off_the_bus_at_probe_time_is_not_excused_by_the_load_that_follows() {
    let host = Host::h100(2);
    host.unbind("0000:1c:00.0").enumerate_bound_gpus();
    host.kernel_log("NVRM: The NVIDIA GPU 0000:1c:00.0\nNVRM: (PCI ID: 10de:2330) installed in this system has\nNVRM: fallen off the bus and is not responding to commands.");
    host.kernel_log("NVRM: The NVIDIA probe routine failed for 1 device(s).");
    host.load_module(testbed::DRIVER).unbind("0000:1c:00.0").enumerate_bound_gpus();
    let report = host.doctor();
    assert_eq!(report.verdict(), "unhealthy");
    assert_eq!(report.codes_of("critical"), ["DeviceMissing"]);
    assert_mentions(
        &report.finding("DeviceMissing")["evidence"],
        &["1c:00.0", "fallen off the bus"],
    );

    host.load_module(testbed::DRIVER);
    host.doctor().assert("healthy", &[]);
}

#[test]
fn a_gpu_that_never_enumerated_is_missed_by_the_requirement_or_from_memory() {
    let host = Host::h100(4);
    let mut agent = host.agent("");
    agent.terminate();
    host.remove_gpu(3).reboot();
    restart(&mut agent);
    for report in [agent.health(), host.doctor()] {
        let finding = report.assert("unhealthy", &["DeviceMissing"]).finding("DeviceMissing");
        assert_mentions(&finding["message"], &["0000:1e:00.0", "had 4 and has 3"]);
    }
    clear(&host);
    agent.await_verdict("healthy");
    let required = host.accelwatch().config("require: {devices: 4}");
    required.doctor().assert("unhealthy", &["DeviceMissing"]);
}

#[test]
fn a_fatal_nvlink_error_is_told_from_a_mild_one_by_the_log_even_after_the_event() {
    let host = Host::h100(2);
    let agent = host.agent("");
    host.gpu(0).raise_xid(145);
    agent.await_verdict("degraded");
    host.gpu(0).log_xid(145, "RLW_SRC_TRACK Fatal XC1 i0 Link 02 (0x04080082 0x00000002)");
    agent.await_verdict("unhealthy").assert("unhealthy", &["DeviceFault"]);
    assert_eq!(agent.metric(EVENTS, &[("code", "145")]), Some(1.0));
}

#[test]
fn a_gpu_that_requires_a_reset() {
    let host = Host::h100(2);
    host.gpu(1).fault(Fault::Fail(16));
    host.doctor().assert("unhealthy", &["RecoveryRequired"]);
}

#[test]
fn a_gaudi_card_whose_cpu_timed_out_at_start() {
    let host = Host::gaudi2(2, "1.21.0");
    host.kernel_log("habanalabs hl1: Failed to communicate with Device CPU (CPU-CP timeout)");
    host.kernel_log("habanalabs hl0: Successfully added device to habanalabs driver");
    host.gaudi(1).set_gaudi_status("Disabled");
    host.doctor().assert("unhealthy", &["DeviceDisabled"]).says(&["CPU-CP timeout"]);
}

#[test]
fn a_gaudi_card_that_never_started_is_named_by_the_one_line_that_gives_its_address() {
    let host = Host::gaudi2(2, "1.21.0");
    let address = host.gaudi(1).pci;
    host.kernel_log("habanalabs hl7: Failed to communicate with Device CPU (CPU-CP timeout)");
    host.kernel_log(&format!(
        "habanalabs {address}: Failed to initialize hl7. Device is NOT usable !"
    ));
    host.kernel_log("habanalabs hl7: failed to initialize the H/W");
    let report = host.doctor();
    assert_eq!(
        report.assert("degraded", &["EarlierFault"]).finding("EarlierFault")["device"],
        address
    );
}

#[test]
fn amd_cards_that_failed_to_start_or_to_resume() {
    for message in [
        "Fatal error during GPU init",
        "uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        "amdgpu_device_ip_resume failed (-5).",
    ] {
        let host = Host::mi300x(2);
        let address = host.doctor().devices()[1]["pci"].as_str().unwrap().to_owned();
        host.remove_pci_device(&address).add_pci_device(&address, 0x1002, 0x74a1, 0x12_00_00);
        host.kernel_log(&format!("amdgpu {address}: amdgpu: {message}"));
        host.scenario().expect("unhealthy", &["DeviceMissing"]).says(&[message]);
    }
}

#[test]
fn a_latch_keeps_its_own_finding_where_an_admin_has_a_setting_for_either_code() {
    let host = Host::h100(1);
    host.gpu(0)
        .log_xid(48, "double bit error")
        .set_all([("ecc_uncorrected", 1), ("recovery_action", 2)]);
    host.doctor().assert("unhealthy", &["UncorrectableEcc"]).says(&["Xid 48", "needs a reboot"]);
    for yaml in
        ["severity: {UncorrectableEcc: warning}", "kubernetes: {budget_exempt: [DeviceFault]}"]
    {
        let report = host.accelwatch().config(yaml).doctor();
        report.assert("unhealthy", &["DeviceFault", "RecoveryRequired", "UncorrectableEcc"]);
    }
}

#[test]
fn a_fault_of_a_display_adapter_or_of_a_guests_card_is_not_the_nodes() {
    let host = Host::h100(2);
    host.add_pci_device("0000:66:00.0", 0x1002, 0x164e, 0x03_00_00).bind("0000:66:00.0", "amdgpu");
    host.bind("0000:1c:00.0", "vfio-pci").enumerate_bound_gpus();
    let agent = host.agent("");
    host.kernel_log("amdgpu 0000:66:00.0: amdgpu: Fatal error during GPU init");
    host.kernel_log("NVRM: GPU 0000:1c:00.0 is already bound to vfio-pci.");
    caught_up(&host, &agent).assert("healthy", &[]);
}
