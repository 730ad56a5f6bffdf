//! How a hold and the silences show among the findings.

use crate::model::{
    Blame, Finding, LetGo, Severity, Snapshot,
    control::{HELD, HOLD_UNKNOWN, Silence},
};

pub fn silence_of<'a>(finding: &Finding, snapshot: &'a Snapshot) -> Option<&'a Silence> {
    snapshot.history.controls.silence_of(finding.code, finding.device, &finding.causes)
}

pub fn take_silenced(findings: &mut Vec<Finding>, snapshot: &Snapshot) -> Vec<Finding> {
    findings.extract_if(.., |finding| silence_of(finding, snapshot).is_some()).collect()
}

/// It stays visible, and decides nothing. Its delay goes on counting, so that it acts at once when
/// the silence ends.
pub fn as_silenced(mut finding: Finding, snapshot: &Snapshot) -> Finding {
    if let Some(Silence { until, signature, .. }) = silence_of(&finding, snapshot) {
        finding.evidence.push(format!("silenced until {until:.0}, {signature}"));
    }
    Finding {
        severity: Severity::Info,
        remedy: None,
        let_go: LetGo::Nothing,
        makes_unknown: false,
        delays_release: false,
        ..finding
    }
}

pub fn hold(snapshot: &Snapshot) -> Option<Finding> {
    let controls = &snapshot.history.controls;
    if let Some(hold) = &controls.hold {
        let finding = Finding::info(HELD, format!("The node is held {hold}"))
            .evidence(["it stays out whatever the verdict, and is still watched"]);
        return Some(
            finding.blame(Blame::Node).fix("When the work is done, run `accelwatch release`."),
        );
    }
    // A loss of the whole state has a finding already.
    let doubt = controls.doubt.as_ref().filter(|_| snapshot.history.lost_state.is_none())?;
    let message = "Whether the node is held is not known, so it stays as it is.";
    let fix = "Move a file that cannot be read out of the way. Then run `accelwatch hold` or \
               `accelwatch release`.";
    Some(Finding::blind(HOLD_UNKNOWN, message).evidence([doubt]).fix(fix))
}

/// A plain `clear` would also forget the other devices' faults.
pub fn aim_clear_at_device(finding: &mut Finding) {
    const PLAIN: &str = "`accelwatch clear`";
    if let Some(device) = finding.device.filter(|_| finding.fix.contains(PLAIN)) {
        finding.fix = finding.fix.replace(PLAIN, &format!("`accelwatch clear --device {device}`"));
    }
}
