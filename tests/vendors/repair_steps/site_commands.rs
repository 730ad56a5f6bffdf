//! A site's own command in place of a step.

use testbed::{Value, as_root};

use super::{reboot::needs_a_reboot, *};

#[test]
fn a_sites_reset_is_run_for_each_sick_device() {
    as_root(|| {
        let host = idle(Host::h100(3));
        host.gpu(0).set("recovery_action", 1);
        host.gpu(2).set("recovery_action", 1);
        host.install_script("opt/reset", r#"read -r line; printf '%s\n' "$line" >>/.sim/input"#);
        host.accelwatch()
            .config("repair: {allow: [reset], commands: {reset: [/opt/reset]}}")
            .run(&["repair"]);
        let device = |line: &str| line.parse::<Value>().unwrap()["device"].clone();
        let devices = Vec::from_iter(host.read(".sim/input").lines().map(device));
        assert_eq!(devices, [host.gpu(0).pci, host.gpu(2).pci]);
    });
}

#[test]
fn a_sites_command_replaces_the_step_and_gets_the_finding() {
    as_root(|| {
        let host = needs_a_reboot();
        host.install_script("opt/cloud-reboot", r#"read -r line; printf %s "$line" >/.sim/input"#);
        let settings =
            "repair: {allow: [reboot], commands: {reboot: [/opt/cloud-reboot, 'a b;c']}}";
        host.accelwatch().config(settings).run(&["repair"]);
        assert_eq!(host.acts(), ["cloud-reboot a b;c"]);
        let finding: Value = host.read(".sim/input").parse().unwrap();
        assert_eq!(finding["device"], host.gpu(0).pci);
        assert_eq!(finding["remedy"], "reboot");
    });
}
