//! The agent drains and resumes its node.

use std::time::Duration;

use testbed::{
    Agent, DRIVER, Fault, Host, Launch, NEW_DRIVER, eventually, inside, inside_with, stays,
};

use crate::slurm::{
    Job, MISMATCH, admin_drains, admin_undrains, await_our_drain, await_service, drain, run,
    with_slurm,
};

const ON: &str = "slurm: {node_name: bed}";
/// Longer than `recover_after`, and than several of the agent's looks at Slurm.
const A_WHILE: Duration = Duration::from_secs(3);

fn start(host: &Host, yaml: &str) -> Agent {
    with_slurm(host).config(yaml).start()
}

/// A hook that asks at this agent's address.
fn hook_beside<'a>(agent: &Agent, host: &'a Host) -> Launch<'a> {
    with_slurm(host).config(&format!("{ON}\nlisten: {}\nrecover_after: 0s", agent.address))
}

#[track_caller]
fn await_state(agent: &Agent, state: &str) {
    eventually(state, || agent.metric("accelwatch_slurm_state", &[("state", state)]) == Some(1.0));
}

#[track_caller]
fn await_page(agent: &Agent, words: &str) {
    eventually(words, || agent.get("/").body.contains(words));
}

#[test]
fn a_hook_tells_a_slow_agent_of_a_fault_and_leaves_the_drain_to_it() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        let agent = start(&host, ON);
        let launch = hook_beside(&agent, &host);
        let health_check = || launch.run(&["check", "--for", "slurm"]).code;
        let signal = |name| run("sh", &["-c", &format!("kill {name} {}", agent.pid())]);

        signal("-STOP");
        host.cuda().fault_in("cuInit", Fault::Fail(999));
        assert_eq!(health_check(), 1);
        host.cuda().heal();
        assert_eq!(health_check(), 0);
        assert!(drain().is_some_and(|reason| reason.contains("RuntimeInitFailed")));

        host.cuda().fault_in("cuInit", Fault::Fail(999));
        signal("-CONT");
        agent.await_finding("RuntimeInitFailed");
        await_state(&agent, "drained");
        host.cuda().heal();
        await_service();
    });
}

#[test]
fn a_demo_on_the_agents_port_does_not_keep_a_hook_from_lifting_its_drain() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        let demo = host.accelwatch().spawn_as("demo");
        demo.await_listening();
        let launch = hook_beside(&demo, &host);

        host.install_libraries(NEW_DRIVER);
        assert_eq!(launch.run(&["check", "--for", "slurm"]).code, 1);
        await_our_drain();
        host.install_libraries(DRIVER);
        eventually("a health check to lift the drain", || {
            launch.run(&["check", "--for", "slurm"]).code == 0 && drain().is_none()
        });
    });
}

#[test]
fn a_mismatch_drains_the_node_and_holds_a_job_until_the_repair() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        let mut agent = start(&host, ON);
        host.install_libraries(NEW_DRIVER);
        await_our_drain();
        await_page(&agent, "accelwatch has taken it out of Slurm.");
        let job = Job::submit("true");
        eventually("the scheduler to pass the job over", || job.show("%r") != "None");
        assert_eq!(job.show("%T"), "PENDING");

        admin_undrains("bed");
        await_our_drain();
        agent.restart();
        let job = Job::submit("true");
        stays(Duration::from_secs(1), "the job is pending", || job.show("%T") == "PENDING");
        host.load_module(NEW_DRIVER);
        await_service();
        await_page(&agent, "It is in service in Slurm.");
        job.await_state("COMPLETED");
    });
}

#[test]
fn an_admins_drain_is_neither_overwritten_nor_lifted() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        let agent = start(&host, ON);
        admin_drains("bed", "new fan");
        host.install_libraries(NEW_DRIVER);
        await_state(&agent, "foreign_reason");
        await_page(&agent, "Someone else has taken it out of Slurm: new fan");
        host.install_libraries(DRIVER);
        await_state(&agent, "idle");
        assert_eq!(drain().unwrap(), "new fan");

        // An admin may also take over a drain of ours.
        admin_undrains("bed");
        host.install_libraries(NEW_DRIVER);
        await_our_drain();
        admin_drains("bed", "keep it out");
        host.install_libraries(DRIVER);
        await_state(&agent, "idle");
        assert_eq!(drain().unwrap(), "keep it out");
    });
}

#[test]
fn the_reason_of_a_pending_reboot_does_not_keep_a_broken_node_in() {
    inside_with("with-slurm.sh", &[("BED_SLURM_CONF", "RebootProgram=/bin/true")], |_| {
        let host = Host::h100(1);
        let _agent = start(&host, ON);
        // The reboot waits for this job.
        Job::submit("sleep 600").await_state("RUNNING");
        run("scontrol", &["reboot", "reason=kernel", "bed"]);
        host.install_libraries(NEW_DRIVER);
        eventually("our drain, with the reboot still pending", || {
            let node = run("scontrol", &["show", "node", "bed"]);
            ["+DRAIN", "+REBOOT", MISMATCH, "(was: kernel"].iter().all(|it| node.contains(it))
        });
    });
}

#[test]
fn a_pause_holds_in_both_directions() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        let agent = start(&host, ON);
        for (libraries, is_drained) in [(NEW_DRIVER, false), (DRIVER, true)] {
            assert_eq!(host.run(&["pause"]).code, 0);
            agent.await_finding("Paused");
            host.install_libraries(libraries);
            stays(A_WHILE, "the drain is unchanged", || drain().is_some() == is_drained);
            assert_eq!(host.run(&["resume"]).code, 0);
            eventually("the change", || drain().is_some() != is_drained);
        }
    });
}

#[test]
fn a_hold_drains_past_the_cap_with_or_without_an_agent() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        let settings = "slurm: {node_name: bed, max_unavailable: 0}";
        let hook = with_slurm(&host);
        let check = || hook.clone().config(settings).run(&["check", "--for", "slurm"]).code;
        assert_eq!(host.run(&["hold", "--reason", "burn-in"]).code, 0);
        assert_eq!((check(), host.run(&["check", "--for", "npd"]).code), (1, 1));
        assert!(drain().is_some_and(|it| it.contains("Held") && it.contains("burn-in")));

        let _agent = start(&host, settings);
        run("scontrol", &["update", "nodename=bed", "state=resume"]);
        eventually("the drain", || drain().is_some());
        assert_eq!(host.run(&["release"]).code, 0);
        eventually("the release", || drain().is_none());
    });
}

#[test]
fn past_the_cap_a_node_stays_in_until_a_slot_is_free() {
    let others = ("BED_SLURM_CONF", "NodeName=other[1-2] NodeAddr=127.0.0.1 Port=7001-7002");
    inside_with("with-slurm.sh", &[others], |_| {
        admin_drains("other1", "accelwatch: DeviceMissing: a card is gone");
        admin_drains("other2", "an admin's drain takes no slot");
        let host = Host::h100(1);
        host.install_libraries(NEW_DRIVER);
        let agent = start(&host, "slurm: {node_name: bed, max_unavailable: 1}");
        await_state(&agent, "over_cap");
        await_page(&agent, "still in service in Slurm, and waits for a slot");
        assert_eq!(drain(), None);
        admin_drains("other1", "an admin takes it over");
        await_our_drain();

        drop(agent);
        let reporter = start(&host, "slurm: {node_name: bed, action: report}");
        await_state(&reporter, "would_drain");
        assert_eq!(drain(), None);
    });
}

#[test]
fn a_share_of_zero_drains_no_node() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        host.install_libraries(NEW_DRIVER);
        let agent = start(&host, "slurm: {node_name: bed, max_unavailable: 0%}");
        await_state(&agent, "over_cap");
        assert_eq!(drain(), None);
    });
}

#[test]
fn reloaded_settings_take_effect_without_a_restart() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        host.install_libraries(NEW_DRIVER);
        let agent = start(&host, "interval: 1h\nslurm: {node_name: bed, action: report}");
        await_state(&agent, "would_drain");
        agent.change_setting("slurm", "{node_name: bed}");
        await_our_drain();
    });
}

#[test]
fn a_node_that_slurm_holds_down_stays_down() {
    inside("with-slurm.sh", |_| {
        let host = Host::h100(1);
        host.install_libraries(NEW_DRIVER);
        let agent = start(&host, ON);
        await_our_drain();
        run(
            "scontrol",
            &["update", "nodename=bed", "state=down", &format!("reason={}", drain().unwrap())],
        );
        host.install_libraries(DRIVER);
        await_state(&agent, "idle");
        assert!(run("sinfo", &["-h", "-n", "bed", "-o", "%T"]).starts_with("down"));
    });
}

#[test]
fn a_missing_scontrol_is_loud_and_a_list_of_nodes_is_refused() {
    let host = Host::h100(1);
    let agent = host.agent("slurm: {node_name: bed, scontrol: /absent/scontrol}");
    eventually("the error", || agent.log().contains("`slurm.scontrol` sets its path"));
    assert!(agent.metric("accelwatch_slurm_errors_total", &[]) >= Some(1.0));
    await_page(&agent, "Whether Slurm gives it jobs is not known");
    let refused = host.accelwatch().config("slurm: {node_name: ALL}").run(&["doctor"]);
    assert!(refused.code == 3 && refused.stderr.contains("one Slurm node"), "{refused:?}");
}
