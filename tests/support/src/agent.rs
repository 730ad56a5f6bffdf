//! A running agent, seen from outside.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::{Daemon, Metrics, Report, Response, descendants, eventually, eventually_some};
use crate::{get, is_running, maps};

/// `accelwatch run`. Dropping it kills it; a failed test shows its log and its last report.
pub struct Agent {
    /// Where it listens.
    pub address: SocketAddr,
    command: Command,
    process: Daemon,
}

impl Agent {
    pub(crate) fn spawn(command: Command, address: SocketAddr) -> Self {
        let process = Daemon::spawn(copy(&command));
        Self { address, command, process }
    }

    /// The URL of a route.
    pub fn url(&self, route: &str) -> String {
        format!("http://{}{route}", self.address)
    }

    /// Gets a route. The agent must answer.
    #[track_caller]
    pub fn get(&self, route: &str) -> Response {
        get(&self.url(route)).expect("an answer from the agent")
    }

    /// The report at `/health`.
    #[track_caller]
    pub fn health(&self) -> Report {
        Report(self.get("/health").json())
    }

    /// One scrape.
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        let response = self.get("/metrics");
        assert_eq!(response.status, 200, "{}", response.body);
        Metrics::parse(response.body)
    }

    /// The value of the one series with this name and these labels, from a fresh scrape.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.metrics().value(name, labels)
    }

    /// Waits until it answers at all.
    #[track_caller]
    pub fn await_listening(&self) {
        eventually("the agent to listen", || {
            assert!(is_running(self.pid()), "the agent has exited");
            get(&self.url("/livez")).is_ok()
        });
    }

    /// Waits until it has judged the node once.
    #[track_caller]
    pub fn await_first_sample(&self) {
        self.await_listening();
        eventually("the first sample", || {
            let health = self.get("/health");
            health.status == 200 || health.json()["verdict"] == "unhealthy"
        });
    }

    /// Waits for a report that satisfies `holds`.
    #[track_caller]
    pub fn await_report(&self, what: &str, holds: impl Fn(&Report) -> bool) -> Report {
        eventually_some(what, || Some(self.health()).filter(&holds))
    }

    /// Waits for this verdict.
    #[track_caller]
    pub fn await_verdict(&self, verdict: &str) -> Report {
        self.await_report(verdict, |report| report.verdict() == verdict)
    }

    /// Waits for a finding with this code, and returns it.
    #[track_caller]
    pub fn await_finding(&self, code: &str) -> Value {
        let report = self.await_report(code, |report| report.has(code));
        report.finding(code).clone()
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    /// What it has logged since its last start.
    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Its children and theirs, zombies included.
    pub fn children(&self) -> Vec<u32> {
        descendants(self.pid())
    }

    /// Whether it or a child has loaded a library, such as `libnvidia-ml`.
    pub fn holds(&self, library: &str) -> bool {
        maps(self.pid(), library) || self.children().iter().any(|pid| maps(*pid, library))
    }

    /// Whether a child has this file open, such as `/dev/nvidia1`.
    pub fn has_open(&self, file: &str) -> bool {
        let folders =
            self.children().into_iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")));
        let mut open = folders.flatten().flatten().flat_map(|entry| entry.path().read_link());
        open.any(|target| target.as_os_str() == file)
    }

    /// Gives a top-level key of its configuration file this one-line value, and sends SIGHUP.
    pub fn change_setting(&self, key: &str, value: &str) {
        let (old, prefix) = (fs::read_to_string(self.settings_file()).unwrap(), format!("{key}:"));
        let others: Vec<_> = old.lines().filter(|line| !line.starts_with(&prefix)).collect();
        self.reload(&format!("{}\n{prefix} {value}\n", others.join("\n")));
    }

    fn settings_file(&self) -> &Path {
        Path::new(self.command.get_args().last().expect("the configuration file"))
    }

    /// Replaces the file in one step. Written in place, it could stay open in a child that another
    /// test is just starting, and the agent would refuse it as still being written.
    fn reload(&self, settings: &str) {
        let draft = self.settings_file().with_extension("new");
        fs::write(&draft, settings).unwrap();
        fs::rename(draft, self.settings_file()).unwrap();
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), Signal::HUP).unwrap();
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Replaces a part of its configuration file, and sends SIGHUP.
    #[track_caller]
    pub fn reload_with(&self, old: &str, new: &str) {
        let settings = fs::read_to_string(self.settings_file()).unwrap();
        assert!(settings.contains(old), "no {old:?} in {settings}");
        self.reload(&settings.replace(old, new));
    }

    /// Sends SIGTERM, and waits for the exit.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.process.terminate()
    }

    /// `kill -9` if it still runs, then starts it as before and waits for its first sample.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.await_first_sample();
    }

    /// Like [`Agent::restart`], but waits for nothing.
    pub fn respawn(&mut self) {
        self.kill();
        self.process = Daemon::spawn(copy(&self.command));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if thread::panicking()
            && let Ok(health) = get(&self.url("/health"))
            && let Ok(report) = serde_json::from_str(&health.body)
        {
            eprintln!("--- the agent last gave {:?}", Report(report));
        }
    }
}

fn copy(command: &Command) -> Command {
    let mut copy = Command::new(command.get_program());
    copy.args(command.get_args()).stdin(Stdio::null()).env_clear();
    copy.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    copy.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    copy
}
