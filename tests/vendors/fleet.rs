//! Gaudi and AMD nodes in a real cluster, and nodes with two vendors.

use std::time::Duration;

use testbed::{AMDGPU, Cluster, Fault, Host, MI300X, eventually, stays};

use crate::{assert_fields, series};

#[test]
fn a_gaudi_node_is_cordoned_only_past_the_window_and_released_after_the_repair() {
    let (host, node) = (Host::gaudi2(8, "1.7.1"), Cluster::shared().node());
    host.install_gaudi_software("1.8.0");
    let agent = host.accelwatch().on(&node).start();
    agent.await_verdict("degraded");
    eventually("the condition", || node.condition()["status"] == "True");
    stays(Duration::from_secs(1), "no cordon", || !node.is_cordoned());

    host.install_gaudi_software("1.10.0");
    eventually("the cordon", || node.is_cordoned());
    eventually("its reason", || node.condition()["reason"] == "DriverLibraryMismatch");
    eventually("HLML to be let go for the reload", || !agent.holds("libhlml"));

    host.load_habanalabs("1.10.0-416d95e");
    eventually("the release", || !node.is_cordoned());
    agent.await_verdict("healthy");
}

#[test]
fn an_amd_node_is_cordoned_and_released_after_the_repair() {
    let (host, node) = (Host::mi300x(8), Cluster::shared().node());
    host.load_amdgpu(Some("6.3.6"));
    let agent = host.accelwatch().config("require: {rocm: 6.4}").on(&node).start();
    eventually("the cordon", || node.is_cordoned());
    eventually("its reason", || node.condition()["reason"] == "RuntimeUnsupported");

    host.load_amdgpu(Some(AMDGPU));
    eventually("the release", || !node.is_cordoned());
    agent.await_verdict("healthy");
}

/// With a deadline far beyond the test's, only isolation can keep the others' readings moving.
#[test]
fn one_hanging_library_does_not_touch_another_vendors_readings() {
    let host = Host::h100(1);
    host.add_gaudi2(1, "1.21.0").add_amd_cards(&MI300X, 1).load_amdgpu(Some(AMDGPU));
    let agent = host.agent("probe_timeout: 1h");
    let (nvidia, gaudi, amd) = (host.gpu(0), host.gaudi(0), host.amd(0));
    let celsius = |pci: &str| series(&agent.metrics(), pci, "temperature_celsius");

    for (hanging, own_key, other, key, degrees) in [
        (&gaudi, "temperature.0", &nvidia, "temperature", 50),
        (&nvidia, "temperature", &gaudi, "temperature.0", 60),
    ] {
        hanging.fault(Fault::Hang);
        for degrees in degrees..degrees + 3 {
            other.set(key, degrees);
            amd.write("hwmon/temp2_input", &format!("{degrees}000"));
            let expected = Some(f64::from(degrees));
            eventually("fresh readings", || {
                [celsius(&other.pci), celsius(&amd.pci)] == [expected; 2]
            });
        }
        hanging.set(own_key, 99);
        stays(Duration::from_secs(1), "no reading from the hanging library", || {
            celsius(&hanging.pci) != Some(99.0)
        });
        hanging.heal();
    }
}

#[test]
fn a_hanging_library_is_blamed_on_its_own_vendor() {
    let host = Host::h100(1);
    host.add_gaudi2(1, "1.21.0").hlml().fault_in("hlml_device_get_power_usage", Fault::Hang);
    let report = host.accelwatch().config("probe_timeout: 2s").doctor();
    assert_eq!(
        report.assert("unhealthy", &["DriverUnresponsive"]).finding("DriverUnresponsive")["vendor"],
        "gaudi"
    );
    assert_fields(report.device(&host.gpu(0).pci), &[("temperature_celsius", 41.0)]);
}
