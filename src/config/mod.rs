//! The settings, their defaults and their limits.

pub mod checks;
mod environment;
pub mod faults;
mod given;
mod in_force;
mod keys;
pub mod kubernetes;
mod live;
pub mod load;
pub mod log;
pub mod metrics;
mod mistake;
pub mod repair;
mod schema;
pub mod slurm;
pub mod test;
mod values;
mod yaml;

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf, time::Duration};

pub use in_force::Setting;
pub use live::Live;
pub use load::{Flags, load, load_text};
pub use schema::schema;
use serde::Deserialize;
pub use values::*;

use crate::{
    host::Root,
    model::{
        Code, Require, Scheduler, Severity, Vendor, VendorFacts, VendorSetting, codes::Registry,
    },
};

/// Every scalar arrives as text, exactly as written. Each setting also has a line in `keys.rs`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    #[serde(deserialize_with = "values::listen_address")]
    pub listen: SocketAddr,
    pub host_root: PathBuf,
    pub state_dir: PathBuf,
    #[serde(deserialize_with = "positive_duration")]
    pub interval: Duration,
    #[serde(deserialize_with = "positive_duration")]
    pub probe_timeout: Duration,
    #[serde(deserialize_with = "duration")]
    pub recover_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub driver_grace: Duration,
    /// How long an operator's upgrade or MIG change is believed.
    #[serde(deserialize_with = "duration")]
    pub planned_change_limit: Duration,
    pub require: Require,
    /// `None` ignores the code.
    #[serde(deserialize_with = "values::severities")]
    pub severity: BTreeMap<Code, Option<Severity>>,
    #[serde(deserialize_with = "checks::read")]
    pub checks: Vec<checks::Check>,
    pub faults: faults::Settings,
    pub test: test::Settings,
    pub repair: repair::Settings,

    pub kubernetes: kubernetes::Settings,
    pub slurm: slurm::Settings,
    pub metrics: metrics::Settings,
    pub log: log::Settings,
    /// What was set in the sections that are named after a vendor.
    #[serde(skip)]
    pub vendor_settings: BTreeMap<(Vendor, &'static str), usize>,
    #[serde(skip)]
    pub codes: Registry,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([0, 0, 0, 0], 10473).into(),
            host_root: "/".into(),
            state_dir: "/var/lib/accelwatch".into(),
            interval: Duration::from_secs(5),
            probe_timeout: Duration::from_secs(10),
            recover_after: Duration::from_mins(2),
            driver_grace: Duration::from_mins(10),
            planned_change_limit: Duration::from_hours(1),
            require: Require::default(),
            severity: BTreeMap::new(),
            checks: Vec::new(),
            faults: Default::default(),
            test: Default::default(),
            repair: Default::default(),
            vendor_settings: BTreeMap::new(),
            codes: Registry::default(),
            kubernetes: Default::default(),
            slurm: Default::default(),
            metrics: Default::default(),
            log: Default::default(),
        }
    }
}

impl Config {
    /// Checks the names that only the vendors or the registry of codes know, and puts each in its
    /// usual spelling.
    fn resolve_names(&mut self, vendors: &[&VendorFacts]) -> Result<(), String> {
        let under = |key| move |error| format!("{error} for key `{key}`");
        self.codes = checks::codes(&self.checks).map_err(under("checks"))?;
        self.require.check_keys(vendors).map_err(under("require"))?;
        self.faults.resolve_overrides(vendors).map_err(under("faults.overrides"))?;
        self.metrics.resolve_exporters(vendors).map_err(under("metrics.compat"))?;
        self.test.check_commands(vendors).map_err(under("test.commands"))?;
        self.repair.check_commands().map_err(under("repair.commands"))?;
        if self.test.every.is_some() && self.kubernetes.release == kubernetes::Release::Manual {
            return Err(
                "`test.every` would leave every node out, since `kubernetes.release` is manual"
                    .into(),
            );
        }
        for (code, severity) in std::mem::take(&mut self.severity) {
            self.severity.insert(self.codes.find(code).map_err(under("severity"))?, severity);
        }
        for code in &mut self.kubernetes.budget_exempt {
            *code = self.codes.find(code).map_err(under("kubernetes.budget_exempt"))?;
        }
        Ok(())
    }

    /// Fails if `new` differs in a setting that says which node this is, or where its things are.
    pub fn check_replacement(&self, new: &Self) -> anyhow::Result<()> {
        let mut keys = keys::all(self, &[]).into_iter().zip(keys::all(new, &[]));
        match keys.find(|(old, new)| old.needs_restart && old.value != new.value) {
            Some((key, _)) => anyhow::bail!("a change of `{}` needs a restart", key.name),
            None => Ok(()),
        }
    }

    /// What the admin has made of a code whose severity is `usual`. `None` if it is ignored.
    pub fn severity_of(&self, code: &str, usual: Severity) -> Option<Severity> {
        self.severity.get(code).copied().unwrap_or(Some(usual))
    }

    /// Whether `severity` or `kubernetes.budget_exempt` names this code.
    pub fn has_setting_for(&self, code: Code) -> bool {
        self.severity.contains_key(code) || self.kubernetes.budget_exempt.contains(&code)
    }

    /// Whether that scheduler's `action` is `report`, so that we never take the node out of it.
    pub fn only_reports_to(&self, scheduler: Scheduler) -> bool {
        match scheduler {
            Scheduler::Kubernetes => self.kubernetes.action == kubernetes::Action::Report,
            Scheduler::Slurm => self.slurm.action == slurm::Action::Report,
        }
    }

    pub fn vendor_setting(&self, vendor: Vendor, setting: &VendorSetting) -> usize {
        self.vendor_settings.get(&(vendor, setting.key)).copied().unwrap_or(setting.default)
    }

    pub fn root(&self) -> Root {
        Root::new(&self.host_root)
    }

    /// For the commands that look at a node.
    pub fn check_host_root(&self) -> anyhow::Result<()> {
        let shown = self.host_root.display();
        let folder = self
            .host_root
            .metadata()
            .map_err(|error| anyhow::anyhow!("host_root {shown}: {error}"))?;
        anyhow::ensure!(folder.is_dir(), "host_root {shown}: not a directory");
        Ok(())
    }
}
