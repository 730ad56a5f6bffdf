//! A card's links and lanes are compared with its own past, in any boot, and with its siblings.

use std::time::Duration;

use testbed::{Cluster, Host, stays};

use crate::*;

fn set_links(host: &Host, gpu: usize, state: u8) {
    host.gpu(gpu).set_all((0..18).map(|link| (format!("nvlink.{link}"), state)));
}

#[test]
fn a_reboot_that_does_not_bring_the_links_back_releases_nothing() {
    let (host, node) = (Host::h100(8), Cluster::shared().node());
    let mut agent = host.accelwatch().on(&node).config(QUICK).start();
    set_links(&host, 5, 0);
    eventually("the cordon", || node.is_cordoned());

    let report = reboot(&host, &mut agent);
    assert_eq!(
        report.assert("unhealthy", &["LinkDown"]).finding("LinkDown")["device"],
        host.gpu(5).pci
    );
    stays(PAST_A_RELEASE, "the cordon", || node.is_cordoned());
    set_links(&host, 5, 1);
    eventually("the release", || !node.is_cordoned());
}

#[test]
fn a_clear_while_the_links_train_does_not_excuse_them() {
    let host = Host::h100(2);
    let mut agent = host.agent(QUICK);
    host.gpu(0).log_xid(64, "Row Remapper Error");
    agent.await_verdict("unhealthy");
    agent.terminate();
    set_links(&host, 1, 0);
    reboot_stopped(&host, &mut agent);
    clear(&host);
    agent.await_verdict("unknown").assert("unknown", &["LinkDown"]);
}

#[test]
fn links_get_their_time_to_train_after_a_boot_and_no_more() {
    let host = Host::h100(2);
    let mut agent = host.agent(QUICK);
    agent.terminate();
    set_links(&host, 1, 0);
    reboot_stopped(&host, &mut agent).assert("unknown", &["LinkDown"]);
    stays(Duration::from_secs(2), "the wait", || agent.health().verdict() == "unknown");
    drop(agent);

    let agent = host.agent("driver_grace: 1s");
    agent.await_verdict("unhealthy").assert("unhealthy", &["LinkDown"]);
    clear(&host);
    agent.await_verdict("healthy");
}

#[test]
fn a_down_link_that_answers_not_supported_is_not_forgotten_at_a_restart() {
    for links in [3..4, 0..18] {
        let host = Host::h100(2);
        let mut agent = host.agent(QUICK);
        agent.terminate();
        links.for_each(|link| _ = host.gpu(0).unset(&format!("nvlink.{link}")));
        restart(&mut agent);
        agent.await_verdict("unhealthy").assert("unhealthy", &["LinkDown"]);
        await_stored(&host, "LinkDown");
        restart(&mut agent).assert("unhealthy", &["LinkDown"]);
    }
}

#[test]
fn with_no_past_a_card_is_compared_with_its_siblings_on_a_baseboard() {
    let host = Host::h100(8);
    set_links(&host, 2, 0);
    let report = host.doctor();
    report.assert("unhealthy", &["LinkDown"]).says(&["siblings have 18", &host.gpu(2).pci]);

    // Eight PCIe cards, of which one pair has no bridge.
    set_links(&host, 3, 0);
    host.doctor().assert("healthy", &[]);
}

#[test]
fn the_peers_of_a_card_that_lost_all_its_links_are_not_blamed() {
    let host = Host::h100(4);
    // A sample that is under way may see the peers' loss and not the card's, and must not count.
    let agent = host.agent("faults: {sustain: 1h}");
    set_links(&host, 0, 0);
    (1..4).for_each(|gpu| _ = host.gpu(gpu).set("nvlink.0", 0));
    eventually("a sample with every loss", || {
        let metrics = agent.metrics();
        let down = metrics.all("accelwatch_device_links", &[("state", "down")]);
        down.iter().map(|series| series.value).sum::<f64>() == 18.0 + 3.0
    });
    agent.change_setting("faults", "{sustain: 0s}");
    agent.await_verdict("unhealthy");
    let report = caught_up(&host, &agent);
    assert_eq!(
        report.assert("unhealthy", &["LinkDown"]).finding("LinkDown")["device"],
        host.gpu(0).pci
    );
}

#[test]
fn a_narrow_slot_is_fit_unless_the_card_had_more_lanes_or_a_sibling_has() {
    let settings = "faults: {sustain: 0s}";
    let narrow = Host::h100(2);
    (0..2).for_each(|gpu| _ = narrow.gpu(gpu).set("pcie_width", 8));
    let mut agent = narrow.agent(settings);
    assert!(agent.health().findings().is_empty());

    agent.terminate();
    (0..2).for_each(|gpu| _ = narrow.gpu(gpu).set("pcie_width", 4));
    reboot_stopped(&narrow, &mut agent).says(&["PcieLinkNarrow", "x8 before"]);

    let uneven = Host::h100(2);
    uneven.gpu(1).set("pcie_width", 8);
    uneven.accelwatch().config(settings).doctor().assert("degraded", &["PcieLinkNarrow"]);
}
