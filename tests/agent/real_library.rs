//! NVIDIA's own libraries, from Debian's packages, with no card behind them.
//!
//! They run unprivileged: as root they create `/dev/nvidiactl`.

use std::fs;

use testbed::{H100, Host, LIBRARY_DIR, Launch, fetched};

use crate::{assert_mentions, metrics::promtool_accepts};

const RELEASES: [&str; 2] = ["current", "tesla-470"];

/// A host whose files all name one version, so that only the library can tell of a fault.
fn host_with(release: &str) -> Host {
    let folder = fetched("debian").join(LIBRARY_DIR).join("nvidia").join(release);
    let file = folder.join("libnvidia-ml.so.1").canonicalize();
    let file = file.expect("NVIDIA's library");
    let name = file.file_name().unwrap().to_str().unwrap();

    let host = Host::empty();
    host.add_gpus(&H100, 1).load_module(name.trim_start_matches("libnvidia-ml.so."));
    host.write(&format!("{LIBRARY_DIR}/{name}"), fs::read(&file).unwrap());
    host.symlink(&format!("{LIBRARY_DIR}/libnvidia-ml.so.1"), name);
    host
}

/// The library asks the machine's kernel, not the host root: a preloaded stand-in answers.
fn against<'a>(host: &'a Host, module: &str) -> Launch<'a> {
    let flag = format!("-DMODULE={module}");
    host.accelwatch().unprivileged().preload("tests/support/sim/kernel.c", &[&flag])
}

#[test]
fn its_own_mismatch_answer_gives_our_finding() {
    for release in RELEASES {
        let host = host_with(release);
        let launch = against(&host, "OF_ANOTHER_VERSION");
        launch.doctor().assert("unhealthy", &["DriverLibraryMismatch"]);

        let agent = launch.start();
        agent.health().assert("unhealthy", &["DriverLibraryMismatch"]);
        promtool_accepts(&host, &agent);
    }
}

#[test]
fn when_it_cannot_reach_the_driver_the_agent_is_blind() {
    for release in RELEASES {
        let host = host_with(release);
        let report = against(&host, "OUT_OF_REACH").doctor();
        assert_eq!(report.verdict(), "unknown", "{report:?}");
        assert_mentions(report["findings"].to_string().to_lowercase(), &["not loaded"]);
    }
}
