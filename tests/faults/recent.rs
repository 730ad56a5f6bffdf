//! A message that the driver repeats is not repeated among the recent events.

use testbed::{DRIVER, Host, NEW_DRIVER};

use crate::*;

fn log_mismatch(host: &Host, client: &str) {
    host.kernel_log(&format!(
        "NVRM: API mismatch: the client has the version {client}, but\n\
         NVRM: this kernel module has the version {DRIVER}."
    ));
}

/// Without the changes of the verdict, which quote their cause.
fn times_listed(report: &Report) -> usize {
    let entries = report["recent"].as_array().into_iter().flatten();
    let texts = entries.filter_map(|entry| entry["text"].as_str());
    texts.filter(|it| it.contains("the module refused") && !it.starts_with("The node")).count()
}

#[test]
fn a_containers_mismatch_is_listed_once_and_the_agents_own_tries_are_not() {
    for (are_nodes_libraries_new, expected) in [(false, 1), (true, 0)] {
        let host = Host::h100(1);
        let agent = host.agent("");
        if are_nodes_libraries_new {
            host.install_libraries(NEW_DRIVER);
            agent.await_finding("DriverLibraryMismatch");
        }
        for _ in 0..2 {
            log_mismatch(&host, NEW_DRIVER);
            caught_up(&host, &agent);
        }
        agent.await_report("the entries", |report| times_listed(report) == expected);
        assert_eq!(times_listed(&host.doctor()), expected);
    }
}

#[test]
fn doctor_does_not_list_a_jobs_fault_again_that_the_agent_has_just_listed() {
    let host = Host::h100(1);
    let mut agent = host.agent("");
    log_mismatch(&host, "470.57.02");
    await_stored(&host, "a library of an older version");
    agent.terminate();
    log_mismatch(&host, "470.57.02");
    assert_eq!(times_listed(&host.doctor()), 1);
}
