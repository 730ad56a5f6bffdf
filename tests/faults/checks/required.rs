//! What a site requires its nodes to have.

use testbed::{Cluster, DRIVER};

use super::*;

fn doctor(host: &Host, settings: &str) -> Report {
    host.accelwatch().config(settings).doctor()
}

#[test]
fn each_requirement_takes_the_node_out_and_a_label_overrides_it() {
    let (host, node) = (Host::h100(1), Cluster::shared().node());
    host.gpu(0).set("ecc_mode", 0);
    let settings = "require: {driver: '55', links: 19, ecc: true}\nfaults: {sustain: 0s}";
    let launch = host.accelwatch().config(settings);
    let codes = ["DriverVersionWrong", "TooFewLinks", "EccDisabled"];
    replayed(&host, &launch).assert("unhealthy", &codes);

    let agent = launch.on(&node).start();
    eventually("the cordon", || node.is_cordoned());
    let branch = DRIVER.split('.').next().unwrap();
    let labels = [("driver", branch), ("links", "18"), ("ecc", "false")];
    for (done, (key, value)) in labels.into_iter().enumerate() {
        agent.health().assert("unhealthy", &codes[done..]);
        node.patch(
            json!({"metadata": {"labels": {format!("require.accelwatch.io/{key}"): value}}}),
        );
        agent.await_report(key, |report| !report.has(codes[done]));
    }
    eventually("the release", || !node.is_cordoned());
}

#[test]
fn what_is_met_excused_or_untold_takes_no_node_out() {
    let settings = format!("require: {{driver: {DRIVER}, links: 18, ecc: true}}");
    let host = Host::h100(2);
    doctor(&host, &settings).assert("healthy", &[]);
    host.gpu(1).set("nvlink.3", 0).unset("ecc_mode");
    host.set_uptime(Duration::from_secs(30));
    doctor(&host, &settings).assert("unknown", &["TooFewLinks", "RequirementUnchecked"]);

    let report = doctor(&Host::geforce(), "require: {links: 4, ecc: true}");
    report.assert("degraded", &["RequirementUnchecked"]).says(&["no ECC mode", "no links"]);
}

#[test]
fn a_sites_temperature_limit_can_only_be_lower_than_the_cards() {
    let host = Host::h100(1);
    let with_limit =
        |limit| doctor(&host, &format!("faults: {{sustain: 0s, temperature_limit: {limit}}}"));
    host.gpu(0).set("temperature", 75);
    with_limit(76).assert("healthy", &[]);
    with_limit(75).assert("degraded", &["Overheating"]).says(&["this site's limit is 75 °C"]);
    host.gpu(0).set("temperature", 96);
    with_limit(120).assert("degraded", &["Overheating"]).says(&["its own limit"]);
}

#[test]
fn a_silence_keeps_to_its_temperature_limit_and_its_count_of_links() {
    let host = Host::h100(1);
    let settings = "require: {links: 19}\nfaults: {sustain: 0s, temperature_limit: 75}";
    host.gpu(0).set("temperature", 75);
    let agent = host.agent(settings);
    agent.await_report("both", |it| it.verdict() == "unhealthy" && it.has("Overheating"));
    for (code, cause) in [("Overheating", "this site's limit"), ("TooFewLinks", "18 links up")] {
        assert_eq!(host.run(&["silence", code]).code, 0);
        agent.await_report(cause, |it| it["silences"].to_string().contains(cause));
    }
    agent.await_verdict("healthy");
    host.gpu(0).set("temperature", 96);
    agent.await_verdict("degraded").says(&["its own limit"]);
}
