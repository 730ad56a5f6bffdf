//! What a reboot ends and what it keeps, by the table of latches in docs/reference/hardware-faults.md.

use testbed::{Cluster, Guest, in_guest};

use crate::events;

/// Both latches share one scenario, because a reboot is the slowest thing that the guest does.
#[test]
fn a_reboot_ends_the_latch_that_asks_for_one_and_keeps_the_latch_that_asks_for_a_new_card() {
    in_guest(|guest| {
        let node = Cluster::shared().node();
        guest.start_agent(&node, "");
        guest.log_xid(0, 79);
        guest.log_xid(1, 64);
        let both = ["DeviceFault", "DeviceNeedsReplacement"];
        let report = guest.await_report("both latches", |it| both.iter().all(|code| it.has(code)));
        report.assert("unhealthy", &both);
        guest.eventually("the cordon", || node.is_cordoned());

        guest.reboot();
        assert!(!guest.run("dmesg").contains("Xid"), "only the state file may recall the faults");
        let report = guest.await_report("a whole sample after the boot", |report| {
            !report.has("SamplePending")
                && report.devices().iter().any(|device| device["temperature_celsius"] == 41.0)
        });
        report.assert("unhealthy", &["DeviceNeedsReplacement"]);
        assert_eq!(report.finding("DeviceNeedsReplacement")["device"], Guest::GPUS[1]);
        assert!(node.is_cordoned());
        assert_eq!(events(&node, "Released"), 0);

        guest.run("accelwatch clear --timeout 5m");
        guest.eventually("the release", || events(&node, "Released") > 0);
        assert!(!node.is_cordoned());
        guest.await_verdict("healthy");
    });
}
