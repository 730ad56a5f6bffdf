//! What tests need from the machine that runs them: the binary, folders and namespaces.

use std::env;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::needs::need_for_script;
use crate::{Output, as_root, command};

/// A path in the repository.
pub fn repository(relative: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    root.expect("this crate is in tests/support").join(relative)
}

/// Cargo's output folder for this profile, such as `target/debug`.
pub(crate) fn profile_dir() -> PathBuf {
    let test = env::current_exe().unwrap();
    test.ancestors().nth(2).unwrap().to_owned()
}

/// The binary under test: `TESTBED_BINARY`, or else the one that Cargo built with this test.
pub fn binary() -> PathBuf {
    env::var_os("TESTBED_BINARY").map_or_else(|| profile_dir().join("accelwatch"), PathBuf::from)
}

/// Where `scripts/install-test-tools` puts what it fetches. Tests use [`fetched`](crate::fetched).
pub fn tool_cache() -> PathBuf {
    let home = || env::home_dir().expect("a home folder").join(".cache");
    let cache = env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from);
    cache.join("accelwatch-test-tools")
}

/// A temporary folder that every user can read.
pub fn scratch() -> TempDir {
    let dir = TempDir::with_prefix("testbed-").unwrap();
    fs::set_permissions(&dir, Permissions::from_mode(0o755)).unwrap();
    dir
}

/// Whether the test runs as root.
pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub(crate) fn test_name() -> String {
    let thread = std::thread::current();
    thread.name().expect("the test's own thread").to_owned()
}

/// Runs the calling test again under `tests/bed/SCRIPT DIR`, such as `with-slurm.sh`, and only there
/// calls `test`, with that `DIR`. Needs root, as [`as_root`] does.
pub fn inside(script: &str, test: impl FnOnce(&Path)) {
    inside_with(script, &[], test);
}

/// Like [`inside`], with variables for the script and the test, such as `BED_SLURM_CONF`.
pub fn inside_with(script: &str, variables: &[(&str, &str)], test: impl FnOnce(&Path)) {
    if let Some(dir) = env::var_os("TESTBED_INSIDE") {
        return test(Path::new(&dir));
    }
    as_root(|| {
        need_for_script(script);
        let scratch = scratch();
        let dir = scratch.path().join("bed");
        let output = Output::of(
            command(repository("tests/bed").join(script))
                .args([&dir, &env::current_exe().unwrap()])
                .args([&test_name(), "--exact", "--nocapture"])
                .envs(variables.iter().copied())
                .env("TESTBED_INSIDE", &dir),
        );
        let Output { code, stdout, stderr } = output;
        assert!(code == 0 && stdout.contains("1 passed"), "exit code {code}:\n{stdout}\n{stderr}");
        // The test harness would swallow what `eprintln!` prints.
        for notice in stderr.lines().filter(|line| line.starts_with("left out,")) {
            let _ = writeln!(std::io::stderr(), "{notice}");
        }
    });
}
