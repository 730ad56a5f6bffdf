//! The example hook, run by a real slurmd, with no agent.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use testbed::{DRIVER, Host, NEW_DRIVER, binary, eventually, inside, repository};

use crate::slurm::{Job, MISMATCH, await_our_drain, await_service, drain, run};

/// Installs the example files, with those lines of slurm.conf that begin with one of `keys`.
fn install(dir: &Path, host: &Host, keys: &[&str]) {
    let example = |name| fs::read_to_string(repository("deploy/slurm").join(name)).unwrap();
    let (hook, config) = (dir.join("hook"), dir.join("config.yaml"));
    let (root, state) = (host.root(), host.state_dir());
    let own = format!("host_root: {root:?}\nstate_dir: {state:?}\nrecover_after: 1s\n");
    fs::write(&config, example("config.yaml").replace("node_name", "# node_name") + &own).unwrap();
    let script = example("accelwatch-hook")
        .replace("/usr/local/bin/accelwatch", binary().to_str().unwrap())
        .replace("/etc/accelwatch/config.yaml", config.to_str().unwrap())
        .replace(
            "#!/bin/sh\n",
            &format!("#!/bin/sh\nexport SLURM_CONF={:?}\n", dir.join("slurm.conf")),
        );
    fs::write(&hook, script).unwrap();
    fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();

    let lines = example("slurm.conf")
        .replace("/etc/slurm/accelwatch-hook", hook.to_str().unwrap())
        .replace("Interval=60", "Interval=1")
        .replace("Parameters=", "Parameters=batch_sched_delay=0,");
    let mut conf = fs::read_to_string(dir.join("slurm.conf")).unwrap();
    for line in lines.lines().filter(|line| keys.iter().any(|key| line.starts_with(key))) {
        conf += &format!("{line}\n");
    }
    // `reconfigure` returns before slurmd has read the hooks. A new log file shows when it has.
    let log = dir.join("slurmd-with-hooks.log");
    conf += &format!("SlurmdLogFile={}\n", log.display());
    fs::write(dir.join("slurm.conf"), conf).unwrap();
    run("scontrol", &["reconfigure"]);
    eventually("slurmd to read its settings", || log.exists());
    eventually("the node to answer", || run("sinfo", &["-h", "-o", "%T"]) == "idle");
}

#[test]
fn the_health_check_drains_and_resumes() {
    inside("with-slurm.sh", |dir| {
        let host = Host::h100(1);
        install(dir, &host, &["HealthCheck"]);
        host.install_libraries(NEW_DRIVER);
        await_our_drain();
        host.install_libraries(DRIVER);
        await_service();
    });
}

#[test]
fn the_prolog_sends_a_job_back_and_the_drain_stays_ours() {
    inside("with-slurm.sh", |dir| {
        let host = Host::h100(1);
        install(dir, &host, &["Prolog", "SchedulerParameters"]);
        Job::submit("true").await_state("COMPLETED");
        host.install_libraries(NEW_DRIVER);
        let job = Job::submit(&format!("touch {:?}", dir.join("ran")));
        await_our_drain();
        job.await_state("PENDING");
        assert!(!dir.join("ran").exists() && !job.show("%r").contains("held"));
        assert!(drain().unwrap().starts_with(MISMATCH), "{:?}", drain());
    });
}

#[test]
fn the_epilog_drains_a_node_that_broke_during_the_job() {
    inside("with-slurm.sh", |dir| {
        let host = Host::h100(1);
        install(dir, &host, &["Epilog"]);
        let version = host.path("sys/module/nvidia/version");
        Job::submit(&format!("echo {NEW_DRIVER} >{version:?}")).await_state("COMPLETED");
        assert!(drain().unwrap().starts_with(MISMATCH), "{:?}", drain());
    });
}

#[test]
fn the_epilog_drains_for_an_xid_that_was_logged_after_the_prolog() {
    inside("with-slurm.sh", |dir| {
        let host = Host::h100(1);
        install(dir, &host, &["Prolog", "Epilog"]);
        let end = dir.join("end");
        let job =
            Job::submit(&format!("touch {end:?}.wait; until [ -e {end:?} ]; do sleep 0.1; done"));
        eventually("the job to start", || dir.join("end.wait").exists());
        host.gpu(0).log_xid(119, "Timeout waiting for RPC from GSP!");
        fs::write(end, "").unwrap();
        job.await_state("COMPLETED");
        assert!(drain().is_some_and(|reason| reason.contains("Xid 119")), "{:?}", drain());
    });
}
