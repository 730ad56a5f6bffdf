//! The fuzz targets. Each gives one kind of input to every parser of that kind, and the result to
//! the rules. `docs/contributing/fuzzing.md` says how to run them and how to add one.

#[cfg_attr(test, allow(dead_code, reason = "only libFuzzer calls it"))]
pub mod campaign;
mod containers;
mod files;
mod judging;
mod kernel_log;
mod mutation;
mod node_files;
mod own_formats;
mod programs;

use self::files::{File, Tree};
pub(crate) use self::judging::{NODE, assert_is_text, now, show_fleet};
#[cfg(fuzzing)]
pub use self::mutation::mutate;
use crate::act::kubernetes;

struct Target {
    /// Its seeds are in `tests/fuzz/NAME.txt`.
    name: &'static str,
    run: Run,
    /// Where in `src` its parsers are. The strings in those files make its dictionary.
    sources: &'static [&'static str],
}

/// Each function panics at a fault, and otherwise says whether a parser understood the input.
enum Run {
    /// The input is what a parser gets.
    Bytes(fn(&[u8]) -> bool),
    /// The seeds together make a folder. The input names files, which replace those in the folder.
    Files(fn(&Tree) -> bool),
}

#[rustfmt::skip]
const TARGETS: &[Target] = &[
    Target { name: "kernel_log", run: Run::Bytes(kernel_log::run), sources: &["vendors/adapters.rs", "vendors/platform.rs", "vendors/start", "vendors/amd/faults.rs", "vendors/amd/start.rs", "vendors/gaudi/faults.rs", "vendors/gaudi/start.rs", "vendors/nvidia/faults/mod.rs", "vendors/nvidia/start"] },
    Target { name: "sysfs", run: Run::Files(node_files::sysfs), sources: &["host", "collect/ports", "collect/markers", "vendors/amd", "vendors/gaudi/attributes.rs"] },
    Target { name: "driver_stack", run: Run::Files(node_files::driver_stack), sources: &["host/modules", "host/loader", "vendors/nvidia/stack/survey", "vendors/gaudi/tables.rs"] },
    Target { name: "packages", run: Run::Files(node_files::packages), sources: &["host/packages"] },
    Target { name: "binaries", run: Run::Bytes(node_files::binaries), sources: &["host/loader", "host/modules/modinfo.rs", "vendors/nvidia/container/compat_note.rs"] },
    Target { name: "image", run: Run::Files(containers::image), sources: &["workload/image"] },
    Target { name: "container", run: Run::Files(containers::container), sources: &["workload/inspect", "vendors/container", "vendors/amd/container", "vendors/gaudi/container", "vendors/nvidia/container"] },
    Target { name: "settings", run: Run::Bytes(own_formats::settings), sources: &["config"] },
    Target { name: "state_dir", run: Run::Files(own_formats::state_dir), sources: &["model"] },
    Target { name: "snapshots", run: Run::Bytes(own_formats::snapshots), sources: &["model"] },
    Target { name: "kubernetes", run: Run::Bytes(kubernetes::fuzz::run), sources: &["act/kubernetes", "vendors/amd/operator.rs", "vendors/nvidia/operator.rs"] },
    Target { name: "programs", run: Run::Bytes(programs::run), sources: &["act/slurm", "collect/checks", "collect/holders/kubelet.rs", "vendors/nvidia/plugin_id.rs", "vendors/amd/users.rs"] },
];

/// A target with its seeds read and its folder made.
struct Ready {
    target: &'static Target,
    seeds: Vec<File>,
    tree: Tree,
}

impl Ready {
    fn new(target: &'static Target) -> Self {
        let seeds = files::read_seeds(target.name);
        let tree = Tree::new(if matches!(target.run, Run::Files(_)) { &seeds } else { &[] });
        Self { target, seeds, tree }
    }

    fn seed_inputs(&self) -> impl Iterator<Item = (&str, Vec<u8>)> {
        let input = |seed: &File| match self.target.run {
            Run::Bytes(_) => seed.content.clone(),
            Run::Files(_) => seed.with_heading(),
        };
        let seeds = self.seeds.iter().filter(|seed| seed.is_worth_changing());
        seeds.map(move |seed| (seed.name.as_str(), input(seed)))
    }

    fn run(&mut self, input: &[u8]) -> bool {
        match self.target.run {
            Run::Bytes(run) => run(input),
            Run::Files(run) => self.tree.change(&files::split(input)) && run(&self.tree),
        }
    }
}

/// The runtime has no I/O, so no target can reach a socket or start a program through it.
pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(work)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_target_understands_its_seeds() {
        let mut refused = Vec::new();
        for target in TARGETS {
            let mut ready = Ready::new(target);
            let mut seeds: Vec<_> =
                ready.seed_inputs().map(|(name, input)| (name.to_owned(), input)).collect();
            assert!(!seeds.is_empty(), "{} has no seeds", target.name);
            // A run on a whole node reads all its seeds at once.
            if ["sysfs", "driver_stack", "container", "state_dir"].contains(&target.name) {
                seeds.truncate(1);
            }
            seeds.retain(|(_, input)| !ready.run(input));
            refused.extend(seeds.iter().map(|(name, _)| format!("{}: {name}", target.name)));
            assert!(campaign::dictionary(target).lines().count() > 20, "{}", target.name);
        }
        assert!(refused.is_empty(), "{refused:#?}");
    }

    #[test]
    fn what_was_found_is_mended() {
        for folder in fs::read_dir(files::in_repository("tests/fuzz/found")).unwrap() {
            let folder = folder.unwrap().path();
            let target = TARGETS.iter().find(|target| folder.ends_with(target.name));
            let mut ready = Ready::new(target.expect("the folder is named after a target"));
            for file in fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()) {
                println!("{}", file.display());
                ready.run(&fs::read(file).unwrap());
            }
        }
    }
}
