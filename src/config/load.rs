//! Layering: flags beat the environment, which beats the file.

use std::{
    collections::BTreeMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use config::{ConfigError, Map, Value};

use super::{
    Config, environment,
    given::{Content, Given, Source},
    mistake, yaml,
};
use crate::{
    host::{decode, read_at_most},
    model::{TestReason, VendorFacts},
};

const MAX_FILE_BYTES: u64 = 256 << 10;
const USUAL_FILE: &str = "/etc/accelwatch/config.yaml";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    /// YAML file of settings [default: /etc/accelwatch/config.yaml, if it exists]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Where the node's file system is mounted [default: /]
    #[arg(long, global = true, value_name = "DIR")]
    pub host_root: Option<String>,
    /// Where the agent stores faults and pauses [default: /var/lib/accelwatch]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<String>,
    /// The agent's address for HTTP [default: 0.0.0.0:10473]
    #[arg(long, global = true, value_name = "ADDRESS")]
    pub listen: Option<String>,
}

impl Flags {
    /// The file of settings. The usual one need not exist.
    pub fn file(&self) -> &Path {
        self.config.as_deref().unwrap_or(USUAL_FILE.as_ref())
    }

    /// The file's text, which is empty where the usual file does not exist.
    pub fn read_file(&self) -> Result<String> {
        if self.config.is_none() && !self.file().exists() {
            return Ok(String::new());
        }
        let bytes = File::open(self.file()).and_then(|file| read_at_most(file, MAX_FILE_BYTES));
        Ok(decode(&bytes.with_context(|| self.about_file())?).into())
    }

    fn about_file(&self) -> String {
        format!("config file {}", self.file().display())
    }
}

/// The settings, with what they were made from.
pub struct Loaded {
    pub config: Config,
    pub(super) given: Given,
    /// False for a file of only comments, or of keys without values. True for `{}`.
    pub has_file_content: bool,
}

pub fn load(flags: &Flags, vendors: &[&VendorFacts]) -> Result<Config> {
    Ok(load_text(&flags.read_file()?, flags, vendors)?.config)
}

/// `text` is what [`Flags::read_file`] gave.
pub fn load_text(text: &str, flags: &Flags, vendors: &[&VendorFacts]) -> Result<Loaded> {
    load_layers(text, environment::of_this_process(), flags, vendors)
}

pub fn load_layers(
    text: &str,
    variables: Vec<(String, String)>,
    flags: &Flags,
    vendors: &[&VendorFacts],
) -> Result<Loaded> {
    let file = flags.file().display().to_string();
    let mut given = yaml::parse(text, &file).with_context(|| flags.about_file())?;
    let has_file_content = given.content != Content::Nothing;
    environment::add_to(&mut given, variables, vendors);
    for (key, text) in [
        ("host_root", &flags.host_root),
        ("state_dir", &flags.state_dir),
        ("listen", &flags.listen),
    ] {
        if let Some(text) = text {
            let source = Source::Flag { flag: format!("--{}", key.replace('_', "-")) };
            given.set(&[key], Given::new(source, Content::Text(text.clone())));
        }
    }
    let sections = given.to_value().into_table().unwrap_or_default();
    let config = read_sections(sections, vendors).map_err(|error| {
        anyhow!("invalid configuration: {}", mistake::locate(&error.to_string(), &given))
    })?;
    Ok(Loaded { config, given, has_file_content })
}

/// Takes out the sections that are named after a vendor, and reads the rest as a `Config`.
fn read_sections(mut sections: Map<String, Value>, vendors: &[&VendorFacts]) -> Result<Config> {
    let mut vendor_settings = BTreeMap::new();
    let with_settings = || vendors.iter().filter(|facts| !facts.settings.is_empty());
    for VendorFacts { vendor, settings, .. } in with_settings() {
        let Some(section) = sections.remove(vendor.name()) else { continue };
        let known = || quoted(settings.iter().map(|setting| setting.key));
        for (key, value) in
            section.into_table().map_err(|error| anyhow!("{error} for key `{vendor}`"))?
        {
            let setting =
                settings.iter().find(|setting| setting.key == key).with_context(|| {
                    format!("unknown field `{key}`, expected one of {} for key `{vendor}`", known())
                })?;
            let number =
                super::count(value).map_err(|error| anyhow!("{error} for key `{vendor}.{key}`"))?;
            anyhow::ensure!(
                number >= setting.least,
                "must be at least {} for key `{vendor}.{key}`",
                setting.least
            );
            vendor_settings.insert((*vendor, setting.key), number);
        }
    }
    let test = sections.get("test").and_then(|section| section.clone().into_table().ok());
    let is_test_time_given = test.is_some_and(|test| test.contains_key("when"));
    let read = Value::from(sections).try_deserialize().map_err(|error| match error {
        // The only error under no key is an unknown section. Its list of sections lacks the vendors'.
        ConfigError::Message(text) => {
            anyhow!("{text}, {}", quoted(with_settings().map(|facts| facts.vendor.name())))
        }
        error => error.into(),
    });
    let mut config = Config { vendor_settings, ..read? };
    // A node can look well when idle after a repair, and fail under load.
    if !is_test_time_given && !config.repair.allow.is_empty() {
        config.test.when = vec![TestReason::Release];
    }
    config.resolve_names(vendors).map_err(anyhow::Error::msg)?;
    Ok(config)
}

/// A list of keys, in the form that serde's errors have.
fn quoted<'a>(keys: impl Iterator<Item = &'a str>) -> String {
    keys.map(|key| format!("`{key}`")).collect::<Vec<_>>().join(", ")
}
