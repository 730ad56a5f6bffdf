//! `check` in each consumer's convention.

use std::fs;

use testbed::{
    Daemon, Fault, Host, Launch, NEW_DRIVER, Value, as_root, eventually, eventually_some, get,
    inside, repository,
};

use crate::check_in_time;

/// The exit codes for Nagios, node-problem-detector and Slurm, by the example files' commands.
fn codes(launch: &Launch) -> [i32; 3] {
    eventually_some("answers in time", || codes_in_time(launch))
}

/// `None` if an agent was too slow for one of the commands.
fn codes_in_time(launch: &Launch) -> Option<[i32; 3]> {
    let example = |name| fs::read_to_string(repository("deploy").join(name)).unwrap();
    let nrpe = example("nagios/nrpe.cfg");
    let nagios = nrpe.split_once("/accelwatch ").unwrap().1.split_whitespace().collect();
    let npd: Value = example("node-problem-detector/accelwatch-monitor.json").parse().unwrap();
    let npd = npd["rules"][0]["args"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
    let code = |args: Vec<&str>| check_in_time(launch, &args).map(|output| output.code);
    Some([code(nagios)?, code(npd)?, code(vec!["check", "--for", "slurm"])?])
}

#[test]
fn each_verdict_has_each_consumers_exit_code() {
    let host = Host::h100(1);
    let launch = host.accelwatch();
    assert_eq!(codes(&launch), [0, 0, 0]);
    assert_eq!(codes(&launch.clone().config("interval: soon")), [3, 2, 0]);
    host.nvml().fault_in("nvmlInit", Fault::Fail(4));
    assert_eq!(codes(&launch), [3, 2, 0], "unknown");
    host.nvml().heal();
    host.install_libraries(NEW_DRIVER);
    assert_eq!(codes(&launch), [2, 1, 1]);
    assert_eq!(codes(&launch.clone().config("severity: {DriverLibraryMismatch: warning}"))[2], 0);
    assert_eq!(codes(&launch.clone().config("slurm: {action: report}")), [2, 1, 0]);
}

#[test]
fn a_warning_and_a_pause_drain_nothing() {
    let host = Host::h100(1);
    let short = host.accelwatch().config("require: {devices: 2}");
    assert_eq!(codes(&short.clone().config("severity: {DeviceMissing: warning}")), [1, 0, 0]);
    assert_eq!(codes(&short), [2, 1, 1]);
    host.run(&["pause"]);
    assert_eq!(codes(&short)[1..], [2, 0]);
}

#[test]
fn the_output_has_each_consumers_form() {
    let host = Host::h100(2);
    let said = |consumer| host.run(&["check", "--for", consumer]).stdout;
    let healthy =
        "ACCELWATCH OK - 2 accelerators are healthy | devices=2;;;0 critical=0;;;0 warning=0;;;0\n";
    assert_eq!(said("nagios"), healthy);
    host.install_libraries(NEW_DRIVER);
    let (nagios, npd) = (said("nagios"), said("npd"));
    assert!(nagios.starts_with("ACCELWATCH CRITICAL - DriverLibraryMismatch: "), "{nagios}");
    assert!(nagios.matches('|').count() == 1 && nagios.lines().nth(1).unwrap().contains("Fix: "));
    assert!(
        npd.starts_with("DriverLibraryMismatch: ") && npd.len() <= 80 && npd.lines().count() == 1
    );
    assert_eq!(host.run(&["check", "--for", "zabbix"]).code, 3);
}

#[test]
fn a_running_agent_answers_and_no_driver_is_touched() {
    // There the default address is free.
    inside("with-own-network.sh", |_| {
        let (broken, listen) = (Host::h100(1), "listen: 0.0.0.0:10473");
        broken.install_libraries(NEW_DRIVER);
        let mut agent = Daemon::spawn(broken.accelwatch().config(listen).command(&["run"]));
        eventually("the verdict", || {
            get("http://127.0.0.1:10473/health").is_ok_and(|it| it.json()["verdict"] == "unhealthy")
        });
        // A check that gave up on the agent has called the driver, so its host cannot serve again.
        let (answers, healthy) = eventually_some("answers in time", || {
            let healthy = Host::h100(1);
            healthy.nvml().log_calls();
            let answers = codes_in_time(&healthy.accelwatch().config(listen))?;
            Some((answers, healthy))
        });
        assert_eq!(answers, [2, 1, 1]);
        assert!(healthy.calls().is_empty());
        agent.kill();
        assert_eq!(codes(&healthy.accelwatch().config(listen)), [0, 0, 0]);
        assert!(!healthy.calls().is_empty());
    });
}

#[test]
fn slurms_hooks_do_not_believe_another_users_agent() {
    as_root(|| {
        let (broken, healthy) = (Host::h100(1), Host::h100(1));
        broken.install_libraries(NEW_DRIVER);
        let agent = broken.accelwatch().unprivileged().start();
        let launch = healthy.accelwatch().config(&format!("listen: {}", agent.address));
        assert_eq!(codes(&launch), [2, 1, 0]);
    });
}

#[test]
fn the_demo_is_not_taken_for_this_nodes_agent() {
    let host = Host::h100(3);
    let demo = host.accelwatch().spawn_as("demo");
    demo.await_first_sample();
    let launch = host.accelwatch().config(&format!("listen: {}", demo.address));
    host.nvml().fault_in("nvmlInit", Fault::Fail(4));
    assert_eq!(codes(&launch), [3, 2, 0], "the demo's verdict was used");
}
