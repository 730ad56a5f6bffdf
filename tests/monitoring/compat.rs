//! `metrics.compat`: other exporters' names, units and labels.

use std::collections::BTreeMap;

use testbed::{Agent, DRIVER, Fault, Host, eventually};

use crate::{kubelet, prometheus::Prometheus};

const MIB: u64 = 1 << 20;

#[test]
fn the_queries_of_nvidias_stock_dashboard_give_the_right_values() {
    let host = Host::h100(2);
    let keys = ["temperature", "power_mw", "clock.1", "utilization", "memory_used"];
    host.gpu(0).set_all(keys.into_iter().zip([40, 71_500, 345, 7, 3 * MIB + 5]));
    host.gpu(1).set_all(keys.into_iter().zip([71, 650_250, 1980, 57, 70_000 * MIB]));
    host.gpu(1).set("gpm.5", 62.5);
    let agent = host.agent("metrics: {compat: [dcgm]}");
    let prometheus = Prometheus::scraping(&[("gpu-17", &agent)]);

    let both = r#"{instance=~"gpu-17", gpu=~"(0|1)"}"#;
    for (query, expected) in [
        ("DCGM_FI_DEV_GPU_TEMP{}", &[40.0, 71.0][..]),
        ("avg(DCGM_FI_DEV_GPU_TEMP{})", &[55.5]),
        ("DCGM_FI_DEV_POWER_USAGE{}", &[71.5, 650.25]),
        ("sum(DCGM_FI_DEV_POWER_USAGE{})", &[721.75]),
        ("DCGM_FI_DEV_SM_CLOCK{} * 1000000", &[345e6, 1980e6]),
        ("DCGM_FI_DEV_GPU_UTIL{}", &[7.0, 57.0]),
        ("DCGM_FI_DEV_FB_USED{}", &[3.0, 70_000.0]),
        ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{}", &[0.0, 0.625]),
    ] {
        prometheus.await_values(&query.replace("{}", both), expected);
    }
    prometheus.await_values(r#"DCGM_FI_DEV_GPU_TEMP{gpu="1"}"#, &[71.0]);
    // The dashboard's two variables.
    let choices: &[&[&str]] = &[&["gpu-17", "0"], &["gpu-17", "1"]];
    prometheus.await_labels("DCGM_FI_DEV_GPU_TEMP", &["instance", "gpu"], choices);
}

#[test]
fn dcgm_series_have_that_exporters_labels_and_units() {
    let host = Host::h100(1);
    let gpu = host.gpu(0);
    gpu.set("memory_used", 1000 * MIB).set("memory_reserved", 559 * MIB);
    gpu.set("ecc_corrected", 4).set("remapped_corrected", 2).set("pcie_replays", 3);
    host.write("proc/sys/kernel/hostname", "gpu-17\n");
    let _kubelet = kubelet::grant(&host, "nvidia.com/gpu", &[("a", &gpu), ("b", &gpu)]);
    let agent = host.agent("metrics: {compat: [DCGM, dcgm]}");
    eventually("the pod", || agent.metric("DCGM_FI_DEV_GPU_TEMP", &[("pod", "a")]).is_some());

    assert_labels(
        &agent,
        "DCGM_FI_DEV_GPU_TEMP",
        &[
            ("gpu", "0"),
            ("UUID", &gpu.get("uuid").unwrap()),
            ("pci_bus_id", "00000000:1B:00.0"),
            ("device", "nvidia0"),
            ("modelName", "NVIDIA H100 80GB HBM3"),
            ("Hostname", "gpu-17"),
            ("hostname", "gpu-17"),
            ("DCGM_FI_DRIVER_VERSION", DRIVER),
            ("namespace", "research"),
            ("pod", "a"),
            ("container", "trainer"),
        ],
    );
    assert_values(
        &agent,
        "DCGM_FI_DEV_",
        &[
            ("MEMORY_TEMP", 48),
            ("MEM_CLOCK", 2619),
            ("MEM_COPY_UTIL", 1),
            ("TOTAL_ENERGY_CONSUMPTION", 123_456_000),
            ("FB_USED", 1000),
            ("FB_RESERVED", 559),
            ("FB_FREE", 80_000),
            ("FB_TOTAL", 81_559),
            ("ECC_SBE_VOL_TOTAL", 4),
            ("ECC_DBE_VOL_TOTAL", 0),
            ("CORRECTABLE_REMAPPED_ROWS", 2),
            ("UNCORRECTABLE_REMAPPED_ROWS", 0),
            ("ROW_REMAP_FAILURE", 0),
            ("PCIE_REPLAY_COUNTER", 3),
            ("XID_ERRORS", 0),
        ],
    );
}

#[test]
fn the_xid_gauge_gives_each_gpus_last_xid() {
    let host = Host::h100(2);
    let agent = host.agent("metrics: {compat: [dcgm]}");
    let last = |gpu| agent.metric("DCGM_FI_DEV_XID_ERRORS", &[("gpu", gpu)]);
    for xid in [31, 13] {
        host.gpu(1).log_xid(xid, "an application's fault");
        eventually("the Xid", || last("1") == Some(xid.into()));
    }
    assert_eq!(last("0"), Some(0.0));
}

#[test]
fn each_mig_instance_has_its_own_memory_and_pod() {
    let host = Host::h100(1);
    let gpu = host.gpu(0);
    kubelet::split(&gpu);
    let _kubelet = kubelet::grant(&host, "nvidia.com/mig-3g.40gb", &[("small", &gpu.mig(1))]);
    let agent = host.agent("metrics: {compat: [dcgm]}");

    let second = [("GPU_I_ID", "2"), ("GPU_I_PROFILE", "3g.40gb"), ("pod", "small")];
    eventually("the pod", || agent.metric("DCGM_FI_DEV_FB_USED", &second) == Some(2048.0));
    assert_eq!(agent.metric("DCGM_FI_DEV_FB_FREE", &[("GPU_I_ID", "1")]), Some(39.0 * 1024.0));
    assert_eq!(agent.metrics().all("DCGM_FI_DEV_FB_USED", &[]).len(), 2);
    assert_eq!(agent.metrics().all("DCGM_FI_DEV_FB_USED", &[("pod", "small")]).len(), 1);
}

#[test]
fn gaudi_series_have_that_exporters_labels_and_units() {
    let host = Host::gaudi2(1, "1.21.0");
    let card = host.gaudi(0);
    card.set("utilization", 57).set("rows.0", 2).set("power_default_limit_mw", 550_000);
    let firmware = "hl-gaudi2-1.21.0-fw-58.0.0-sec-9";
    host.set_link(&card.pci, 16, "16.0");
    let agent = host.agent("metrics: {compat: [gaudi]}");

    assert_labels(
        &agent,
        "habanalabs_device_config",
        &[
            ("Serial", "AN45000000"),
            ("UUID", &card.get("uuid").unwrap()),
            ("device", "AN45000000"),
            ("id", "0"),
            ("fit", firmware),
            ("spi", firmware),
            ("driver", "1.21.0-68c1a21"),
        ],
    );
    assert_values(
        &agent,
        "habanalabs_",
        &[
            ("temperature_onchip", 32),
            ("temperature_onboard", 28),
            ("temperature_threshold_gpu", 95),
            ("temperature_threshold_memory", 92),
            ("temperature_threshold_slowdown", 100),
            ("temperature_threshold_shutdown", 105),
            ("power_mW", 107_000),
            ("power_default_limit_mW", 550_000),
            ("energy", 5_000_000),
            ("clock_soc_mhz", 1650),
            ("clock_soc_max_mhz", 1800),
            ("utilization", 57),
            ("memory_used_bytes", 768 * MIB),
            ("memory_free_bytes", 97_536 * MIB),
            ("memory_total_bytes", 98_304 * MIB),
            ("ecc_feature_mode", 1),
            ("pending_rows_with_single_bit_ecc_errors", 2),
            ("pending_rows_with_double_bit_ecc_errors", 0),
            ("pci_link_speed", 16),
            ("pci_link_width", 16),
        ],
    );
    let ports =
        |kind| agent.metrics().all("habanalabs_nic_port_status", &[("port_type", kind)]).len();
    assert_eq!([ports("internal"), ports("external")], [21, 3]);
}

#[test]
fn what_cannot_be_read_has_no_series() {
    let host = Host::geforce();
    host.remove("dev/kmsg").gpu(0).fault_in("nvmlDeviceGetPowerUsage", Fault::Fail(999));
    let scrape = host.agent("metrics: {compat: [dcgm, gaudi]}").metrics().text;

    assert!(scrape.contains("DCGM_FI_DEV_GPU_TEMP{"));
    for absent in ["POWER_USAGE", "MEMORY_TEMP", "ECC_SBE", "REMAP", "XID_ERRORS", "habanalabs"] {
        assert!(!scrape.contains(absent), "{absent}");
    }
}

#[test]
fn compat_is_off_by_default_and_an_unknown_exporter_is_refused() {
    let host = Host::h100(1);
    assert!(!host.agent("").metrics().text.contains("DCGM_"));

    let refused = host.accelwatch().env("ACCELWATCH_METRICS__COMPAT", "dcgm,amd").run(&["doctor"]);
    assert_eq!(refused.code, 3);
    assert!(refused.stderr.contains(r#""amd" is not one of dcgm, gaudi, dcgm-4.9"#), "{refused:?}");
}

#[track_caller]
fn assert_labels(agent: &Agent, name: &str, expected: &[(&str, &str)]) {
    let metrics = agent.metrics();
    let [series] = metrics.all(name, &[])[..] else { panic!("not one {name}: {}", metrics.text) };
    let owned = |(name, value): &(&str, &str)| (name.to_string(), value.to_string());
    assert_eq!(series.labels, expected.iter().map(owned).collect::<BTreeMap<_, _>>());
}

#[track_caller]
fn assert_values(agent: &Agent, prefix: &str, expected: &[(&str, u64)]) {
    let metrics = agent.metrics();
    for (name, value) in expected {
        assert_eq!(metrics.value(&format!("{prefix}{name}"), &[]), Some(*value as f64), "{name}");
    }
}
