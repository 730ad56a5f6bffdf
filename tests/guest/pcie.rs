//! A card reports PCIe errors, and the kernel's own AER driver handles them.

use testbed::{Cluster, Guest, in_guest};

#[test]
fn a_fatal_pcie_error_cordons_the_node_and_a_harmless_one_only_warns() {
    in_guest(|guest| {
        let node = Cluster::shared().node();
        guest.start_agent(&node, "");
        // The first card, because the second reports no errors once a scenario has replugged it.
        guest.monitor("pcie_aer_inject_error gpu0 POISON_TLP");
        // The card's counter may show the error before the kernel's line is read.
        guest.await_report("the kernel's line", |it| format!("{it:?}").contains("(Non-Fatal)"));
        guest.await_verdict("degraded").says(&["PcieErrors", Guest::GPUS[0], "(Non-Fatal)"]);
        assert!(!node.is_cordoned());

        guest.monitor("pcie_aer_inject_error gpu0 MALF_TLP");
        guest.eventually("the cordon", || node.is_cordoned());
        let has_outcome = |report: &_| format!("{report:?}").contains("could not recover");
        let report = guest.await_report("the kernel's outcome", has_outcome);
        report.assert("unhealthy", &["PcieFatalError"]).says(&["(Fatal)", "reboot"]);
        assert_eq!(report.finding("PcieFatalError")["device"], Guest::GPUS[0]);

        guest.run("accelwatch clear --timeout 5m");
        guest.eventually("the release", || !node.is_cordoned());
        // The next scenario gets a card that the kernel has not given up, with counters at zero.
        guest.run("systemctl stop accelwatch");
        guest.run(&format!("echo 1 >/sys/bus/pci/devices/{}/remove", Guest::GPUS[0]));
    });
}
