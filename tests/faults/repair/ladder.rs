//! Which steps are taken, in which order, and how the repair ends.

use testbed::{Cluster, NEW_DRIVER};

use super::*;

#[test]
fn a_reset_waits_for_its_own_devices_job_and_ends_the_latch_before_a_test_and_the_release() {
    as_root(|| {
        let (host, node) = (node(), Cluster::shared().node());
        let agent = allowing(&host, ALL_STEPS).on(&node).start();
        agent.await_verdict("healthy");
        host.add_process(41, "R (running)", &JOB)
            .gpu(0)
            .log_xid(95, "Uncontained: FBHUB. RST: Yes");
        let state = await_summary(&agent, "process 41 (python)");
        assert_eq!(
            (&state["phase"], &state["step"]),
            (&"waiting_for_jobs".into(), &"reset".into())
        );
        let phase = [("phase", "waiting_for_jobs"), ("step", "reset")];
        assert_eq!(agent.metric("accelwatch_repair_phase", &phase), Some(1.0));
        assert_mentions(agent.get("/").body, &["<h2>Repair</h2>", "waiting for jobs"]);
        assert!(node.is_cordoned() && host.acts().is_empty());

        host.add_process(42, "R (running)", &["/dev/nvidia1", "/dev/nvidia-uvm"]).remove("proc/41");
        await_act(&host, "reset");
        host.remove("proc/42");
        let report = await_attempts(&agent, &["reset cured"]);
        eventually("the release", || !node.is_cordoned());
        assert_eq!(report.devices()[0]["test"]["reason"], "release");
        assert_mentions(&report["recent"], &["The repair reset 0000:1b:00.0"]);
        let cured = [("step", "reset"), ("outcome", "cured")];
        assert_eq!(agent.metric("accelwatch_repair_attempts_total", &cured), Some(1.0));
        assert_eq!(host.acts(), ["site reset"]);
        eventually("the repair in the card's ticket", || {
            let ticket = host.run(&["ticket", "--device", &host.gpu(0).pci]).stdout;
            ticket.contains("reset for DeviceFault: cured")
        });
    });
}

#[test]
fn a_fault_that_a_person_silences_during_the_proof_is_not_recorded_as_cured() {
    as_root(|| {
        let host = node();
        host.gpu(0).set("recovery_action", 1);
        // The proof then lasts two minutes.
        let agent = allowing(&host, "reset").config("recover_after: 2m").start();
        await_act(&host, "reset");
        agent.await_report("the proof", |report| report["repair"]["phase"] == "proving");
        assert_eq!(host.run(&["silence", "RecoveryRequired", "--for", "1h"]).code, 0);
        agent.change_setting("recover_after", "0s");
        let report = await_attempts(&agent, &["reset not_cured"]);
        assert_mentions(&report["repair"]["attempts"], &["A person silenced the fault."]);
    });
}

#[test]
fn an_older_silence_of_another_xid_does_not_spoil_a_cure() {
    as_root(|| {
        let host = node();
        let agent = allowing(&host, "reset").start();
        assert_eq!(host.run(&["silence", "DeviceFault", "--for", "1h"]).code, 0);
        host.gpu(0).log_xid(79, OFF_THE_BUS);
        agent.await_finding("DeviceFault");
        host.gpu(0).log_xid(95, "Uncontained: FBHUB. RST: Yes");
        assert!(await_attempts(&agent, &["reset cured"]).has("DeviceFault"));
    });
}

#[test]
fn a_fault_that_survives_everything_is_left_to_a_person_after_three_attempts() {
    as_root(|| {
        let host = node();
        host.on_act("site reset", "echo 'GPU busy'; exit 1").gpu(0).set("recovery_action", 1);
        let launch = allowing(&host, ALL_STEPS);
        let mut agent = launch.start();
        await_act(&host, "reboot");
        // A new agent in the same boot neither asks again nor takes the reboot for done.
        agent.restart();
        assert_eq!(await_summary(&agent, "has been asked for")["phase"], "acting");
        assert!(!agent.holds("libnvidia-ml"));
        reboot(&host, &mut agent);
        await_act(&host, "power_cycle");
        agent.kill();
        reboot_stopped(&host, &mut agent);

        let tried = "Tried: reset (failed), reboot (not cured), power cycle (not cured).";
        assert_mentions(
            &agent.await_finding("RepairNeedsPerson")["evidence"],
            &[tried, "GPU busy"],
        );
        assert_mentions(launch.run(&["doctor"]).stdout, &["RepairNeedsPerson", tried]);
        let capture = launch.run(&["capture"]).stdout;
        assert!(capture.contains("needs_person") && !capture.contains("GPU busy"), "{capture}");

        clear(&host);
        assert_eq!(await_summary(&agent, "its 3 attempts for the day")["phase"], "needs_person");
        assert_eq!(launch.run(&["repair"]).code, 2);
        assert_eq!(host.acts(), ["site reset", "site reboot", "site power_cycle"]);

        host.gpu(0).set("recovery_action", 0);
        agent.await_report("the end", |it| {
            it.verdict() == "healthy" && it["repair"]["phase"].is_null()
        });
    });
}

#[test]
fn a_kill_repeats_no_step_and_clear_starts_the_repair_afresh() {
    as_root(|| {
        let host = node();
        testbed::succeed(testbed::command("mkfifo").arg(host.path(".sim/pipe")));
        host.on_act("site reload", "read never </.sim/pipe").upgrade_driver_on_disk(NEW_DRIVER);
        let launch = allowing(&host, "reload, reset");
        let mut agent = launch.start();
        await_act(&host, "reload");
        let beside = launch.run(&["repair"]);
        assert_eq!((beside.code, beside.stdout.contains("is under way")), (2, true), "{beside:?}");
        assert!(launch.doctor().has("Repairing"));

        agent.restart();
        let state = await_summary(&agent, "No reboot: repair.allow does not list it.");
        assert_mentions(&state["attempts"][0]["detail"], &["It was interrupted."]);
        assert_eq!(host.acts(), ["site reload"]);

        host.on_act("site reload", &format!("echo {NEW_DRIVER} >/sys/module/nvidia/version"));
        clear(&host);
        await_attempts(&agent, &["reload not_cured", "reload cured"]);
    });
}
