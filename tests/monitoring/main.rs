//! What operators look at: the status page in Chromium, and dashboards and alerts in Prometheus.

#[macro_use]
extern crate testbed;

mod activity;
mod alertmanager;
mod alerts;
mod browser;
mod compat;
mod counting;
mod dashboards;
mod fleet;
mod kubelet;
mod night;
mod page;
mod pod_resources;
mod prometheus;
mod queries;
mod reference;

use std::fs;

/// A file of the repository.
fn read(path: &str) -> String {
    fs::read_to_string(testbed::repository(path)).unwrap()
}
