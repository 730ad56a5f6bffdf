//! The targets for the formats that we define: settings, stored files, captures, children's answers.

use std::{fmt::Display, str::FromStr, sync::Arc};

use serde_json::from_slice;

use super::{
    files::Tree,
    judging::{
        CONFIG, NODE, assert_is_text, assert_reads_back, judge_over_time, new_judge, now,
        show_metrics_and_page, show_report,
    },
};
use crate::{
    agent::{self, AgentView, pause::Pause, state_dir},
    collect::child::{protocol::Message, sample_changes::LastSamples},
    config::{self, Config, Flags, kubernetes::MaxUnavailable},
    host::decode,
    judge::{self, repair::RepairLog},
    model::{PciAddress, Report, Version, control::Request, history::FaultId},
    outputs::{
        capture,
        records::{history, ticket},
    },
    store, vendors,
    workload::pod::PodName,
};

/// The input as a file of settings, and each of its lines as the value of a flag or a label. Lines
/// of the form `ACCELWATCH_NAME=VALUE` are the environment.
pub fn settings(input: &[u8]) -> bool {
    let (text, vendors) = (decode(input), vendors::facts());
    text.lines().take(4).for_each(single_value);
    let (variables, file): (Vec<_>, Vec<_>) =
        text.split_inclusive('\n').partition(|line| line.starts_with("ACCELWATCH_"));
    let variables = variables.iter().filter_map(|line| line.trim_end().split_once('='));
    let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
    let loaded = config::load::load_layers(&file.concat(), variables, &Flags::default(), &vendors);
    let Ok(loaded) = loaded else { return false };
    serde_json::to_string(&loaded.settings(&vendors)).unwrap();
    let config = Arc::new(loaded.config);
    config.check_replacement(&config).unwrap();
    // A card that is too hot starts the delays that the settings choose.
    let mut snapshot = NODE.clone();
    snapshot.devices[0].readings.temperature_celsius = Some(99.0).into();
    judge_over_time(&mut new_judge(&config), snapshot);
    true
}

fn single_value(text: &str) {
    assert_survives_printing::<Version>(text);
    assert_survives_printing::<PciAddress>(text);
    assert_survives_printing::<MaxUnavailable>(text);
    assert_survives_printing::<PodName>(text);
    if let Some(id) = FaultId::parse(text) {
        assert_eq!(FaultId::parse(&id.to_string()), Some(id));
    }
    Version::leading(text).map(|version| version.release());
    config::parse_duration(text).ok();
    config::slurm::single_node(text).ok();
    CONFIG.codes.explain(text);
    vendors::faults::tables().for_each(|table| drop(table.read_code(text)));
    vendors::ALL.iter().for_each(|backend| drop(backend.explain_runtime_error(text)));
}

fn assert_survives_printing<T: FromStr + Display>(text: &str) {
    let printed = |text: &str| text.parse::<T>().ok().map(|value| value.to_string());
    if let Some(once) = printed(text) {
        assert_eq!(printed(&once), Some(once));
    }
}

/// The stored files, as `doctor`, `history` and `ticket` read them.
pub fn state_dir(tree: &Tree) -> bool {
    let folder = tree.path();
    let config = Config { state_dir: folder.into(), host_root: folder.into(), ..Config::default() };
    let config = Arc::new(config);
    let mut stored = state_dir::load(&config, &mut Default::default(), false);
    let status = judge_over_time(&mut stored.judge, NODE.clone());
    let mut snapshot = status.snapshot.clone();

    let has_pause = Pause::load(folder).is_some_and(|it| it.evidence(now().wall).is_some());
    let repairs = store::read::<RepairLog>(&folder.join("repairs.json"), judge::repair::FORMAT);
    let view = tree.root().read("agent.json", 1 << 20).unwrap_or_default();
    let view = from_slice::<AgentView>(&view);
    view.iter().for_each(|view| drop(view.explain_difference(&status.assessment, &config)));

    let Ok(records) = agent::records_with_look(&config, &snapshot) else { return false };
    assert_reads_back(&records);
    assert_is_text(&history::render(&records, now().wall));
    history::json(&records, now().wall);
    crate::act::kubernetes::suspicion::encode(&records);
    for card in records.cards.iter().take(1) {
        let server = crate::host::server::read(&tree.root(), card.slot.pci);
        assert_is_text(&ticket::render(card, &server, &snapshot, &config));
    }
    snapshot.records = Some(records).into();
    let history = &snapshot.history;
    let is_understood = !stored.is_file_kept && history.controls.hold.is_some();
    show_metrics_and_page(&crate::model::Status { snapshot, ..status }, &config);
    is_understood && has_pause && repairs.is_ok() && view.is_ok()
}

/// The input as a capture, as a child's message, and as a request on the Node.
pub fn snapshots(input: &[u8]) -> bool {
    if let Ok(snapshot) = capture::parse(&decode(input)) {
        let assessment = judge::assess(&snapshot, &CONFIG);
        show_report(Report { snapshot: &snapshot, assessment: &assessment });
        // Children fill the agent's own Snapshot with the same values.
        let status = judge_over_time(&mut new_judge(&CONFIG), snapshot.clone());
        show_metrics_and_page(&status, &CONFIG);
        let no_host = Config { host_root: "/dev/null".into(), ..Config::default() };
        capture::write(snapshot, &no_host, false).unwrap();
        return true;
    }
    let (mut snapshot, mut judge) = (NODE.clone(), new_judge(&CONFIG));
    match from_slice(input) {
        Ok(Message::Sampled(changes)) => {
            let sample = LastSamples::default().apply(changes);
            let device = &mut snapshot.devices[0];
            (device.identity, device.readings) = (sample.identity, sample.readings);
        }
        Ok(Message::Event(event)) if vendors::find(event.vendor).is_some() => {
            judge.history.apply_library_event(&event, now());
        }
        Ok(_) => return true,
        Err(_) => return from_slice::<Request>(input).is_ok(),
    }
    judge_over_time(&mut judge, snapshot);
    true
}
