//! Repairs on a drained node: its slot, its jobs, and the reboot through Slurm.

use std::{fs, path::Path, time::Duration};

use testbed::{Agent, Host, NEW_DRIVER, eventually, inside_with};

use crate::slurm::{Job, admin_drains, await_our_drain, await_service, drain, run, with_slurm};

/// With a driver upgrade that is not loaded yet.
fn broken_host() -> Host {
    let host = Host::h100(1).with_processes();
    host.install_repair_stand_ins().upgrade_driver_on_disk(NEW_DRIVER);
    host
}

fn start(host: &Host, repair: &str) -> Agent {
    let settings = format!("slurm: {{node_name: bed, max_unavailable: 9}}\nrepair: {repair}");
    let launch = with_slurm(host);
    launch.config(&settings).start()
}

#[track_caller]
fn await_words(agent: &Agent, words: &str) {
    eventually(words, || agent.health()["repair"].to_string().contains(words));
}

#[track_caller]
fn await_node(words: &str) {
    eventually(words, || run("scontrol", &["show", "node", "bed"]).contains(words));
}

fn note(node: &str, note: &str) {
    admin_drains(node, &format!("accelwatch: DeviceLost: [{note}] a card is gone"));
}

#[test]
fn a_drained_node_is_repaired_after_its_job_and_within_the_limits_and_resumed() {
    let settings = "RebootProgram=/bin/true\nNodeName=other[1-3] NodeAddr=127.0.0.1 Port=7001-7003";
    inside_with("with-slurm.sh", &[("BED_SLURM_CONF", settings)], |_| {
        let now = jiff::Timestamp::now();
        note("other[1-2]", &format!("repair failed at {now:.0}"));
        let slot = format!("repair slot until {:.0}", now + Duration::from_hours(1));
        note("other3", &slot);
        let job = Job::submit("sleep 600");
        job.await_state("RUNNING");
        // An earlier agent's request, which this one does not need.
        note("bed", &format!("{slot}, reboot of {now}"));
        run("scontrol", &["reboot", "bed"]);
        await_node("REBOOT_REQUESTED");
        let host = broken_host();
        let agent = start(&host, "{allow: [reload]}");
        await_words(&agent, &format!("Slurm job {}", job.0));
        await_node("+DRAIN ");
        await_our_drain();

        run("scancel", &[&job.0]);
        await_words(&agent, "None is free");
        // A slot that expires is a third failure.
        note("other3", &format!("repair slot until {now:.0}"));
        await_words(&agent, "scontrol update nodename=other1,other2,other3");
        assert_eq!(host.acts(), [""; 0]);

        admin_drains("other1", "for the vendor");
        await_service();
        assert!(host.acts().contains(&"modprobe nvidia".into()), "{:?}", host.acts());
        Job::submit("true").await_state("COMPLETED");
    });
}

/// Has slurmd tell the controller that the node has just booted.
fn restart_slurmd(dir: &Path) {
    let pid = fs::read_to_string(dir.join("slurmd.pid")).unwrap();
    run("sh", &["-c", &format!("kill {pid}")]);
    let status = format!("/proc/{}/cmdline", pid.trim());
    eventually("slurmd to end", || fs::read(&status).unwrap_or_default().is_empty());
    run("sh", &["-c", "slurmd -b -N bed >/dev/null 2>&1"]);
}

#[test]
fn a_reboot_through_slurm_keeps_the_drain_and_outlasts_resume_timeout() {
    // Slurm looks for overdue reboots every 30 s. The agent must be killed within `ResumeTimeout`.
    let settings =
        ("BED_SLURM_CONF", "RebootProgram=/bin/true\nResumeTimeout=15\nSlurmdTimeout=60");
    inside_with("with-slurm.sh", &[settings], |dir| {
        let host = broken_host();
        let mut agent = start(&host, "{allow: [reboot]}");
        await_node("REBOOT_ISSUED");
        agent.kill();
        await_node("reboot timed out");
        assert!(drain().is_none(), "Slurm drops the drain, and holds the node DOWN");

        // The agent that comes back before the boot asks for no second one.
        agent.restart();
        await_node("State=DOWN+DRAIN");
        agent.kill();
        host.reboot();
        restart_slurmd(dir);
        agent.restart();
        await_service();
        Job::submit("true").await_state("COMPLETED");
        let log = fs::read_to_string(dir.join("slurmctld.log")).unwrap();
        assert_eq!(log.matches("reboot request queued").count(), 1, "{log}");
        assert_eq!(host.acts(), [""; 0]);
    });
}

#[test]
fn a_refused_reboot_is_told_and_noted_in_the_reason() {
    inside_with("with-slurm.sh", &[], |_| {
        let host = broken_host();
        let agent = start(&host, "{allow: [reboot]}");
        await_words(&agent, "RebootProgram");
        await_node("Reason=accelwatch: DriverLibraryMismatch: [repair failed at ");
    });
}
