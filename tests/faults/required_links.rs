//! `require.links`, beside the comparison of a card with its siblings.

use testbed::Host;

use crate::*;

#[test]
fn a_lower_severity_for_a_lost_link_does_not_weaken_the_requirement() {
    let host = Host::h100(8);
    let doctor = |severity: &str, links: u32| {
        let settings = format!("severity: {{LinkDown: {severity}}}\nrequire: {{links: {links}}}");
        host.accelwatch().config(&settings).config(AT_ONCE).doctor()
    };
    doctor("ignore", 18).assert("healthy", &[]);

    host.gpu(2).set("nvlink.3", 0);
    doctor("critical", 18).assert("unhealthy", &["LinkDown"]);
    doctor("warning", 18).assert("unhealthy", &["TooFewLinks", "LinkDown"]);
    doctor("ignore", 18).assert("unhealthy", &["TooFewLinks"]).says(&[&host.gpu(2).pci]);

    // This site can do without one link.
    doctor("warning", 17).assert("degraded", &["LinkDown"]);
    doctor("ignore", 17).assert("healthy", &[]);
}
