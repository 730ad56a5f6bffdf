//! Settings from `ACCELWATCH_*` variables.

use std::collections::BTreeMap;

use super::{
    Config,
    given::{Content, Given, Source},
    keys,
};
use crate::model::{VendorFacts, printable};

const PREFIX: &str = "ACCELWATCH_";
const MAX_DEPTH: usize = 8;
/// How alike two names must be, from 0 to 1, for one to count as a misspelling of the other.
const ALIKE: f64 = 0.85;

/// The variables of this process, without those that are no text.
pub fn of_this_process() -> Vec<(String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub fn add_to(settings: &mut Given, variables: Vec<(String, String)>, vendors: &[&VendorFacts]) {
    for (variable, text) in only_ours(variables) {
        let name = variable[PREFIX.len()..].to_lowercase();
        if !is_meant_as_a_setting(&name, vendors) {
            let variable = printable(&variable);
            tracing::warn!("the environment variable {variable} is no setting, and is ignored");
            continue;
        }
        let keys: Vec<_> = name.splitn(MAX_DEPTH, "__").collect();
        settings.set(&keys, Given::new(Source::Variable { variable }, Content::Text(text)));
    }
}

/// Without those that Kubernetes sets in every pod when a Service is named `accelwatch` or
/// `accelwatch-…`.
fn only_ours(variables: Vec<(String, String)>) -> BTreeMap<String, String> {
    let is_service_link =
        |name: &str| name.split('_').any(|word| word == "PORT" || word == "SERVICE");
    variables
        .into_iter()
        .filter(|(name, text)| {
            name.starts_with(PREFIX) && !is_service_link(name) && !text.is_empty()
        })
        .collect()
}

/// A misspelt setting must be refused. A script's own `ACCELWATCH_VERSION` must stop no command.
fn is_meant_as_a_setting(name: &str, vendors: &[&VendorFacts]) -> bool {
    let keys = keys::all(&Config::default(), vendors);
    // `--config` has no variable, and the wrong file must not be used in silence.
    let mut known = keys.iter().flat_map(|key| key.name.split('.')).chain(["config"]);
    name.contains("__")
        || known.any(|word| name.starts_with(word) || strsim::jaro_winkler(name, word) >= ALIKE)
}
