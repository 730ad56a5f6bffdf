//! Runs the real binary on a [`Host`].

use std::ffi::{OsStr, OsString};
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::Command;

use crate::machine::is_root;
use crate::{Agent, Host, Node, Report, binary, command, free_address};

const NOBODY: u32 = 65534;

/// How to run the binary: start it as an agent, or run one command.
#[derive(Clone)]
pub struct Launch<'a> {
    host: &'a Host,
    yaml: String,
    env: Vec<(OsString, OsString)>,
    unprivileged: bool,
    output: Option<PathBuf>,
}

/// What a finished command gave.
#[derive(Debug)]
pub struct Output {
    /// Its exit code.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Host {
    /// Prepares to run the binary on this host.
    pub fn accelwatch(&self) -> Launch<'_> {
        Launch {
            host: self,
            yaml: String::new(),
            env: Vec::new(),
            unprivileged: false,
            output: None,
        }
    }

    /// Starts an agent with this configuration, and waits for its first sample.
    #[track_caller]
    pub fn agent(&self, yaml: &str) -> Agent {
        self.accelwatch().config(yaml).start()
    }

    /// The report of `doctor --json`.
    #[track_caller]
    pub fn doctor(&self) -> Report {
        self.accelwatch().doctor()
    }

    /// Runs one command, such as `["pause", "--for", "1h"]`.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        self.accelwatch().run(args)
    }
}

impl Launch<'_> {
    /// Adds lines to the configuration file. Unless they say otherwise, it names this host's root
    /// and state folder, a free loopback address, `interval: 250ms` and `recover_after: 1s`.
    pub fn config(mut self, yaml: &str) -> Self {
        self.yaml += &format!("{yaml}\n");
        self
    }

    /// Sets a variable. The environment is otherwise empty, but for `PATH`.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Compiles this C file, and has it replace the system's functions of the same names.
    pub fn preload(self, source: &str, flags: &[&str]) -> Self {
        let host = self.host;
        host.write("preload.so", crate::compile(source, "preload.so", flags));
        self.env("LD_PRELOAD", host.path("preload.so"))
    }

    /// Gives it this Node's name and credentials, through the environment.
    pub fn on(self, node: &Node) -> Self {
        self.env("KUBECONFIG", node.kubeconfig())
            .env("ACCELWATCH_KUBERNETES__NODE_NAME", &node.name)
    }

    /// Sends both its output streams to this file, such as a FIFO.
    pub fn output_to(mut self, file: PathBuf) -> Self {
        self.output = Some(file);
        self
    }

    /// Runs it as `nobody` if the test is root.
    pub fn unprivileged(mut self) -> Self {
        self.unprivileged = is_root();
        self
    }

    /// Starts `accelwatch run`, and waits for its first sample.
    #[track_caller]
    pub fn start(&self) -> Agent {
        let agent = self.spawn();
        agent.await_first_sample();
        agent
    }

    /// Starts `accelwatch run`, and waits for nothing.
    pub fn spawn(&self) -> Agent {
        self.spawn_as("run")
    }

    /// Starts a command that serves HTTP, such as `demo`, and waits for nothing.
    pub fn spawn_as(&self, subcommand: &str) -> Agent {
        let address = free_address();
        Agent::spawn(self.command_at(address, &[subcommand]), address)
    }

    /// The report of `doctor --json`.
    #[track_caller]
    pub fn doctor(&self) -> Report {
        self.run(&["doctor", "--json"]).report()
    }

    /// Runs one command to its end.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Output {
        Output::of(&mut self.command(args))
    }

    /// The command line, with `--config` added, for a test to run in its own way.
    pub fn command(&self, args: &[&str]) -> Command {
        self.command_at(free_address(), args)
    }

    fn command_at(&self, address: SocketAddr, args: &[&str]) -> Command {
        let mut command = match &self.output {
            Some(file) => {
                let mut shell = command("sh");
                shell.args(["-c", r#"exec "$@" >"$0" 2>&1"#]).arg(file).arg(binary());
                shell
            }
            None if self.unprivileged => self.as_nobody(),
            None => command(binary()),
        };
        command.args(args).arg("--config").arg(self.write_config(address));
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        if self.host.sysfs_shim().exists() {
            command.env("LD_PRELOAD", self.host.sysfs_shim());
        }
        command.envs(self.env.iter().cloned());
        command
    }

    fn as_nobody(&self) -> Command {
        // The build folder may be closed to other users. Another process makes the copy, because a
        // file that one of our threads holds open for writing cannot be run.
        let copy = self.host.beside("accelwatch");
        if !copy.exists() {
            crate::succeed(Command::new("cp").arg(binary()).arg(&copy));
        }
        chown(self.host.state_dir(), Some(NOBODY), Some(NOBODY)).unwrap();
        let mut command = command(format!("--reuid={NOBODY}"));
        command.arg(format!("--regid={NOBODY}")).arg("--clear-groups");
        command.arg(copy).current_dir(self.host.state_dir());
        command
    }

    fn write_config(&self, address: SocketAddr) -> PathBuf {
        let mut yaml = self.yaml.clone();
        for (key, value) in [
            ("listen:", address.to_string()),
            ("host_root:", self.host.root().display().to_string()),
            ("state_dir:", self.host.state_dir().display().to_string()),
            ("interval:", "250ms".to_owned()),
            ("recover_after:", "1s".to_owned()),
        ] {
            if !self.yaml.lines().any(|line| line.starts_with(key)) {
                yaml += &format!("{key} {value}\n");
            }
        }
        let file = self.host.beside(&format!("config-{}.yaml", address.port()));
        fs::write(&file, yaml).unwrap();
        file
    }
}

impl Output {
    /// Runs any command to its end. It must not die of a signal.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let Some(code) = output.status.code() else {
            panic!("{command:?}: {}\n{stdout}{stderr}", output.status);
        };
        Self { code, stdout, stderr }
    }

    /// Standard output as a report. Checks that the exit code is that of the verdict.
    #[track_caller]
    pub fn report(&self) -> Report {
        let Ok(report) = serde_json::from_str(&self.stdout).map(Report) else {
            panic!("no report in {self:?}");
        };
        let verdicts = ["healthy", "degraded", "unhealthy", "unknown"];
        let code = verdicts.iter().position(|v| *v == report.verdict());
        assert_eq!(code, usize::try_from(self.code).ok(), "the exit code for {report:?}");
        report
    }
}
