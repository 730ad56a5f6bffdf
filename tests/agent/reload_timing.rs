//! `interval` and `probe_timeout` take effect when SIGHUP reloads the settings.

use testbed::Host;

use crate::{NO_SAMPLE_DUE, stuck};

#[test]
fn a_shorter_interval_does_not_wait_for_the_old_one() {
    let host = Host::h100(1);
    let agent = host.agent(NO_SAMPLE_DUE);

    agent.reload_with(NO_SAMPLE_DUE, "interval: 250ms");
    for celsius in [60.0, 61.0] {
        host.gpu(0).set("temperature", celsius);
        agent.await_report("a new reading", |it| it.devices()[0]["temperature_celsius"] == celsius);
    }
}

#[test]
fn a_shorter_probe_timeout_ends_a_call_that_is_under_way() {
    let host = Host::h100(2);
    let (agent, _) = stuck(&host);

    agent.reload_with("probe_timeout: 1h", "probe_timeout: 1s");
    assert_eq!(agent.await_finding("DriverUnresponsive")["device"], host.gpu(0).pci);
}
