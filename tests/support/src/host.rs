//! A node's files in a temporary folder. Paths are the node's own, with or without the first `/`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use tempfile::TempDir;

use crate::boot::Boot;
use crate::scratch;
use crate::sim::Control;

/// A simulated node: a host root, and a state folder that its agents and commands share.
pub struct Host {
    dir: TempDir,
    pub(crate) boot: Mutex<Boot>,
    pub(crate) control: Mutex<Control>,
    pub(crate) nvidia: Mutex<crate::nvidia::Installed>,
}

impl Host {
    /// The running kernel's release.
    pub const KERNEL: &str = "6.8.0-45-generic";

    /// A node with no accelerator, up for a day.
    pub fn empty() -> Self {
        let host = Self {
            dir: scratch(),
            boot: Mutex::new(Boot::new()),
            control: Mutex::default(),
            nvidia: Mutex::default(),
        };
        create_folders(&host.root());
        create_folders(&host.state_dir());
        for folder in ["run", "sys/module", "usr/lib"] {
            host.mkdir(folder);
        }
        host.symlink("lib", "usr/lib");
        host.write(".sim/control", "").write(".sim/calls", "");
        host.chmod(".sim/calls", 0o666);
        host.write("etc/os-release", "ID=ubuntu\nVERSION_ID=\"24.04\"\n");
        host.write("proc/sys/kernel/osrelease", format!("{}\n", Self::KERNEL));
        host.add_pci_device("0000:00:00.0", 0x8086, 0x09a2, 0x06_00_00);
        host.new_boot().set_uptime(Duration::from_secs(86_400));
        host
    }

    /// The folder to give as `host_root`.
    pub fn root(&self) -> PathBuf {
        self.beside("host")
    }

    /// The folder to give as `state_dir`.
    pub fn state_dir(&self) -> PathBuf {
        self.beside("state")
    }

    /// A path outside the root, for a test's own files, that goes away with the host.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Where one of the node's files really is.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root().join(path.trim_start_matches('/'))
    }

    /// Reads a file.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Creates or replaces a file in one step, as a package manager does, with its folders.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        self.replace(path, |new| {
            fs::write(new, content).unwrap();
            fs::set_permissions(new, Permissions::from_mode(0o644)).unwrap();
        })
    }

    /// Creates or replaces a symbolic link in one step.
    pub fn symlink(&self, link: &str, target: &str) -> &Self {
        self.replace(link, |new| symlink(target, new).unwrap())
    }

    /// Creates a folder and its parents.
    pub fn mkdir(&self, path: &str) -> &Self {
        create_folders(&self.confined(path));
        self
    }

    /// Sets a file's or folder's permissions.
    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.confined(path), Permissions::from_mode(mode)).unwrap();
        self
    }

    /// Removes a file, link or whole folder in one step, if it is there.
    pub fn remove(&self, path: &str) -> &Self {
        let bin = TempDir::new_in(self.dir.path()).unwrap();
        let path = self.confined(path);
        if path.symlink_metadata().is_ok() {
            // It keeps its name, by which a process that has it mapped is still seen to hold it.
            fs::rename(&path, bin.path().join(path.file_name().unwrap_or("removed".as_ref())))
                .unwrap();
        }
        self
    }

    fn replace(&self, path: &str, create: impl FnOnce(&Path)) -> &Self {
        let new = self.beside(&format!("new-{:x}", fastrand::u64(..)));
        create(&new);
        let path = self.confined(path);
        create_folders(path.parent().unwrap());
        fs::rename(new, &path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        self
    }

    /// Refuses a path that an absolute link would lead onto the real machine.
    fn confined(&self, path: &str) -> PathBuf {
        let full = self.path(path);
        let folder = full.ancestors().skip(1).find_map(|f| f.canonicalize().ok());
        let inside = folder.unwrap().starts_with(self.dir.path().canonicalize().unwrap());
        assert!(inside, "{path} leads out of the host root");
        full
    }
}

pub(crate) fn uuid(bits: u128) -> String {
    let mut text = format!("{bits:032x}");
    for dash in [8, 13, 18, 23] {
        text.insert(dash, '-');
    }
    text
}

/// Never writable by others, whatever the umask, because the agent loads no library from there.
fn create_folders(path: &Path) {
    let created = fs::DirBuilder::new().recursive(true).mode(0o755).create(path);
    created.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
}
