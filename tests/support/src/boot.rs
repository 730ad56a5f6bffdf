//! A node's present boot: its id, its uptime and its kernel log.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use crate::Host;
use crate::host::uuid;

pub(crate) struct Boot {
    uptime: Duration,
    uptime_set: Instant,
    next_record: u64,
}

impl Boot {
    pub fn new() -> Self {
        Self { uptime: Duration::ZERO, uptime_set: Instant::now(), next_record: 0 }
    }
}

impl Host {
    /// Sets the time since boot. `/proc/uptime` then moves on only with each kernel record.
    pub fn set_uptime(&self, uptime: Duration) -> &Self {
        let mut boot = self.boot.lock().unwrap();
        (boot.uptime, boot.uptime_set) = (uptime, Instant::now());
        self.write_uptime(uptime)
    }

    fn write_uptime(&self, uptime: Duration) -> &Self {
        self.write("proc/uptime", format!("{:.2} 0.00\n", uptime.as_secs_f64()))
    }

    /// Logs an error as the kernel does.
    pub fn kernel_log(&self, text: &str) -> &Self {
        self.kernel_records(3, [text])
    }

    /// Appends records to `/dev/kmsg`. The prefix is facility × 8 + level: from 8 up, user space.
    pub fn kernel_records<T: AsRef<str>>(
        &self,
        prefix: u32,
        texts: impl IntoIterator<Item = T>,
    ) -> &Self {
        let mut boot = self.boot.lock().unwrap();
        let now = boot.uptime + boot.uptime_set.elapsed();
        let mut records = String::new();
        for text in texts {
            let text = text.as_ref().replace('\\', "\\x5c").replace('\n', "\\x0a");
            records += &format!("{prefix},{},{},-;{text}\n", boot.next_record, now.as_micros());
            boot.next_record += 1;
        }
        self.write_uptime(now);
        let log = File::options().append(true).open(self.path("dev/kmsg"));
        log.unwrap().write_all(records.as_bytes()).unwrap();
        self
    }

    /// Drops every kernel record so far, as a full ring buffer does. Numbering goes on.
    pub fn wrap_kernel_log(&self) -> &Self {
        File::create(self.path("dev/kmsg")).unwrap();
        self
    }

    /// A new boot id, an empty kernel log and a minute of uptime. If NVIDIA's libraries are
    /// installed, the module of their version is loaded. Stop the agent first.
    pub fn reboot(&self) -> &Self {
        self.new_boot().set_uptime(Duration::from_secs(60));
        let libraries = self.nvidia.lock().unwrap().libraries.clone();
        libraries.map_or(self, |version| self.load_module(&version))
    }

    pub(crate) fn new_boot(&self) -> &Self {
        self.boot.lock().unwrap().next_record = 0;
        let id = uuid(fastrand::u128(..));
        self.write("proc/sys/kernel/random/boot_id", format!("{id}\n"));
        self.write("dev/kmsg", "")
    }
}
