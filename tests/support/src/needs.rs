//! What a test needs of the machine. A test that lacks it is left out and named; in CI it fails.

use std::env;
use std::fs::File;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;

use crate::machine::{is_root, test_name, tool_cache};

// `scripts/left-out.sh` uses the same words, so that `scripts/test` lists each need once.
const MICROMAMBA: &str = "micromamba (https://mamba.readthedocs.io)";
const DEBIAN: &str = "Debian 12 on x86-64";
pub(crate) const ROOT_ON_DEBIAN: &str = "root on Debian 12";
const NPM: &str = "npm";
const PYTHON: &str = "python3 with pip and venv";

/// What `scripts/install-test-tools` needs in order to fetch this program or folder.
fn source_of(name: &str) -> Option<&'static str> {
    Some(match name {
        "kubectl" | "helm" | "helm3" | "cuda-conda" => MICROMAMBA,
        "prometheus" | "promtool" | "prometheus-alertmanager" | "debian" | "dpkg-deb" => DEBIAN,
        "chromium" | "chromedriver" | "systemd-analyze" | "slurmctld" | "slurmd" | "munged"
        | "containerd" | "buildah" | "busybox" | "ip" | "rpm" | "rpmbuild" | "man" => {
            ROOT_ON_DEBIAN
        }
        "node" | "npm" => NPM,
        "python" | "wheels" | "pyhlml" | "kernel-tools" => PYTHON,
        _ => return None,
    })
}

/// What a test unwinds with when it is left out.
struct LeftOut {
    needs: String,
}

/// Ends the calling test, which needs something that this machine lacks.
#[track_caller]
pub(crate) fn leave_out(needs: &str) -> ! {
    assert!(env::var_os("CI").is_none(), "this test needs {needs}");
    // This shows if nothing catches the unwinding, as in a benchmark.
    eprintln!("this needs {needs}");
    panic::resume_unwind(Box::new(LeftOut { needs: needs.into() }))
}

#[track_caller]
fn leave_out_for(name: &str) -> ! {
    leave_out(source_of(name).unwrap_or(name))
}

#[track_caller]
pub(crate) fn need_python() {
    let pip = std::process::Command::new("python3").args(["-m", "pip", "--version"]).output();
    if !pip.is_ok_and(|output| output.status.success()) {
        leave_out(PYTHON);
    }
}

/// Runs a test's body, and names the test if it is left out. [`macro@crate::test`] calls this.
pub fn unless_left_out(body: impl FnOnce()) {
    let Err(cause) = panic::catch_unwind(AssertUnwindSafe(body)) else { return };
    let Some(LeftOut { needs }) = cause.downcast_ref() else { panic::resume_unwind(cause) };
    let program = env::current_exe().unwrap();
    let area = program.file_name().unwrap().to_str().unwrap().split('-').next().unwrap();
    let notice = format!("left out, needs {needs}: test {area} {}\n", test_name());
    // Not eprintln!, whose output the test harness hides.
    std::io::stderr().write_all(notice.as_bytes()).unwrap();
    if let Some(list) = env::var_os("TESTBED_LEFT_OUT") {
        let mut list = File::options().append(true).open(list).unwrap();
        list.write_all(notice.as_bytes()).unwrap();
    }
}

fn find_tool(name: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders = vec![tool_cache().join("bin")];
    folders.extend(env::split_paths(&path));
    folders.iter().map(|folder| folder.join(name)).find(|file| file.is_file())
}

/// A program from the tool cache, or else from `PATH`. Without it, the test is left out.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    let Some(found) = find_tool(name) else { leave_out_for(name) };
    found
}

/// A path in the tool cache, such as `python/bin/python`. If its first folder was never fetched,
/// the test is left out.
#[track_caller]
pub fn fetched(path: &str) -> PathBuf {
    let folder = path.split('/').next().unwrap();
    if !tool_cache().join(folder).exists() {
        leave_out_for(folder);
    }
    tool_cache().join(path)
}

/// `control-plane.sh` fetches its servers itself, if it can.
#[track_caller]
pub(crate) fn need_control_plane() {
    if !tool_cache().join("bin/kubectl").exists() && find_tool("micromamba").is_none() {
        leave_out(MICROMAMBA);
    }
    tool("openssl");
    tool("curl");
}

/// What a script in `tests/bed` needs, besides root.
#[track_caller]
pub(crate) fn need_for_script(script: &str) {
    let programs: &[_] = match script {
        "with-slurm.sh" => &["slurmctld", "slurmd", "munged", "ip"],
        "with-own-network.sh" => &["ip"],
        "with-kubelet.sh" => {
            need_control_plane();
            &["containerd", "buildah", "busybox", "ip"]
        }
        _ => &[],
    };
    for program in programs {
        tool(program);
    }
}

/// Runs a test that needs root. Without root, it is left out.
#[track_caller]
pub fn as_root(test: impl FnOnce()) {
    if is_root() { test() } else { leave_out("root") }
}
