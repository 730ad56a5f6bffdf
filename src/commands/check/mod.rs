//! `check`: the verdict in another tool's exit codes and output.

pub mod agent;
mod slurm;

use std::{io::Write, process::ExitCode, sync::Arc};

use serde::Deserialize;

use crate::{
    config::Config,
    judge,
    model::{Report, Severity, Snapshot, Verdict, control::HELD, printable},
};

/// node-problem-detector cuts a message here by default.
const NPD_MESSAGE_BYTES: usize = 80;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The program that reads the result
    #[arg(long = "for", value_name = "CONSUMER", ignore_case = true)]
    consumer: Consumer,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Consumer {
    /// Nagios, Icinga and Naemon
    Nagios,
    /// A custom plugin of node-problem-detector
    Npd,
    /// Slurm's HealthCheckProgram, Prolog or Epilog
    Slurm,
}

/// The part of the public report that a check needs.
#[derive(Deserialize)]
struct Health {
    verdict: Verdict,
    devices: Vec<serde::de::IgnoredAny>,
    findings: Vec<Found>,
    /// An agent runs on this node, even if it was too slow to answer.
    #[serde(skip)]
    has_agent: bool,
}

#[derive(Deserialize)]
struct Found {
    code: String,
    severity: Severity,
    message: String,
    fix: String,
    fault: Option<String>,
    device: Option<crate::model::PciAddress>,
    remedy: Option<crate::model::Remedy>,
}

/// Gets the configuration's error too, since each consumer has an exit code of its own for it.
pub async fn run(args: Args, config: anyhow::Result<Arc<Config>>) -> ExitCode {
    let look = async {
        let config = config?;
        anyhow::Ok((health(&config, args.consumer).await?, config))
    };
    let (code, text) = match (look.await, args.consumer) {
        (Ok((health, _)), Consumer::Nagios) => nagios(&health),
        (Ok((health, _)), Consumer::Npd) => npd(&health),
        (Ok((health, config)), Consumer::Slurm) => slurm::hook(&health, &config).await,
        (Err(error), consumer) => {
            tracing::error!(error = format!("{error:#}"), "cannot check the node");
            let error = one_line(&format!("{error:#}"));
            match consumer {
                Consumer::Nagios => (3, format!("ACCELWATCH UNKNOWN - {error}")),
                Consumer::Npd => (2, cut_for_npd(&error)),
                Consumer::Slurm => (0, format!("unknown: {error}")),
            }
        }
    };
    // The exit code is the answer, whether or not anyone reads the text.
    let _ = writeln!(std::io::stdout(), "{text}");
    code.into()
}

async fn health(config: &Arc<Config>, consumer: Consumer) -> anyhow::Result<Health> {
    let is_for_slurm = consumer == Consumer::Slurm;
    let error = match agent::ask(config, is_for_slurm).await {
        Ok(of_agent) => {
            let health =
                if is_for_slurm { slurm::confirm(of_agent, config).await } else { of_agent };
            return Ok(Health { has_agent: true, ..health });
        }
        Err(error) => error,
    };
    tracing::debug!(
        error = format!("{error:#}"),
        "no agent answers, so the check looks at the node itself"
    );
    let config = &if is_for_slurm { slurm::with_time_to_drain(config) } else { config.clone() };
    // The stored state belongs to an agent that is merely slow to answer.
    let may_have_agent = is_for_slurm && agent::is_served_by_agents_user(config);
    let snapshot = match is_for_slurm && !may_have_agent {
        true => crate::agent::look_and_remember(config).await?,
        false => crate::agent::look_once(config).await?,
    };
    let health = Health::of(&snapshot, config)?;
    // A demo, or another program that has answered on the port, would never lift our drain.
    let has_agent = may_have_agent && error.is::<tokio::time::error::Elapsed>();
    if has_agent && health.verdict == Verdict::Unhealthy {
        slurm::tell_agent(config);
    }
    Ok(Health { has_agent, ..health })
}

impl Health {
    fn of(snapshot: &Snapshot, config: &Config) -> anyhow::Result<Self> {
        let report = Report { snapshot, assessment: &judge::assess(snapshot, config) };
        Ok(serde_json::from_value(serde_json::to_value(report)?)?)
    }

    fn has(&self, code: &str) -> bool {
        self.findings.iter().any(|found| found.code == code)
    }

    fn is_paused(&self) -> bool {
        self.has("Paused")
    }

    /// A fault, or else a hold. Other controllers drain a node for either, which a pause must prevent.
    fn reason_to_be_out(&self) -> Option<&Found> {
        let fault = self.findings.first().filter(|_| self.verdict == Verdict::Unhealthy);
        let hold = self.findings.iter().find(|found| found.code == HELD);
        fault.or(hold).filter(|_| !self.is_paused())
    }

    fn summary(&self) -> String {
        if let Some(cause) = self.reason_to_be_out() {
            return one_line(&format!("{}: {}", cause.code, cause.message));
        }
        match (self.verdict, self.findings.first(), self.devices.len()) {
            (Verdict::Healthy, _, 0) => "no accelerator".into(),
            (Verdict::Healthy, _, 1) => "1 accelerator is healthy".into(),
            (Verdict::Healthy, _, count) => format!("{count} accelerators are healthy"),
            (_, Some(worst), _) => one_line(&format!("{}: {}", worst.code, worst.message)),
            (_, None, _) => "the agent has no verdict yet".into(),
        }
    }
}

fn nagios(health: &Health) -> (u8, String) {
    let code = health.verdict.exit_code();
    let state = ["OK", "WARNING", "CRITICAL", "UNKNOWN"][usize::from(code)];
    let count = |level| health.findings.iter().filter(|found| found.severity == level).count();
    let mut text = format!(
        "ACCELWATCH {state} - {} | devices={};;;0 critical={};;;0 warning={};;;0",
        health.summary(),
        health.devices.len(),
        count(Severity::Critical),
        count(Severity::Warning),
    );
    for found in health.findings.iter().filter(|found| found.severity > Severity::Info) {
        let Found { severity, code, message, fix, .. } = found;
        text += "\n";
        text += &one_line(&format!("{severity} {code}: {message} Fix: {fix}"));
    }
    (code, text)
}

fn npd(health: &Health) -> (u8, String) {
    let code = match health.verdict {
        _ if health.reason_to_be_out().is_some() => 1,
        Verdict::Healthy | Verdict::Degraded => 0,
        Verdict::Unhealthy | Verdict::Unknown => 2,
    };
    (code, cut_for_npd(&health.summary()))
}

fn cut_for_npd(text: &str) -> String {
    text[..text.floor_char_boundary(NPD_MESSAGE_BYTES - "\n".len())].into()
}

/// To Nagios, a bar starts the performance data.
fn one_line(text: &str) -> String {
    printable(&text.replace('\n', " ").replace('|', "/"))
}
