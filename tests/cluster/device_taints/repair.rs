//! A repair while only one card is out. A stand-in for the site's own command takes each step.

use super::*;

const REPAIR: &str = "test: {when: []}\nrepair: {allow: [reset, reboot], \
                      commands: {reset: [/usr/bin/mend, reset], reboot: [/usr/bin/mend, reboot]}}";

#[track_caller]
fn await_wait(agent: &Agent, step: &str, job: &str) {
    agent.await_report(&format!("the {step} to wait for {job}"), |report| {
        report["repair"]["step"] == step && report["repair"]["summary"].to_string().contains(job)
    });
}

#[test]
fn a_reset_takes_only_its_card_out_and_a_reboot_first_cordons_the_node() {
    testbed::as_root(|| {
        let cluster = cluster();
        let (node, host) = (cluster.node(), Host::h100(2).with_processes());
        publish(cluster, &node, 1, json!([gpu("gpu-0", &host, 0), gpu("gpu-1", &host, 1)]));
        host.install_repair_stand_ins().install_script("usr/bin/mend", "");
        testbed::succeed(testbed::command("mkfifo").arg(host.path(".sim/pipe")));
        host.on_act("mend reset", "read line </.sim/pipe");
        let worker = Worker::with(host, node, &format!("{DEVICE}\n{REPAIR}"));
        let Worker { agent, host, node } = &worker;
        worker.await_condition("True");

        host.add_process(40, "R (running)", &["/dev/nvidia0", "/dev/nvidia-uvm"]);
        host.add_process(41, "R (running)", &["/dev/nvidia1", "/dev/nvidia-uvm"]);
        host.gpu(1).log_xid(95, "Uncontained: FBHUB. RST: Yes");
        worker.await_tainted(cluster, &["gpu-1"]);
        await_wait(agent, "reset", "process 41");
        // Where a busy server is slow to take the rule, the agent cordons for a moment.
        eventually("only the card to be out", || !node.is_cordoned());
        assert!(host.acts().is_empty());

        host.remove("proc/41");
        eventually("the reset", || host.acts() == ["mend reset"]);
        assert!(worker.rules(cluster).len() == 1 && !node.is_cordoned());
        std::fs::write(host.path(".sim/pipe"), "\n").unwrap();
        assert_mentions(worker.await_event("Repaired"), &["reset"]);
        worker.await_tainted(cluster, &[]);
        eventually("no trace", || {
            node.annotation(CARDS).is_none() && node.label("accelwatch.io/repair").is_none()
        });

        // The driver asks for a reboot, which would end the sound card's job too.
        host.gpu(1).set("recovery_action", 2);
        worker.await_message("the repair needs more than the sick devices");
        await_wait(agent, "reboot", "process 40");
        assert!(node.is_cordoned());
        assert_eq!(host.acts(), ["mend reset"]);
        host.remove("proc/40");
        eventually("the reboot", || host.acts() == ["mend reset", "mend reboot"]);
        assert!(node.is_cordoned());
    });
}
