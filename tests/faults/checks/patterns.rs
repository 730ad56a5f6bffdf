//! A site's patterns for the kernel log.

use testbed::Cluster;

use super::*;

const EVICTED: &str = "LustreError: 167-0: fs-OST0001: This client was evicted by fs-OST0001";
const CHECKS: &str = "checks: [{name: Evicted, kernel_log: '^LustreError: .* was evicted', \
                      ended_by: '^Lustre: .* Connection restored', severity: critical}]";

#[test]
fn a_critical_line_outlasts_a_restart_and_ends_only_with_a_reason() {
    let (host, node) = (Host::h100(1), Cluster::shared().node());
    let mut agent = host.accelwatch().on(&node).config(CHECKS).start();
    host.kernel_records(11, [EVICTED]).kernel_log(&format!("traps: {EVICTED}"));
    caught_up(&host, &agent).assert("healthy", &[]);

    host.kernel_log(EVICTED);
    eventually("the cordon", || node.is_cordoned());
    eventually("the reason", || node.condition()["reason"] == "Evicted");
    await_stored(&host, "fs-OST0001");
    host.wrap_kernel_log();
    restart(&mut agent).assert("unhealthy", &["Evicted"]).says(&[EVICTED]);
    node.set_cordon(false);
    agent.await_verdict("healthy");

    let ends: [&dyn Fn(&mut Agent); 4] = [
        &|_| _ = host.kernel_log("Lustre: fs-OST0001: Connection restored to 10.0.0.1@o2ib"),
        &|agent| {
            clear(&host);
            agent.await_verdict("healthy");
            restart(agent).assert("healthy", &[]);
        },
        &|agent| _ = reboot(&host, agent),
        &|agent| agent.change_setting("checks", "[]"),
    ];
    for end in ends {
        host.kernel_log(EVICTED);
        agent.await_verdict("unhealthy");
        end(&mut agent);
        agent.await_verdict("healthy");
    }
}

#[test]
fn an_old_line_is_ignored_and_a_warning_ends_with_time() {
    let host = Host::empty();
    let launch = host.accelwatch().config(CHECKS);
    host.kernel_log(EVICTED);
    replayed(&host, &launch).assert("unhealthy", &["Evicted"]);
    launch.clone().config("severity: {evicted: warning}").doctor().assert("degraded", &["Evicted"]);
    host.set_uptime(Duration::from_hours(48));
    launch.doctor().assert("healthy", &[]);

    let agent = host.agent("faults: {warn_for: 1h}");
    // A pattern on which a matcher that backtracks would never end.
    agent.change_setting("checks", "[{name: Noisy, kernel_log: '^(a+)+b$'}]");
    agent.await_report("the new check", |report| report["checks"][0]["name"] == "Noisy");
    host.kernel_log(&"a".repeat(900)).kernel_log("aab");
    agent.await_verdict("degraded").says(&["Noisy", "the kernel logged: aab"]);
    agent.change_setting("faults", "{warn_for: 10ms}");
    agent.await_verdict("healthy");
}
