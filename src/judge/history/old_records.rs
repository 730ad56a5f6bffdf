//! Faults that may be over already, or may not be ours. The devices themselves decide.

use super::FaultHistory;
use crate::{
    model::{
        Condition, Device, DeviceError, DeviceState, OpenError, RecoveryAction, Remedy,
        SessionState, Snapshot,
        fault_policy::Category,
        history::{Fault, FaultStatus, FaultSubject},
        kernel_log::Change,
    },
    vendors::faults::{describe, is_about_a_switch, policy},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Health {
    Well,
    Unknown,
    Ill,
}

fn is_start_up_code(subject: &FaultSubject) -> bool {
    policy(subject).category == Category::StartUp
}

impl FaultHistory {
    /// A driver that is half installed fails to start devices. They show afterwards if that is over.
    pub(super) fn recheck_failed_starts_after_maintenance(&mut self, snapshot: &Snapshot) {
        for fault in self.faults.iter_mut().filter(|_| snapshot.maintenance.is_some()) {
            let is_new = self.run.new_faults.contains(&fault.subject);
            if is_new && is_start_up_code(&fault.subject) && !fault.outlasts_reboots() {
                fault.status = FaultStatus::FailedStart { is_confirmed: false };
            }
        }
    }

    /// The same drivers also log faults of display adapters, and of cards that are passed through.
    pub(super) fn drop_faults_of_other_devices(&mut self, snapshot: &Snapshot) {
        // While the bus cannot be read we cannot tell, so the new faults wait for a later Snapshot.
        let mut not_ours = match snapshot.node_read_errors.is_empty() {
            true => std::mem::take(&mut self.run.new_faults),
            false => Vec::new(),
        };
        not_ours.retain(|subject| {
            let is_our_vendor = snapshot.own_accelerators_of(subject.vendor).next().is_some()
                || self.devices.values().any(|known| known.vendor == subject.vendor);
            let is_other_device = |address| match snapshot.accelerator(address) {
                Some(device) => device.pci.is_passed_through(),
                None => {
                    !is_about_a_switch(subject)
                        && snapshot.devices.iter().any(|it| it.address() == address)
                }
            };
            !is_our_vendor || subject.device.is_some_and(is_other_device)
        });
        // Our own try of the library makes the driver log a mismatch, which has a finding already.
        let is_caused_by_us = |fault: &Fault| {
            let session = snapshot.stack(fault.subject.vendor).map(|stack| &stack.session);
            matches!(session, Some(SessionState::Refused(OpenError::Mismatch(_))))
                && !fault.action.is_fatal()
                && is_start_up_code(&fault.subject)
        };
        // Such a fault also leaves the recent events, or each further try would be listed there.
        let is_own_try = |it: &&Fault| is_caused_by_us(it) && policy(&it.subject).ends_with_module;
        for fault in self.faults.iter().filter(is_own_try) {
            let text = format!("{}.", describe(&fault.subject));
            self.minor_entries.retain(|entry| entry.at != fault.at || entry.text != text);
        }
        self.drop_faults(|fault| not_ours.contains(&fault.subject) || is_caused_by_us(fault));
    }

    /// An old fault counts if its device looks ill, and only warns once the device is seen to work.
    pub(super) fn check_old_records(&mut self, snapshot: &Snapshot) {
        for index in (0..self.faults.len()).rev() {
            let before = self.faults[index].status;
            if matches!(before, FaultStatus::Latched | FaultStatus::OldButDeviceWorks) {
                continue;
            }
            let mut fault = self.faults.remove(index);
            let health = health_of(snapshot, &fault.subject);
            let is_confirmed = health == Health::Ill;
            fault.status = match before {
                FaultStatus::FailedStart { .. } if health == Health::Well => {
                    self.mark_unsaved(Change::SaveNow);
                    continue;
                }
                FaultStatus::FailedStart { .. } => FaultStatus::FailedStart { is_confirmed },
                _ if health == Health::Well => FaultStatus::OldButDeviceWorks,
                // A failure to start needs no latch: a device that starts after all has shown that it can.
                _ if is_confirmed && !is_start_up_code(&fault.subject) => FaultStatus::Latched,
                _ => FaultStatus::Old { is_confirmed },
            };
            if fault.status != before {
                self.strike_for_fault(&mut fault);
                self.mark_unsaved(Change::SaveNow);
            }
            self.faults.insert(index, fault);
        }
    }
}

/// The health of the device that `subject` names. If it names none, that of its vendor's worst.
fn health_of(snapshot: &Snapshot, subject: &FaultSubject) -> Health {
    let of_device = |device| device_health(device, snapshot, subject);
    match subject.device.filter(|_| !is_about_a_switch(subject)) {
        Some(address) => match snapshot.accelerator(address) {
            Some(device) => of_device(device),
            None if snapshot.node_read_errors.is_empty() => Health::Ill,
            None => Health::Unknown,
        },
        None => snapshot
            .own_accelerators_of(subject.vendor)
            .map(of_device)
            .max()
            .unwrap_or(Health::Unknown),
    }
}

fn device_health(device: &Device, snapshot: &Snapshot, subject: &FaultSubject) -> Health {
    let readings = &device.readings;
    let asked_for = readings.recovery_action.get().and_then(RecoveryAction::remedy);
    // When one device breaks down, the driver asks for a reboot on behalf of all.
    let is_bystander = asked_for == Some(Remedy::Reboot)
        && snapshot.own_accelerators_of(device.vendor).any(|it| it.state != DeviceState::Sampled);
    let shows_a_fault = (asked_for.is_some() && !is_bystander)
        || readings.ecc_uncorrected.get() > readings.ecc_deferred.get().or(Some(0))
        || readings.memory_repair_failed.get() == Some(true)
        || matches!(readings.condition.value(), Some(Condition::Faulted(_)));
    // With no driver loaded, only a failure to start explains why none is bound to the device.
    let should_be_bound = snapshot.stack(device.vendor).is_some_and(|stack| match stack.session {
        SessionState::Open(_) => true,
        SessionState::Closed => is_start_up_code(subject),
        _ => false,
    });
    let is_left_unbound =
        should_be_bound && device.pci.driver.is_none() && snapshot.maintenance.is_none();
    // Where no device can be read, the agent's own access is the likelier cause.
    let can_read_any =
        snapshot.own_accelerators_of(device.vendor).any(|it| it.state == DeviceState::Sampled);
    match device.state {
        DeviceState::Error(DeviceError::Unreadable(_) | DeviceError::Failing(_))
            if !can_read_any =>
        {
            Health::Unknown
        }
        DeviceState::Sampled if shows_a_fault => Health::Ill,
        DeviceState::Sampled if is_bystander || readings.may_hide_a_fault() => Health::Unknown,
        DeviceState::Sampled | DeviceState::Error(DeviceError::Asleep) => Health::Well,
        DeviceState::Error(_) | DeviceState::Unresponsive(_) => Health::Ill,
        DeviceState::Unopened if is_left_unbound => Health::Ill,
        DeviceState::Unopened | DeviceState::Pending | DeviceState::Overdue => Health::Unknown,
    }
}
