//! What each repair step does to the machine, with stand-ins for the node's programs.

mod reboot;
mod reload;
mod reset;
mod site_commands;

use testbed::{Host, Launch};

/// The node has no job, and its programs are stand-ins.
fn idle(host: Host) -> Host {
    host.install_repair_stand_ins().mkdir("sys/class/kfd/kfd/proc");
    host.with_processes()
}

fn allowing<'a>(host: &'a Host, steps: &str) -> Launch<'a> {
    host.accelwatch().config(&format!("repair: {{allow: [{steps}]}}\ntest: {{when: []}}"))
}

/// All that the command said.
fn said(launch: &Launch, arguments: &[&str]) -> String {
    let output = launch.run(arguments);
    output.stdout + &output.stderr
}

/// Takes the next step as if none had been taken before, and gives what the command said.
fn repair(host: &Host, steps: &str) -> String {
    forget(host);
    said(&allowing(host, steps), &["repair"])
}

fn forget(host: &Host) {
    host.write(".sim/acts", "");
    std::fs::remove_dir_all(host.state_dir()).unwrap();
    std::fs::create_dir(host.state_dir()).unwrap();
}
