//! `history` and `ticket`: each card's long past.

use std::fs;

use testbed::{DRIVER, Fault, Value, json};

use crate::*;

#[track_caller]
fn run(host: &Host, args: &[&str]) -> String {
    let output = host.run(args);
    assert_eq!(output.code, 0, "{output:?}");
    output.stdout
}

#[track_caller]
fn cards(host: &Host) -> Vec<Value> {
    let history: Value = run(host, &["history", "--json"]).parse().unwrap();
    history["cards"].as_array().unwrap().clone()
}

fn await_recorded(host: &Host, text: &str) {
    let file = host.state_dir().join("cards.json");
    eventually(text, || fs::read_to_string(&file).is_ok_and(|it| it.contains(text)));
}

#[test]
fn a_cards_past_follows_it_through_reboots_slots_and_clear_into_its_ticket() {
    let host = Host::h100(2).with_processes();
    let (first, second) = (host.gpu(0), host.gpu(1));
    let serial = first.get("serial").unwrap();
    first.set("part_number", "692-2G520-0200-000").set("remapped_uncorrected", 1);
    host.write("sys/bus/pci/slots/21/address", "0000:1c:00\n");
    host.write("sys/class/dmi/id/product_serial", "SRV-4711\n");
    assert_eq!(host.run(&["test", "--device", &first.pci, "--for", "10ms"]).code, 0);
    let mut agent = host.agent("");
    await_recorded(&host, "692-2G520");

    second.log_xid(31, "a job's own fault");
    first.log_xid(79, OFF_THE_BUS);
    await_recorded(&host, "pid=4021");
    agent.terminate();
    for key in ["serial", "uuid", "part_number", "remapped_uncorrected"] {
        let [a, b] = [&first, &second].map(|gpu| gpu.get(key).unwrap_or("other".into()));
        first.set(key, b);
        second.set(key, a);
    }
    second.set("remapped_uncorrected", 3).set("ecc_corrected", 77);
    reboot_stopped(&host, &mut agent);
    eventually("the outage's end", || {
        agent.metric("accelwatch_outages_total", &[("code", "DeviceFault")]) == Some(1.0)
    });
    second.set("remap_failed", 1);
    await_recorded(&host, "MemoryRepairFailed");
    let page = || agent.get("/").body;
    eventually("the page", || page().contains("terms for a return"));
    assert_mentions(page(), &["Suspect cards", "failed with Xid 79"]);
    clear(&host);
    agent.terminate();

    second.fault_in("nvmlDeviceGetUUID", Fault::Fail(999));
    let [sound, bad] = &cards(&host)[..] else { panic!("a failed reading made a new card") };
    let facts = |card: &Value| {
        let count = |key: &str| card[key].as_array().unwrap().len();
        json!([count("failures"), count("faults"), count("tests"), card["meets_return_terms"]])
    };
    assert_eq!([facts(sound), facts(bad)], [json!([0, 0, 0, false]), json!([2, 1, 1, true])]);
    assert_eq!(
        [&bad["serial"], &bad["pci"], &bad["slots"][0]["pci"]],
        [&serial, &second.pci, &first.pci]
    );
    assert!(bad["seconds_out"].as_f64() > Some(0.0) && sound["seconds_out"] == 0.0, "{bad}");
    assert_mentions(run(&host, &["history"]), &[&serial, "Xid 79", "Out of service", "so far"]);

    host.remove_gpu(1);
    let ticket = run(&host, &["ticket", "--device", &second.pci]);
    assert_mentions(
        &ticket,
        &[&serial, "692-2G520-0200-000", "96.00.74.00.01", DRIVER, "SRV-4711"],
    );
    assert_mentions(&ticket, &["not on the PCI bus", "Slot:           21", OFF_THE_BUS, "passed"]);
    assert_mentions(&ticket, &["loaded: 77", "after uncorrected errors: 3", "failure flag is set"]);
    assert_mentions(run(&host, &["ticket", "--device", &serial]), &[OFF_THE_BUS]);
    let unknown = host.run(&["ticket", "--device", "0000:99:00.0"]);
    assert!(unknown.code == 3 && unknown.stderr.contains("no card 0000:99:00.0"), "{unknown:?}");
}

#[test]
fn no_terms_are_claimed_for_other_vendors_and_no_agent_is_needed() {
    let host = Host::gaudi2(1, "1.21.0");
    host.add_amd_cards(&testbed::MI300X, 1).load_amdgpu(Some(testbed::AMDGPU));
    host.gaudi(0).set("part_number", "F08GL0AIG032A");
    host.amd(0).write("product_number", "102-G30211-0C");
    let cards = cards(&host);
    let mut parts: Vec<_> = cards.iter().map(|card| card["part_number"].as_str()).collect();
    parts.sort();
    assert_eq!(parts, [Some("102-G30211-0C"), Some("F08GL0AIG032A")]);
    assert!(cards.iter().all(|card| card["meets_return_terms"].is_null()));
    assert_mentions(run(&host, &["ticket", "--device", &host.gaudi(0).pci]), &["are not known"]);
    assert_eq!(fs::read_dir(host.state_dir()).unwrap().count(), 0, "they store nothing");
}

#[test]
fn records_that_cannot_be_read_are_kept_and_stop_no_verdict() {
    let host = Host::h100(1);
    let file = host.state_dir().join("cards.json");
    fs::write(&file, r#"{"version": 99}"#).unwrap();
    let mut agent = host.agent("");
    host.gpu(0).log_xid(79, OFF_THE_BUS);
    agent.await_finding("DeviceFault");
    eventually("the page", || agent.get("/").body.contains("Nothing is recorded"));
    assert_eq!(agent.metric("accelwatch_card_failures_total", &[]), None);
    agent.terminate();
    assert_eq!(fs::read_to_string(&file).unwrap(), r#"{"version": 99}"#);
    let history = host.run(&["history"]);
    assert!(history.code == 3 && history.stderr.contains("from a later release"), "{history:?}");
}
