//! Builds that a test starts, such as that of the release binary.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Command,
};

use crate::machine::profile_dir;
use crate::needs::need_python;
use crate::{command, repository, succeed, tool};

/// Cargo's target folder, which the installs share so that no dependency is compiled again.
pub fn target_dir() -> PathBuf {
    profile_dir().parent().unwrap().into()
}

/// A command without what Cargo tells a test about its package. The build script of `ring` watches
/// those variables, so they would have it, and all that uses it, compiled again.
pub fn builder(program: impl AsRef<OsStr>) -> Command {
    let mut builder = command(program);
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    for name in names.filter(|n| n.starts_with("CARGO_PKG_") || n.starts_with("CARGO_MANIFEST_")) {
        builder.env_remove(name);
    }
    builder
}

/// Runs `scripts/build-release`, and returns the path of its binary.
pub fn build_release() -> PathBuf {
    need_python();
    let mut script = builder(repository("scripts/build-release"));
    succeed(script.env("CARGO_TARGET_DIR", target_dir())).trim().into()
}

/// `TESTBED_BINARY`, or else the release build.
pub fn release_binary() -> PathBuf {
    env::var_os("TESTBED_BINARY").map_or_else(build_release, PathBuf::from)
}

/// Packs [`release_binary`] as a `deb` or an `rpm` with `scripts/build-packages`, and returns the package's path.
pub fn build_package(format: &str, folder: &Path) -> PathBuf {
    tool(if format == "deb" { "dpkg-deb" } else { "rpmbuild" });
    let (mut script, binary) = (command(repository("scripts/build-packages")), release_binary());
    succeed(script.arg(format).arg("--binary").arg(binary).arg("--into").arg(folder)).trim().into()
}
