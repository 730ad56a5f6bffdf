//! `silence`, `hold` and `clear --device` on the node itself, and what the commands say.

use std::fs;

use testbed::{Cluster, NEW_DRIVER, Output};

use crate::*;

const GSP_TIMEOUT: &str = "Timeout waiting for RPC from GSP!";

#[track_caller]
fn run(host: &Host, line: &str, code: i32, words: &[&str]) {
    let output = host.run(&line.split(' ').collect::<Vec<_>>());
    assert_eq!(output.code, code, "{line}: {output:?}");
    assert_mentions(output.stdout + &output.stderr, words);
}

fn critical_devices(report: &Report) -> Vec<&str> {
    let critical = report.findings().iter().filter(|it| it["severity"] == "critical");
    critical.filter_map(|it| it["device"].as_str()).collect()
}

#[test]
fn one_gpus_false_alarm_is_silenced_while_a_real_fault_on_another_cordons() {
    let (host, node) = (Host::h100(2), Cluster::shared().node());
    let mut agent = host.accelwatch().on(&node).start();
    let (noisy, broken) = (host.gpu(0).pci, host.gpu(1).pci);
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    eventually("the cordon", || node.is_cordoned());

    let silence = ["silence", "devicefault", "--device", &noisy, "--reason", "<b>ticket\n7"];
    let Output { code, stdout, .. } = host.accelwatch().env("USER", "alice").run(&silence);
    assert_eq!(code, 0);
    assert_mentions(stdout, &["DeviceFault (xid 119)", "The node is healthy"]);
    eventually("the release", || !node.is_cordoned());
    for report in [agent.health(), host.doctor(), restart(&mut agent)] {
        assert_eq!(report.assert("healthy", &[]).codes_of("info"), ["DeviceFault"]);
        report.says(&["silenced until", "by alice"]);
        assert_mentions(&report["recent"], &["was silenced", "by alice", "ticket"]);
        assert_eq!(report["silences"][0]["device"], noisy);
    }
    let labels = [("code", "DeviceFault"), ("pci", &*noisy)];
    assert!(agent.metric("accelwatch_silence_end_timestamp_seconds", &labels).is_some());
    assert_mentions(agent.get("/").body, &["Silences", "&lt;b&gt;ticket\\n7"]);
    let capture = host.run(&["capture"]).stdout;
    assert!(!capture.contains("alice") && !capture.contains("ticket"), "{capture}");
    fs::write(host.beside("capture"), capture).unwrap();
    let replay =
        host.run(&["doctor", "--json", "--from", host.beside("capture").to_str().unwrap()]);
    assert!(replay.report().assert("healthy", &[]).has("DeviceFault"));

    // Were it no false alarm, the first GPU would be blamed for this.
    host.gpu(1).log_xid(74, "NVLink: fatal error detected on link 3");
    eventually("the cordon", || node.is_cordoned());
    assert_eq!(critical_devices(&agent.health()), [&broken]);

    // The same fault earns no strikes, and another with the same code counts.
    for _ in 0..3 {
        reboot(&host, &mut agent);
        host.gpu(0).log_xid(119, GSP_TIMEOUT);
        assert!(caught_up(&host, &agent).assert("healthy", &[]).has("DeviceFault"));
    }
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    agent.await_verdict("unhealthy").assert("unhealthy", &["DeviceFault"]).says(&["Xid 79"]);
}

#[test]
fn a_silence_keeps_to_its_first_cause_and_ends_by_order_or_by_itself() {
    let host = Host::h100(1);
    let mut agent = host.agent(NO_SAMPLE_DUE);
    run(&host, "silence DeviceFault", 0, &["is silenced until"]);
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    agent.await_report("the fault", |it| it.has("DeviceFault")).assert("healthy", &[]);
    await_stored(&host, "silenced_causes");
    reboot(&host, &mut agent);
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    agent.await_verdict("unhealthy");

    run(&host, "silence DeviceFault", 0, &["xid 79", "healthy"]);
    run(&host, "unsilence LinkDown", 1, &["no such silence", "DeviceFault"]);
    run(&host, "unsilence DeviceFault", 0, &["unhealthy"]);
    run(&host, "unsilence", 1, &["Nothing is silenced"]);
    host.run(&["silence", "DeviceFault", "--for", "2s"]);
    agent.await_report("the end", |it| {
        it.verdict() == "unhealthy" && it["recent"].to_string().contains("Time ran out")
    });

    run(&host, "silence DeviceFalt", 3, &["no finding code"]);
    run(&host, "silence StateLost", 3, &["cannot be silenced"]);
    run(&host, "silence LinkDown --device 0000:99:00.0", 3, &["no device at"]);
    run(&host, &format!("hold --reason {}", "x".repeat(201)), 3, &["longer than 200"]);
}

#[test]
fn a_silenced_reading_hides_no_other_link_and_no_symptom() {
    let host = Host::h100(2);
    let agent = host.agent(QUICK);
    let pci = host.gpu(0).pci;
    host.gpu(0).set("nvlink.3", 0);
    agent.await_verdict("unhealthy");
    run(&host, &format!("silence LinkDown --device {pci}"), 0, &["healthy"]);
    agent.await_report("the cause", |it| it["silences"][0]["causes"][0] == "link 3");
    host.gpu(0).set("nvlink.5", 0);
    agent.await_verdict("unhealthy").says(&["3, 5"]);
    host.gpu(0).set("nvlink.3", 1).set("nvlink.5", 1);
    agent.await_verdict("healthy");

    host.install_libraries(NEW_DRIVER);
    agent.await_verdict("unhealthy");
    run(&host, &format!("silence DriverLibraryMismatch --device {pci}"), 1, &["still counts"]);
    run(&host, "silence DriverLibraryMismatch", 0, &["The node is healthy"]);
    let short = host.accelwatch().config("require: {devices: 3}").doctor();
    short.assert("unhealthy", &["DeviceMissing"]);
    assert_mentions(short.finding("AgentDiffers"), &["healthy", "other settings", "DeviceMissing"]);
}

#[test]
fn clearing_one_device_leaves_the_others_faults_and_ports() {
    let host = Host::h100(3);
    let ports = host.add_ports(2);
    let mut agent = host.agent(QUICK);
    await_stored(&host, "was_active_in_this_boot");
    let pci = |gpu| host.gpu(gpu).pci;
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    host.gpu(1).log_xid(64, "Row Remapper Error");
    ports.iter().for_each(|port| _ = port.pull());
    let report = agent.await_report("all four", |it| critical_devices(it).len() == 4);
    let advice = format!("`accelwatch clear --device {}`", pci(0));
    assert_mentions(&report.finding("DeviceFault")["fix"], &[&advice]);
    // The command tells what it forgets from the state file.
    await_stored(&host, "PortDown");

    run(&host, &format!("clear --device {}", pci(2)), 0, &["Nothing to clear"]);
    run(&host, &format!("clear --device {}", pci(0)), 0, &["Forgotten", "xid 119"]);
    run(&host, &format!("clear --device {}", ports[0].pci), 0, &["Forgotten", "PortDown"]);
    assert_eq!(critical_devices(&agent.health()), [&pci(1), &ports[1].pci]);
    // Release 0.1.0 would read that file as an order to clear everything.
    assert!(!host.state_dir().join("clear").exists());

    // With no agent, it covers that device's unread records from before it, and no others.
    agent.terminate();
    host.gpu(0).log_xid(119, GSP_TIMEOUT);
    host.gpu(2).log_xid(119, GSP_TIMEOUT);
    run(&host, &format!("clear --device {}", pci(0)), 0, &["xid 119", "No agent runs"]);
    restart(&mut agent);
    assert_eq!(critical_devices(&caught_up(&host, &agent)), [&pci(1), &pci(2), &ports[1].pci]);
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    caught_up(&host, &agent);
    assert!(critical_devices(&restart(&mut agent)).contains(&&*pci(0)));
}

#[test]
fn an_order_that_no_agent_would_read_fails_with_advice() {
    let laptop = Host::empty();
    for command in ["pause", "clear", "hold", "silence DeviceFault"] {
        run(&laptop, command, 3, &["no accelerator", "--node NAME"]);
    }
    assert_eq!(fs::read_dir(laptop.state_dir()).unwrap().count(), 0);

    let host = Host::h100(1);
    let typo = host.beside("stat");
    for command in ["clear", "resume"] {
        run(&host, &format!("{command} --state-dir {}", typo.display()), 3, &["does not exist"]);
    }
    run(&host, "clear", 0, &["Nothing to clear", "No agent runs"]);
    let _agent = host.agent(NO_SAMPLE_DUE);
    let output =
        host.accelwatch().config(&format!("state_dir: {}", typo.display())).run(&["pause"]);
    assert_eq!(output.code, 3);
    assert_mentions(output.stderr, &["another folder"]);
    assert!(!typo.exists());
}

#[test]
fn a_control_file_that_cannot_be_read_is_kept_and_releases_nothing() {
    let host = Host::h100(1);
    let file = host.state_dir().join("control.json");
    fs::write(&file, "{\"version\": 99}").unwrap();
    host.doctor().assert("unknown", &["HoldUnknown"]).says(&["control.json"]);
    run(&host, "release", 3, &["control.json"]);
    run(&host, "pause", 0, &["Paused"]);
    assert_eq!(fs::read_to_string(file).unwrap(), "{\"version\": 99}");
}

#[test]
fn the_reset_that_remaps_a_row_ends_its_warning_and_no_other() {
    let host = Host::h100(2);
    let agent = host.agent("");
    for gpu in 0..2 {
        host.gpu(gpu)
            .log_xid(63, "Row Remapper: New row marked for remapping")
            .set("remap_pending", 1);
    }
    host.gpu(0).log_xid(61, "internal micro-controller breakpoint");
    agent.await_report("all four", |it| it.codes_of("warning").len() == 4);
    host.gpu(0).set("remap_pending", 0);
    let report = agent.await_report("the reset", |it| it.codes_of("warning").len() == 3);
    let of_first =
        report.findings().iter().find(|it| it["device"] == host.gpu(0).pci).unwrap().to_string();
    assert!(of_first.contains("Xid 61") && !of_first.contains("Remapper"), "{of_first}");
    assert_mentions(&report["findings"], &[&format!("Xid 63 on {}", host.gpu(1).pci)]);
}
