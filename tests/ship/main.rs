//! What we ship: the release binary, the crate, the image, the chart and the systemd unit.

#[macro_use]
extern crate testbed;

mod chart;
mod completions;
mod crate_install;
mod helm;
mod kubelet;
mod packages;
mod policy;
mod reference;
mod release;
mod schema;
mod systemd;
mod token;
