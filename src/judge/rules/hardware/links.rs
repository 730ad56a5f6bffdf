//! The links between devices: NVLink, XGMI and Gaudi's ports. A card is compared with its own past,
//! in any boot, and with its siblings.

use super::{DeviceRule, sustained};
use crate::{
    model::{
        Code, Condition, Delay, Device, DeviceError, DeviceState, Finding, Link, Proof, Raised,
        Reading, ReadingName, Remedy, Severity, Snapshot, codes::EXTERNAL_LINK_DOWN,
    },
    vendors::{self, Context},
};

pub const RULES: &[DeviceRule] = &[links_down, too_few, keeps_retraining];

const LINK_DOWN: Code = "LinkDown";

/// Cards that are joined by bridges may well differ. From this many on, they sit on one baseboard.
const CARDS_ON_A_BASEBOARD: usize = 8;

/// The links that a device should have, and lacks.
struct Lack {
    evidence: String,
    causes: Vec<String>,
    has_none_left: bool,
    /// They have not been up since the driver loaded, so they may still be training.
    may_be_training: bool,
    /// They all lead out of the node.
    is_external: bool,
}

fn links_down(device: &Device, context: &Context) -> Option<Raised> {
    let snapshot = context.snapshot;
    let lack = lack_of(device, snapshot)?;
    if is_bystander(device, &lack, snapshot) {
        return None;
    }
    let delay = if lack.may_be_training { Delay::DriverGrace } else { sustained(context) };
    if lack.is_external {
        return Some(network_fault(device, lack).delay(delay).until(Proof::LinksUp));
    }
    let finding = Finding::critical(LINK_DOWN, format!("{} has lost a link to its peers.", device.address()))
        .evidence([lack.evidence])
        .causes(lack.causes)
        .fix("Drain the node, then reset the device or reboot. If the link stays down, have the card reseated or replaced. \
              If it was taken down on purpose, run `accelwatch clear`.")
        .delay(delay);
    Some(finding.remedy(Remedy::Reset).until(Proof::LinksUp))
}

/// For what no comparison shows, as when every card of a new node lacks the same links. It also
/// upholds the requirement where `severity` keeps a lost link from taking the node out.
fn too_few(device: &Device, context: &Context) -> Option<Raised> {
    let (snapshot, required) = (context.snapshot, context.require.links?);
    let up = count_links_up(device, snapshot).filter(|up| *up < required)?;
    let evidence = format!("require.links is {required}");
    let lack = Lack {
        evidence,
        causes: vec![format!("{up} links up")],
        has_none_left: up == 0,
        may_be_training: false,
        is_external: false,
    };
    let lost = lack_of(device, snapshot);
    // This finding counts against the card, so a fault of the network is left to its own code.
    let is_left_to_other_code = |lost: &Lack| {
        lost.is_external
            || context.config.severity_of(LINK_DOWN, Severity::Critical) == Some(Severity::Critical)
    };
    if may_links_be_off(device, snapshot)
        || device.readings.partitions.failure().is_some()
        || lost.as_ref().is_some_and(is_left_to_other_code)
        || is_bystander(device, &lack, snapshot)
    {
        return None;
    }
    let grace = context.config.driver_grace.as_secs_f64();
    let may_be_training = lost.is_some_and(|it| it.may_be_training);
    let delay = match snapshot.system.uptime_seconds {
        _ if may_be_training => Delay::DriverGrace,
        Some(uptime) if uptime >= grace => Delay::UnknownFor(context.config.faults.sustain),
        _ => Delay::DriverGrace,
    };
    let message = format!("{} must have {required} links up, but has {up}.", device.address());
    let finding = Finding::critical("TooFewLinks", message)
        .evidence([lack.evidence])
        .causes(lack.causes)
        .fix("Drain the node, then reset the device or reboot. If the links stay down, have the card, its bridges or its cables \
              reseated. If it is meant to have fewer, correct require.links.");
    Some(finding.delay(delay).until(Proof::Reading(ReadingName::links)))
}

/// `None` if that cannot be told.
pub fn count_links_up(device: &Device, snapshot: &Snapshot) -> Option<usize> {
    Some(links_of(device, snapshot)?.iter().filter(|link| link.up).count())
}

/// A link that retrains once is no fault. A rate is growth that has lasted.
fn keeps_retraining(device: &Device, context: &Context) -> Option<Raised> {
    let address = device.address();
    let rate = context.snapshot.history.rates.get(&address)?.link_recoveries?;
    (rate > 0.0).then(|| {
        Finding::warning("LinkErrors", format!("A link of {address} keeps failing and retraining."))
            .evidence([format!("{rate:.0} link recoveries a minute")])
            .fix("Have the card and its bridge or cables reseated at the next maintenance.")
            .until(Proof::RateMeasured(ReadingName::link_recoveries))
    })
}

/// Whether the way in which the node is set up explains any link that is down.
fn may_links_be_off(device: &Device, snapshot: &Snapshot) -> bool {
    let backend = vendors::backend(device.vendor);
    let stack = snapshot.stack(device.vendor);
    snapshot.are_links_off_for_partitions(device)
        || stack.is_some_and(|stack| backend.are_links_up_on_demand(&stack.installed))
}

/// The links inside the node are up, so the card works and the fault lies outside it.
fn network_fault(device: &Device, lack: Lack) -> Finding {
    let message = format!("{} has lost a link to the network.", device.address());
    let fix = "Check the cable, its transceivers and the switch's port, and that `ip link` shows the \
               card's interfaces as up. This ends by itself when the link returns. If it was taken \
               down on purpose, run `accelwatch clear`.";
    Finding::critical(EXTERNAL_LINK_DOWN, message)
        .evidence([lack.evidence])
        .causes(lack.causes)
        .fix(fix)
}

/// Whether its links have been read, and none is lacking.
pub fn has_all_links(device: &Device, snapshot: &Snapshot) -> bool {
    may_links_be_off(device, snapshot)
        || device.readings.links.value().is_some()
            && device.readings.partitions.failure().is_none()
            && lack_of(device, snapshot).is_none()
}

/// A link has two ends. When a device resets, is lost or loses all its links, its peers lose some.
fn is_bystander(device: &Device, lack: &Lack, snapshot: &Snapshot) -> bool {
    let is_resetting =
        |it: &Device| matches!(it.readings.condition.value(), Some(Condition::Transient(_)));
    let has_broken_down = |peer: &Device| {
        matches!(
            peer.state,
            DeviceState::Unresponsive(_)
                | DeviceState::Error(
                    DeviceError::Lost(_) | DeviceError::NotFound(_) | DeviceError::ResetRequired(_)
                )
        ) || !lack.has_none_left && lack_of(peer, snapshot).is_some_and(|it| it.has_none_left)
    };
    // A peer whose finding is silenced would leave nothing to keep the node out.
    let may_be_blamed = |peer| !snapshot.history.controls.has_silence_on(peer);
    let has_peer_left_bus = snapshot.history.devices.iter().any(|(address, known)| {
        known.vendor == device.vendor
            && snapshot.accelerator(*address).is_none()
            && may_be_blamed(*address)
    });
    let mut peers = snapshot.own_accelerators_of(device.vendor);
    has_peer_left_bus
        || peers.any(|peer| {
            is_resetting(peer)
                || peer.address() != device.address()
                    && may_be_blamed(peer.address())
                    && has_broken_down(peer)
        })
}

fn links_of<'a>(device: &'a Device, snapshot: &Snapshot) -> Option<&'a [Link]> {
    match &device.readings.links {
        Reading::Value(links) => Some(links),
        // A link that is down may answer "not supported". The siblings show that the library can tell.
        Reading::Unsupported
            if device.state == DeviceState::Sampled
                && snapshot.siblings_of(device).any(|it| it.readings.links.value().is_some()) =>
        {
            Some(&[])
        }
        _ => None,
    }
}

fn lack_of(device: &Device, snapshot: &Snapshot) -> Option<Lack> {
    let readings = &device.readings;
    let links = links_of(device, snapshot)?;
    if may_links_be_off(device, snapshot) || readings.partitions.failure().is_some() {
        return None;
    }
    let known = snapshot.history.devices.get(&device.address())?;
    let has_none_left = !links.iter().any(|link| link.up);
    let is_down = |id: &&u32| !links.iter().any(|link| link.up && link.id == **id);
    let down: Vec<_> =
        known.links_up_since_load.union(&known.links_up_before_load).filter(is_down).collect();
    if !down.is_empty() {
        let may_be_training = !down.iter().any(|id| known.links_up_since_load.contains(id));
        let ids: Vec<_> = down.iter().map(ToString::to_string).collect();
        let evidence = format!("links that were up and are down: {}", ids.join(", "));
        let external = readings.external_links.value();
        let is_external = external.is_some_and(|ids| down.iter().all(|id| ids.contains(id)));
        let causes = ids.iter().map(|id| format!("link {id}")).collect();
        return Some(Lack { evidence, causes, has_none_left, may_be_training, is_external });
    }
    let (own, usual) = (count_inner(device, links), usual_count(device, snapshot)?);
    (own < usual && !known.may_lack_links).then(|| Lack {
        evidence: format!("it has {own} links up, and most of its siblings have {usual}"),
        causes: vec![format!("{own} links up")],
        has_none_left,
        may_be_training: true,
        is_external: false,
    })
}

/// The links that are up inside the node. Whether a port to the outside has a cable is the site's choice.
fn count_inner(device: &Device, links: &[Link]) -> usize {
    let external = device.readings.external_links.value();
    links
        .iter()
        .filter(|link| link.up && external.is_none_or(|ids| !ids.contains(&link.id)))
        .count()
}

/// How many links most of its siblings have, on a node where all cards are wired alike.
fn usual_count(device: &Device, snapshot: &Snapshot) -> Option<usize> {
    let siblings = snapshot.siblings_of(device).count();
    let are_wired_alike = siblings + 1 >= CARDS_ON_A_BASEBOARD
        || (siblings >= 2 && snapshot.has_switch_of(device.vendor));
    if !are_wired_alike || device.readings.external_links.failure().is_some() {
        return None;
    }
    let count_of =
        |it: &Device| it.readings.links.value().map_or(0, |links| count_inner(it, links));
    let mut counts: Vec<_> = snapshot.siblings_of(device).map(count_of).collect();
    counts.sort_unstable();
    // Eight cards with bridges may have a pair without one, so one unlinked sibling ends the comparison.
    (counts[0] > 0 || snapshot.has_switch_of(device.vendor)).then(|| counts[(siblings - 1) / 2])
}
