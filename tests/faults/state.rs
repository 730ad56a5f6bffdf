//! The state file, and captures.

use std::fs;

use testbed::Host;

use crate::*;

#[test]
fn a_disk_that_takes_no_writes_stops_nothing_and_is_tried_again() {
    let host = Host::h100(1);
    // The draft cannot be created where a folder stands, even by root.
    let obstacle = host.state_dir().join("faults.json.new");
    fs::create_dir(&obstacle).unwrap();
    let agent = host.agent("");
    agent.await_finding("StateUnavailable");
    assert_eq!(agent.metric("accelwatch_state_file_up", &[]), Some(0.0));
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    agent.await_finding("DeviceFault");

    fs::remove_dir(obstacle).unwrap();
    await_stored(&host, "fallen off");
    agent.await_report("the note to go", |report| !report.has("StateUnavailable"));
}

#[test]
fn an_exit_waits_for_a_slow_disk_to_take_a_new_latch() {
    let host = Host::h100(1);
    let mut agent = host.accelwatch().preload("tests/support/sim/slow_disk.c", &[]).start();
    await_stored(&host, "version");

    host.gpu(0).log_xid(79, OFF_THE_BUS);
    agent.await_finding("DeviceFault");
    assert!(agent.terminate().success());
    let stored = fs::read_to_string(host.state_dir().join("faults.json")).unwrap();
    assert!(stored.contains("fallen off"), "{stored}");
}

#[test]
fn a_restart_on_a_full_disk_forgets_no_latch() {
    testbed::inside("with-devices.sh", |_| {
        let (host, mut mount) = (Host::h100(1), testbed::command("mount"));
        let (state, spare) = (host.state_dir(), host.state_dir().join("faults.json.spare"));
        testbed::succeed(mount.args(["-t", "tmpfs", "-o", "size=256k", "tmpfs"]).arg(&state));
        let mut agent = host.agent("");
        eventually("the spare", || fs::metadata(&spare).is_ok_and(|spare| spare.len() > 0));
        fs::write(state.join("filler"), vec![0; 1 << 20]).unwrap_err();

        host.gpu(0).log_xid(79, OFF_THE_BUS);
        eventually("its use", || fs::read_to_string(&spare).unwrap().contains("fallen off"));
        agent.kill();
        host.wrap_kernel_log();
        assert!(restart(&mut agent).has("DeviceFault"));

        fs::remove_file(state.join("filler")).unwrap();
        await_stored(&host, "fallen off");
        eventually("its return", || fs::read_to_string(&spare).unwrap().trim() == "{}");
        drop(agent);
        testbed::succeed(testbed::command("umount").arg(&state));
    });
}

#[test]
fn a_capture_carries_its_latches_and_names_no_card() {
    let host = Host::h100(1);
    let agent = host.agent("");
    host.gpu(0).log_xid(64, "Row Remapper Error");
    agent.await_finding("DeviceNeedsReplacement");
    await_stored(&host, "Row Remapper");
    let capture = host.run(&["capture"]).stdout;
    assert!(!capture.contains(&host.gpu(0).get("uuid").unwrap()));
    fs::write(host.beside("capture.json"), capture).unwrap();

    let replay = ["doctor", "--json", "--from", &host.beside("capture.json").display().to_string()]
        .map(String::from);
    let output = Host::empty().run(&replay.each_ref().map(String::as_str));
    output.report().assert("unhealthy", &["DeviceNeedsReplacement"]);
}
