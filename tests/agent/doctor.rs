//! `doctor`, `capture` and `explain`, for people and for scripts.

use std::fs;

use testbed::{DRIVER, Host, NEW_DRIVER, Output, command, json};

use crate::assert_mentions;

const ESCAPE: char = '\x1b';

#[test]
fn the_report_has_the_public_fields() {
    let host = Host::h100(1);
    let report = host.doctor();
    assert_eq!(report["schema"], 1);
    let expected = json!({
        "vendor": "nvidia", "pci": "0000:1b:00.0", "uuid": host.gpu(0).get("uuid"),
        "model": "NVIDIA H100 80GB HBM3", "temperature_celsius": 41.0, "power_watts": 71.5,
        "power_limit_watts": 700.0, "memory_used_bytes": 0, "memory_total_bytes": 85_520_809_984_u64,
        "utilization_ratio": 0.03, "ecc_corrected": 0, "ecc_uncorrected": 0,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&report.devices()[0][field], value, "{field}");
    }
    assert_eq!(host.agent("").health()["devices"], report["devices"]);
}

#[test]
fn a_person_gets_devices_then_versions_then_findings() {
    let host = Host::h100(2);
    assert_mentions(host.run(&["doctor"]).stdout, &["0000:1c:00.0", "H100", "41", DRIVER]);

    host.install_libraries(NEW_DRIVER);
    let (text, report) = (host.run(&["doctor"]), host.doctor());
    assert_eq!(text.code, 2);
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let finding = report.finding("DriverLibraryMismatch");
    let (evidence, fix) = (&finding["evidence"][0], &finding["fix"]);
    let mut rest = words(&text.stdout);
    for part in ["0000:1c:00.0", DRIVER, evidence.as_str().unwrap(), fix.as_str().unwrap()] {
        let Some((_, after)) = rest.split_once(&words(part)) else {
            panic!("no {part:?} in its place in:\n{}", text.stdout);
        };
        rest = after.to_owned();
    }
}

#[test]
fn colour_is_only_for_a_terminal() {
    let host = Host::h100(1);
    host.gpu(0).set("name", "H100 \x1b[2J");
    assert!(!host.run(&["doctor"]).stdout.contains(ESCAPE));

    let doctor = host.accelwatch().command(&["doctor"]);
    let words: Vec<_> = doctor.get_args().map(|word| format!("'{}'", word.display())).collect();
    let on_a_terminal = |no_color: &str| {
        let mut script = command("script");
        script.args(["-qec", &format!("setpriv {}", words.join(" ")), "/dev/null"]);
        Output::of(script.env("TERM", "xterm").env("NO_COLOR", no_color)).stdout
    };
    let coloured = on_a_terminal("");
    assert!(coloured.contains(ESCAPE) && !coloured.contains("\x1b[2J"), "{coloured:?}");
    assert!(!on_a_terminal("1").contains(ESCAPE));
}

#[test]
fn it_stores_nothing() {
    let host = Host::h100(1);
    host.unload_module().doctor();
    assert_eq!(fs::read_dir(host.state_dir()).unwrap().count(), 0);
}

#[test]
fn a_reader_that_leaves_early_causes_no_panic() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let host = Host::h100(1);
    let output = host.accelwatch().command(&["doctor"]).stdout(writer).output().unwrap();
    assert!(!String::from_utf8_lossy(&output.stderr).contains("panicked"), "{output:?}");
    assert_eq!(output.status.code(), Some(0), "the verdict's code, in {output:?}");
}

#[test]
fn a_capture_replays_on_another_machine() {
    let (node, laptop) = (Host::h100(2), Host::empty());
    node.install_libraries(NEW_DRIVER);
    let file = laptop.beside("capture.json");
    let replay = || laptop.run(&["doctor", "--json", "--from", file.to_str().unwrap()]);

    let capture = node.run(&["capture"]).stdout;
    fs::write(&file, &capture).unwrap();
    assert_eq!(replay().report(), node.doctor());

    fs::write(&file, &capture[..capture.len() / 2]).unwrap();
    let cut_short = replay();
    assert_eq!(cut_short.code, 3);
    assert_mentions(cut_short.stderr, &["capture.json"]);
}

#[test]
fn what_a_library_prints_stays_out_of_the_report() {
    let host = Host::h100(1);
    host.nvml().set("banner", "WARNING: from the library");
    host.doctor().assert("healthy", &[]);
}

#[test]
fn explain_knows_a_finding_in_any_letter_case() {
    let host = Host::empty();
    let entry = host.run(&["explain", "driverlibrarymismatch"]);
    assert_eq!(entry.code, 0);
    assert_mentions(entry.stdout, &["DriverLibraryMismatch", "module"]);

    let unknown = host.run(&["explain", "gremlins"]);
    assert_eq!(unknown.code, 3);
    assert_mentions(unknown.stderr, &["gremlins"]);
}
