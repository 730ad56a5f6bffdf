//! The target for what other programs say: Slurm, a site's checks, test tools, the kubelet, and
//! HTTP clients.

use std::time::Duration;

use http::HeaderMap;

use super::judging::{NODE, assert_is_text};
use crate::{
    act::slurm,
    collect::{
        checks::answer,
        holders::{allocations::Allocations, kubelet, messages::PodList},
        program::{Ending, Outcome},
        self_test::command::read_outcome,
    },
    commands::check::agent::listener,
    config::checks::{Command, Convention},
    host::decode,
    outputs::http::{gzip, is_strict},
    vendors::TestTool,
};

pub fn run(input: &[u8]) -> bool {
    let text = &decode(input);
    let headers: HeaderMap = (text.lines().filter_map(|line| line.split_once(": ")))
        .filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)))
        .collect();
    let understood = [
        slurm::fuzz::run(text),
        check_output(text),
        kubelet_answer(input),
        kubelet::check_status(&headers).is_ok(),
        gzip::is_accepted(&headers),
        is_strict(text.trim_end()),
        listener(text).is_some(),
    ];
    understood.contains(&true)
}

fn check_output(text: &str) -> bool {
    let mut outcome = Outcome::from(Ending::Exited(text.len() as i32 % 4));
    let (output, errors) = text.split_once("\n\n").unwrap_or((text, ""));
    (outcome.output, outcome.errors) = (output.into(), errors.into());
    let words = vec![String::from("/usr/bin/nsenter")];
    for speaks in [Convention::Nagios, Convention::Npd, Convention::Nhc] {
        let (every, timeout) = (Duration::ZERO, Duration::ZERO);
        let command = Command { words: words.clone(), script: None, speaks, every, timeout };
        let (_, message, evidence) = answer::read(&command, &outcome);
        for line in evidence.iter().chain([&message]) {
            assert_is_text(line);
            assert!(line.len() < 250 && !line.contains('\n'), "{line:?}");
        }
    }
    let (pass_mark, failure_marks) = ("PASSED", &["FAILED"]);
    let tool = TestTool { words, folder: "/".into(), variables: &[], pass_mark, failure_marks };
    let has_passed = read_outcome(&tool, &outcome).outcome == crate::model::PartOutcome::Passed;
    assert!(!has_passed || (output.contains("PASSED") && !output.contains("FAILED")));
    text.starts_with("ERROR") || text.contains("PASSED")
}

fn kubelet_answer(message: &[u8]) -> bool {
    PodList::from_body(message).ok();
    // With the right length in front, which the fuzzer would seldom hit.
    let body = [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    let Ok(pods) = PodList::from_body(&body) else { return false };
    let (mut devices, no_host) = (NODE.devices.clone(), crate::host::Root::new("/dev/null"));
    Allocations::from(pods).resolve_aliases(&no_host).attribute(&mut devices);
    devices.iter().any(|device| !device.holders.is_empty())
}
