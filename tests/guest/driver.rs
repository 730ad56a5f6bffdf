//! The driver is changed under a running agent.

use testbed::{Cluster, DRIVER, NEW_DRIVER, assert_mentions, in_guest};

use crate::{events, loaded_module};

#[test]
fn an_upgrade_on_disk_cordons_the_node_and_a_reload_releases_it() {
    in_guest(|guest| {
        let node = Cluster::shared().node();
        guest.start_agent(&node, "");
        guest.eventually("the condition", || node.condition()["status"] == "True");
        assert_eq!(guest.await_verdict("healthy").devices()[1]["temperature_celsius"], 41.0);
        assert!(!node.is_cordoned());

        guest.run(&format!("bed-driver module {NEW_DRIVER}; bed-driver libraries {NEW_DRIVER}"));
        guest.eventually("the cordon", || node.is_cordoned());
        let report = guest.await_verdict("unhealthy");
        report.assert("unhealthy", &["DriverLibraryMismatch"]).says(&[DRIVER, NEW_DRIVER]);
        assert_eq!(report.finding("DriverLibraryMismatch")["remedy"], "reload");
        assert_mentions(
            guest.run("systemctl show --property StatusText accelwatch"),
            &["unhealthy"],
        );

        // The kernel refuses this until the agent has let go of the driver.
        guest.eventually("the reload", || guest.try_run("bed-driver reload").code == 0);
        assert_eq!(loaded_module(guest), NEW_DRIVER);
        guest.eventually("the release", || !node.is_cordoned());
        guest.await_verdict("healthy");
        guest.eventually("the new driver's label", || {
            node.label("accelwatch.io/nvidia.driver").is_some_and(|label| label == NEW_DRIVER)
        });
        assert_eq!(guest.run("systemctl show --value --property NRestarts accelwatch"), "0\n");
    });
}

#[test]
fn swapping_the_loaded_module_cordons_the_node_and_reloading_the_right_one_releases_it() {
    in_guest(|guest| {
        let node = Cluster::shared().node();
        guest.start_agent(&node, "");
        let swap_to = |version: &str| {
            guest.run(&format!("accelwatch pause --timeout 5m; bed-driver module {version}"));
            guest.eventually("the reload", || guest.try_run("bed-driver reload").code == 0);
            guest.run("accelwatch resume");
            assert_eq!(loaded_module(guest), version);
        };

        swap_to(NEW_DRIVER);
        guest.eventually("the cordon", || node.is_cordoned());
        let report = guest.await_verdict("unhealthy");
        report.assert("unhealthy", &["DriverLibraryMismatch"]).says(&[DRIVER, NEW_DRIVER]);

        swap_to(DRIVER);
        guest.eventually("the release", || events(&node, "Released") > 0);
        assert!(!node.is_cordoned());
        guest.await_verdict("healthy");
    });
}

#[test]
fn a_module_that_the_kernel_refuses_cordons_the_node_without_grace_until_it_loads() {
    in_guest(|guest| {
        let node = Cluster::shared().node();
        guest.start_agent(&node, "driver_grace: 1h");
        guest.run("accelwatch pause --timeout 5m; rmmod nvidia_uvm");
        guest.eventually("the unload", || guest.try_run("rmmod nvidia").code == 0);
        guest.run("accelwatch resume");
        let report = guest.await_report("the missing module", |it| it.has("DriverNotLoaded"));
        assert_eq!(report.verdict(), "unknown");

        assert_ne!(guest.try_run("modprobe nvidia load_ms=soon").code, 0);
        guest.eventually("the cordon", || node.is_cordoned());
        let report = guest.await_verdict("unhealthy");
        report.assert("unhealthy", &["DriverNotLoaded"]).says(&["its parameters", "load_ms"]);

        guest.run("modprobe nvidia_uvm");
        guest.eventually("the release", || !node.is_cordoned());
    });
}
