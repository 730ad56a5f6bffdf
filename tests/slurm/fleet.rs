//! What `sinfo -R` and `fleet --slurm` tell of a drained node.

use testbed::{Host, Value, assert_mentions, eventually, inside, json};

use crate::slurm::{admin_drains, drain, run, with_slurm};

#[test]
fn sinfo_names_the_xid_and_fleet_the_device_and_the_remedy() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(2);
        let launch = with_slurm(&host);
        // The caller's own time zone and format must not change the times.
        let laptop = launch.clone().env("TZ", "EST5").env("SLURM_TIME_FORMAT", "relative");
        let fleet = |args: &[&str]| laptop.run(&[&["fleet", "--slurm"], args].concat());
        assert_mentions(fleet(&["bed"]).stdout, &["bed: unknown", "in service"]);

        let _agent = launch.config("slurm: {node_name: bed}").start();
        let gpu = host.gpu(1);
        gpu.log_xid(79, "GPU has fallen off the bus.");
        eventually("our drain", || drain().is_some());
        assert_mentions(run("sinfo", &["-R"]), &["accelwatch: Xid 79"]);
        let row = ["unhealthy", "(Xid 79)", &gpu.pci, "reboot", "drained by accelwatch"];
        assert_mentions(fleet(&["-l", "partition=all"]).stdout, &row);
        assert_mentions(fleet(&["bed"]).stdout, &[&row[..], &["scontrol reboot bed"]].concat());
        let node = &fleet(&["--json"]).stdout.parse::<Value>().unwrap()["nodes"][0];
        assert_eq!((&node["device"], &node["remedy"]), (&json!(gpu.pci), &json!("reboot")));
        let since: jiff::Timestamp = node["since"].as_str().unwrap().parse().unwrap();
        assert!(jiff::Timestamp::now().duration_since(since).as_hours() == 0, "{since}");

        admin_drains("bed", "new fan");
        assert_mentions(fleet(&["bed"]).stdout, &["drained by root", "new fan"]);
        assert_mentions(fleet(&["-l", "partition=other"]).stdout, &["No node"]);
        for args in [&["absent"][..], &["ALL"], &["-l", "pool=a"]] {
            assert_eq!(fleet(args).code, 3, "{args:?}");
        }
    });
}
