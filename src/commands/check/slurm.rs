//! Slurm's hooks. A prolog or epilog that fails drains the node for good, with a reason that is
//! not ours, so we drain first and fail only where that is harmless or the last resort.

use std::{env, fs, path::Path, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::Health;
use crate::{
    act::slurm::{Cause, Outcome, Reason, Slurm},
    agent::{look_once, request_fresh_look},
    config::{
        Config,
        checks::Kind,
        slurm::{Action, single_node},
    },
    model::{Verdict, control::HELD},
    store,
};

const FIT_SINCE_FILE: &str = "slurm-fit-since.json";
const FIT_SINCE_FORMAT: store::Format = store::Format::with_steps(&[]);

/// slurmd kills a health check after a minute.
const CONFIRM_WITHIN: Duration = Duration::from_secs(30);
const LONGEST_CHECK: Duration = Duration::from_secs(45);

#[derive(Serialize, Deserialize)]
struct FitSince {
    time: jiff::Timestamp,
}

/// The agent's last check of the compute runtime may be an hour old, and a job may have broken that
/// since. So before a health check or an epilog calls the node fit, it looks for itself. A prolog
/// does not, since a job is waiting for it.
pub async fn confirm(of_agent: Health, config: &Arc<Config>) -> Health {
    if !of_agent.verdict.is_fit() || runs_as("prolog") {
        return of_agent;
    }
    // The agent runs the site's commands. One that hangs must not keep us from seeing a fault.
    let mut config = Config::clone(config);
    config.checks.retain(|check| check.command().is_none());
    let config = &Arc::new(config);
    let look = async { Health::of(&look_once(config).await?, config) };
    let answer = match tokio::time::timeout(CONFIRM_WITHIN, look).await {
        Ok(Ok(own)) if own.verdict == Verdict::Unhealthy => own,
        Ok(_) => return of_agent,
        // The driver may be hanging, which the agent has the time to find out.
        Err(_) => of_agent,
    };
    tell_agent(config);
    answer
}

/// Makes the agent look again. If it went on calling the node fit, it would lift our drain.
pub fn tell_agent(config: &Config) {
    if let Err(error) = request_fresh_look(config) {
        tracing::warn!(%error, "cannot ask the agent to look at the node again");
    }
}

/// For a hook that no agent has answered. If slurmd killed it over a site's command that hangs, no
/// fault would ever drain the node.
pub fn with_time_to_drain(config: &Config) -> Arc<Config> {
    let mut config = config.clone();
    for check in &mut config.checks {
        if let Kind::Command(command) = &mut check.kind {
            command.timeout = command.timeout.min(LONGEST_CHECK);
        }
    }
    Arc::new(config)
}

fn runs_as(hook: &str) -> bool {
    env::var("SLURM_SCRIPT_CONTEXT").is_ok_and(|context| context.contains(hook))
}

/// The exit code, and a line for slurmd's log.
pub async fn hook(health: &Health, config: &Config) -> (u8, String) {
    let from_slurmd = || single_node(&env::var("SLURMD_NODENAME").ok()?).ok();
    let name = config.slurm.node_name.clone().or_else(from_slurmd);
    let slurm = name.map(|name| Slurm::new(&name, &config.slurm));
    let is_job_hook = runs_as("prolog") || runs_as("epilog");
    let agent_reconciles = health.has_agent && config.slurm.node_name.is_some();
    let cause = health.reason_to_be_out();
    let is_fit = health.verdict.is_fit() && !health.is_paused() && cause.is_none();

    let stamp = config.state_dir.join(FIT_SINCE_FILE);
    let outcome = match (slurm, cause) {
        (Some(mut slurm), Some(worst)) => {
            slurm.is_held = health.has(HELD);
            let (code, message, fault) = (&worst.code, &worst.message, worst.fault.as_deref());
            let cause = Cause { fault, code, message, device: worst.device, remedy: worst.remedy };
            Some(slurm.take_out(&Reason::new(&cause)).await)
        }
        // A job's hook runs too often to ask the controller without cause.
        (Some(mut slurm), _) if is_fit && !is_job_hook && !agent_reconciles => {
            Some(slurm.put_back(|| has_recovered(&stamp, config)).await)
        }
        _ => None,
    };
    if !is_fit || matches!(outcome, Some(Ok(Outcome::Undrained { .. } | Outcome::NotOurs))) {
        let _ = fs::remove_file(&stamp);
    }

    let stays_in = config.slurm.action == Action::Report
        || matches!(outcome, Some(Ok(Outcome::OverCap { .. })));
    let done = match outcome {
        None | Some(Ok(Outcome::NotOurs)) => String::new(),
        Some(Ok(Outcome::Drained(_))) => "; the node is drained".into(),
        Some(Ok(outcome)) => format!("; {outcome}"),
        Some(Err(error)) => format!("; {error:#}"),
    };
    (
        (cause.is_some() && !stays_in).into(),
        format!("{}: {}{done}", health.verdict, health.summary()),
    )
}

/// `recover_after` without an agent: counted from the first health check that found the node fit.
fn has_recovered(stamp: &Path, config: &Config) -> bool {
    let now = jiff::Timestamp::now();
    let since = store::read::<FitSince>(stamp, FIT_SINCE_FORMAT).ok().flatten();
    if let Some(since) = since.filter(|since| since.time <= now) {
        return now.duration_since(since.time).unsigned_abs() >= config.recover_after;
    }
    if let Err(error) = store::write(stamp, FIT_SINCE_FORMAT, &FitSince { time: now }) {
        tracing::warn!(%error, "cannot count `recover_after`, so the node stays drained");
    }
    config.recover_after.is_zero()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_command_outlasts_the_minute_that_slurmd_gives_a_hook() {
        let check =
            |timeout| serde_json::json!({"name": "A", "command": ["/a"], "timeout": timeout});
        let checks = ["5m", "40s"].map(|it| serde_json::from_value(check(it)).unwrap()).into();
        let config = with_time_to_drain(&Config { checks, ..Config::default() });
        let timeouts = config.checks.iter().map(|it| it.command().unwrap().timeout.as_secs());
        assert_eq!(Vec::from_iter(timeouts), [45, 40]);
    }
}
