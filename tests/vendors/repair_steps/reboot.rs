//! A reboot, and its deadline.

use testbed::{Cluster, Host, as_root, assert_mentions, eventually};

use super::*;

const ASKS: [&str; 2] = ["systemctl start accelwatch-deadline.service", "systemctl reboot"];

pub fn needs_a_reboot() -> Host {
    let host = idle(Host::h100(1));
    host.gpu(0).set("recovery_action", 2);
    host
}

#[test]
fn a_reboot_that_is_refused_is_not_forced_later() {
    as_root(|| {
        let host = needs_a_reboot();
        host.on_act("systemctl reboot", "echo 'Operation inhibited'; exit 1");
        assert_mentions(repair(&host, "reboot"), &["could not reboot", "Operation inhibited"]);
        assert_eq!(host.acts(), [ASKS[0], ASKS[1], "systemctl stop accelwatch-deadline.service"]);
        assert_eq!(host.read("proc/sysrq-trigger"), "");
    });
}

#[test]
fn a_reboot_that_does_not_happen_is_forced_at_its_deadline() {
    as_root(|| {
        let (host, node) = (needs_a_reboot(), Cluster::shared().node());
        let settings = "repair: {allow: [reboot], reboot_deadline: 2s}";
        let _agent = host.accelwatch().on(&node).config(settings).start();
        eventually("the last key", || host.read("proc/sysrq-trigger") == "b");
        assert_eq!(host.acts(), ASKS);
    });
}

#[test]
fn the_deadline_unit_forces_only_a_shutdown_and_the_agent_only_what_is_still_allowed() {
    as_root(|| {
        let host = needs_a_reboot();
        let with = |steps| format!("repair: {{allow: [{steps}], reboot_deadline: 1s}}");
        host.accelwatch().config(&with("reboot")).run(&["repair"]);

        let unit = host.read("run/systemd/system/accelwatch-deadline.service");
        let script = unit.split('\'').nth(1).unwrap().replace("$$", "$");
        let keys = host.path(".sim/keys");
        let script = script.replace("/proc/sysrq-trigger", &format!(">{}", keys.display()));
        assert!(!script.contains("sysrq"));
        for (state, pressed) in
            [("running", ""), ("degraded", ""), ("stopping", "sub"), ("", "sub")]
        {
            host.write(".sim/keys", "");
            let stand_ins = format!("sleep() {{ :; }}; timeout() {{ echo {state}; }}");
            let at_once = script.replace("-lt 1 ", "-lt 0 ");
            testbed::succeed(
                testbed::command("sh").args(["-c", &format!("{stand_ins}; {at_once}")]),
            );
            assert_eq!(host.read(".sim/keys").replace('\n', ""), pressed, "{state}");
        }

        let agent = host.accelwatch().config(&with("reset")).start();
        agent.await_report("the end of the reboot", |it| {
            it["repair"]["attempts"][0]["outcome"] == "failed"
        });
        assert_eq!(host.read("proc/sysrq-trigger"), "");
    });
}
