//! `pause` and `resume`.

use testbed::{Host, NEW_DRIVER, assert_mentions, command, stays, succeed};

use crate::{A_WHILE, NO_SAMPLE_DUE, NVML};

#[test]
fn a_paused_agent_lets_go_and_judges_the_work_when_resumed() {
    let host = Host::h100(2);
    let agent = host.agent(NO_SAMPLE_DUE);

    assert_eq!(host.run(&["pause"]).code, 0);
    assert!(!agent.holds(NVML), "`pause` returns only when the library is let go");
    agent.await_finding("Paused");
    host.nvml().log_calls();
    host.install_libraries(NEW_DRIVER);
    assert!(host.doctor().has("Paused"));
    stays(A_WHILE, "no call and no fault", || {
        host.calls().is_empty() && agent.health().verdict() != "unhealthy"
    });

    assert_eq!(host.run(&["resume"]).code, 0);
    agent.await_verdict("unhealthy").assert("unhealthy", &["DriverLibraryMismatch"]);
}

#[test]
fn a_pause_outlasts_a_restart() {
    let host = Host::h100(1);
    host.nvml().log_calls();
    host.run(&["pause"]);

    assert!(host.agent("").health().has("Paused"));
    assert_eq!(host.calls().len(), 0);
}

#[test]
fn a_pause_ends_by_itself() {
    let host = Host::h100(1);
    let agent = host.agent(NO_SAMPLE_DUE);

    // A busy machine could miss the whole of a short pause, so a long one comes first.
    host.run(&["pause", "--for", "1h"]);
    agent.await_finding("Paused");
    host.run(&["pause", "--for", "5s"]);
    agent.await_report("the end of the pause", |report| {
        !report.has("Paused") && report.devices()[0]["temperature_celsius"] == 41.0
    });
}

#[test]
fn resuming_a_node_that_is_not_paused_is_harmless() {
    assert_eq!(Host::empty().run(&["resume"]).code, 0);
}

#[test]
fn a_pause_that_cannot_be_stored_says_so() {
    let host = Host::h100(1);
    let output = host.accelwatch().config("state_dir: /proc/accelwatch").run(&["pause"]);
    assert_eq!(output.code, 3);
    crate::assert_mentions(output.stderr, &["cannot pause", "/proc/accelwatch"]);
}

#[test]
fn a_pause_that_the_agent_does_not_heed_fails_and_names_who_holds_the_library() {
    let host = Host::h100(1);
    let agent = host.agent(NO_SAMPLE_DUE);
    let sampler = agent.children().into_iter().find(|child| testbed::maps(*child, NVML)).unwrap();
    let signal = |name: &str| succeed(command("kill").args([name, &agent.pid().to_string()]));

    signal("-STOP");
    let output = host.run(&["pause", "--timeout", "1s"]);
    assert_eq!((output.code, output.stdout.as_str()), (3, ""));
    let holder = format!("process {sampler} holds the nvidia library");
    assert_mentions(output.stderr, &[&holder, &format!("process {} is an agent", agent.pid())]);

    signal("-CONT");
    agent.await_finding("Paused");
}

#[test]
fn a_pause_does_not_wait_for_the_agent_of_another_root() {
    let other = Host::h100(1);
    let agent = other.agent("");
    assert_eq!(Host::h100(1).run(&["pause"]).code, 0);
    assert!(agent.holds(NVML));
}
