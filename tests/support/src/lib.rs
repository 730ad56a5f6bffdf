//! Simulated nodes and real servers for accelwatch's tests.
//!
//! ```no_run
//! use testbed::{Cluster, Host, NEW_DRIVER, eventually};
//!
//! let host = Host::h100(8);
//! let node = Cluster::shared().node();
//! let agent = host.accelwatch().on(&node).config("interval: 1h").start();
//!
//! host.install_libraries(NEW_DRIVER);
//! agent.await_finding("DriverLibraryMismatch");
//! eventually("the cordon", || node.is_cordoned());
//! ```
//!
//! Every helper panics when it fails, and all that it starts ends with the test process.
//!
//! A helper that lacks a tool, a server or root ends its test as left out. For that, each binary of
//! scenarios starts with `#[macro_use] extern crate testbed;`, which makes `#[test]` mean
//! [ours](macro@test).

mod agent;
mod amd;
mod boot;
mod cluster;
mod compile;
mod dead_mount;
mod fleet;
mod gaudi;
mod generated;
mod guest;
mod host;
mod http;
mod launch;
mod machine;
mod metrics;
mod modules;
mod needs;
mod node;
mod nvidia;
mod packages;
mod pci;
mod pcie;
mod ports;
mod process;
mod processes;
mod proxy;
mod recipe;
mod release;
mod repair_tools;
mod report;
mod scenario;
mod sim;
mod wait;

pub use agent::Agent;
pub use amd::{AMDGPU, AmdCard, AmdModel, MI300X, RADEON};
pub use cluster::{Cluster, Request};
pub use compile::{Library, compile};
pub use dead_mount::DeadMount;
pub use fleet::reported_node;
pub use gaudi::HLML;
pub use generated::assert_page_is;
pub use guest::{Guest, in_guest};
pub use host::Host;
pub use http::{Response, free_address, get, request};
pub use launch::{Launch, Output};
pub use machine::{binary, inside, inside_with, is_root, repository, scratch, tool_cache};
pub use metrics::{Metrics, Series};
pub use needs::{as_root, fetched, tool, unless_left_out};
pub use node::{Node, Pod};
pub use nvidia::{DRIVER, GEFORCE, H100, LIBRARY_DIR, Model, NEW_DRIVER};
pub use packages::DPKG_STATUS;
pub use pcie::Switch;
pub use ports::RdmaPort;
pub use process::{Daemon, command, descendants, is_running, maps, succeed};
pub use proxy::{Proxy, Trouble};
pub use recipe::{furnish, recipe};
pub use release::{build_package, build_release, builder, release_binary, target_dir};
pub use report::{Report, assert_mentions};
pub use scenario::Scenario;
pub use serde_json::{Value, json};
pub use sim::{Call, Fault, Sim};
pub use testbed_attribute::test;
pub use wait::{PATIENCE, eventually, eventually_some, stays, within};
