//! A Soft-RoCE port on the guest's second network card.

use testbed::{Cluster, assert_mentions, in_guest};

use crate::events;

#[test]
fn a_pulled_cable_cordons_the_node_and_plugging_it_in_releases_it() {
    in_guest(|guest| {
        let node = Cluster::shared().node();
        guest.start_agent(&node, "interval: 1s\nfaults: {sustain: 2s}");
        guest.run(
            "modprobe rdma_rxe; ip link set rdma0 up; rdma link add rxe0 type rxe netdev rdma0",
        );
        let report = guest.await_report("the port", |it| it["ports"][0]["state"] == "active");
        assert_eq!(report["ports"][0]["role"], "compute");
        assert!(report["ports"][0]["counters"]["link_downed"].is_u64(), "{}", report["ports"]);

        guest.monitor("set_link rdma0 off");
        guest.eventually("the cordon", || node.is_cordoned());
        let report = guest.await_verdict("unhealthy");
        report.assert("unhealthy", &["PortDown"]).says(&["port 1 of rxe0", "Polling"]);
        assert_mentions(&report.finding("PortDown")["fix"], &["cable"]);

        guest.monitor("set_link rdma0 on");
        // Events follow the marks, but in their order, so this one comes after every `Cordoned`.
        guest.eventually("the release", || events(&node, "Released") > 0);
        assert!(!node.is_cordoned());
        assert_eq!(events(&node, "Cordoned"), 1);

        guest.run("rdma link delete rxe0; ip link set rdma0 down");
        guest.await_report("the missing adapter", |report| report.has("AdapterMissing"));
    });
}
