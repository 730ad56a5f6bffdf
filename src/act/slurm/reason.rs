//! The reason that marks a drain as ours. It is also all that `fleet` can learn from Slurm.

use super::repair_note::Note;
use crate::model::{Finding, PciAddress, Remedy, printable};

pub(super) const PREFIX: &str = "accelwatch: ";
const MAX_REASON_CHARS: usize = 200;
const DEVICE: &str = " (device: ";
const REMEDY: &str = " (remedy: ";
const REPLACED: &str = " (was: ";

/// `accelwatch: Xid 79: Code: message (device: PCI) (remedy: reboot)`, on one line. Only the code
/// and the message are always there. The fault comes first, because `sinfo -R` shows 20 characters.
#[derive(Clone, Debug, PartialEq)]
pub struct Reason(pub(super) String);

/// What a reason says.
#[derive(Debug, Default, PartialEq)]
pub struct Cause<'a> {
    pub fault: Option<&'a str>,
    pub code: &'a str,
    pub message: &'a str,
    pub device: Option<PciAddress>,
    pub remedy: Option<Remedy>,
}

impl Reason {
    pub fn of(finding: &Finding) -> Self {
        let Finding { code, ref message, device, remedy, .. } = *finding;
        Self::new(&Cause { fault: finding.fault.as_deref(), code, message, device, remedy })
    }

    pub fn new(Cause { fault, code, message, device, remedy }: &Cause) -> Self {
        let device = device.map(|device| format!("{DEVICE}{device})")).unwrap_or_default();
        let ending = device + &remedy.map(|it| format!("{REMEDY}{it})")).unwrap_or_default();
        let start = (head(*fault, code) + &unlike_our_notes(message)).replace('\n', " ");
        Self(one_line(&start, MAX_REASON_CHARS - ending.len()) + &ending)
    }

    /// Slurm keeps one reason, so ours quotes the one that it replaces.
    pub fn replacing(&self, other: &str) -> Self {
        Self(format!("{}{REPLACED}{})", self.0, one_line(other, MAX_REASON_CHARS)))
    }

    /// With this note, and no other, between the code and the message.
    pub fn with_note(&self, note: Option<Note>) -> Self {
        let Some(Cause { fault, code, .. }) = Cause::parse(&self.0) else { return self.clone() };
        let head = head(fault, code);
        let Some(rest) = self.0.strip_prefix(&head) else { return self.clone() };
        let note = note.map(|note| format!("{note} ")).unwrap_or_default();
        Self(format!("{head}{note}{}", Note::split(rest).1))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether `other` differs at most in its message.
    pub fn has_cause_of(&self, other: &str) -> bool {
        let cause = |text| Cause::parse(text).map(|cause| Cause { message: "", ..cause });
        cause(&self.0) == cause(other)
    }
}

fn head(fault: Option<&str>, code: &str) -> String {
    format!("{PREFIX}{}{code}: ", fault.map(|fault| format!("{fault}: ")).unwrap_or_default())
}

/// Text in a message must not pass for one of our own notes. The spaces around a note do not count
/// here, because the head, the ending or a line break can supply them.
fn unlike_our_notes(message: &str) -> String {
    let marks = [DEVICE, REMEDY, REPLACED].map(str::trim);
    let text = marks
        .iter()
        .fold(message.to_owned(), |text, mark| text.replace(mark, &mark.replace(':', "=")));
    // A repair's note begins with a square bracket.
    text.trim_start_matches('[').to_owned()
}

/// scontrol strips double quotes from the ends of a value.
fn one_line(text: &str, most_chars: usize) -> String {
    printable(text).replace('"', "'").chars().take(most_chars).collect()
}

impl<'a> Cause<'a> {
    /// `None` for another's reason.
    pub fn parse(reason: &'a str) -> Option<Self> {
        let own = reason.strip_prefix(PREFIX)?.split(REPLACED).next()?;
        let note = |name| Some(own.split_once(name)?.1.split_once(')')?.0);
        let text = own.split(DEVICE).next()?.split(REMEDY).next()?;
        let split = |text: &'a str| text.split_once(": ").unwrap_or((text, ""));
        // A code has no space.
        let (fault, (code, message)) = match split(text) {
            (fault, rest) if fault.contains(' ') && !rest.is_empty() => (Some(fault), split(rest)),
            code_and_message => (None, code_and_message),
        };
        let device = note(DEVICE).and_then(|device| device.parse().ok());
        let remedy = Remedy::ALL.iter().copied().find(|it| note(REMEDY) == Some(it.name()));
        Some(Self { fault, code, message, device, remedy })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_reads_back_and_so_does_one_of_the_first_release() {
        let cause = Cause {
            fault: Some("Xid 79"),
            code: "DeviceMissing",
            message: "it is gone: for good",
            device: "0000:1b:00.0".parse().ok(),
            remedy: Some(Remedy::Reboot),
        };
        let reason = Reason::new(&cause).replacing("kernel (remedy: reset)");
        assert_eq!(&reason.as_str()[..20], "accelwatch: Xid 79: ");
        assert_eq!(Cause::parse(reason.as_str()).as_ref(), Some(&cause));

        let noted = reason.with_note(Some(Note::Ended));
        assert!(
            noted.as_str().starts_with("accelwatch: Xid 79: DeviceMissing: [after a repair] it")
        );
        assert!(reason.has_cause_of(noted.as_str()) && noted.with_note(None) == reason);

        let long = "é (remedy: replace)".repeat(30);
        let cut = Reason::new(&Cause { message: &long, ..cause });
        assert_eq!(cut.as_str().chars().count(), MAX_REASON_CHARS);
        assert!(cut.has_cause_of(reason.as_str()));

        let old = Cause { code: "DeviceFault", message: "Xid 48 on x: y", ..Cause::default() };
        assert_eq!(Cause::parse("accelwatch: DeviceFault: Xid 48 on x: y"), Some(old));
        assert_eq!(Cause::parse("new fan"), None);
    }

    #[test]
    fn no_message_passes_for_a_note_or_hides_one() {
        for message in [
            "(device: 0000:1c:00.0)",
            "hot\n(remedy:\nreplace)",
            "hot (was: (was: (device: 0000:1c:00.0)",
            "hot (device:",
            "[after a repair]\n",
            "[after a repair]",
        ] {
            let (device, remedy) = ("0000:1b:00.0".parse().ok(), Some(Remedy::Reset));
            let reason = Reason::new(&Cause { fault: None, code: "Hot", message, device, remedy });
            let read = Cause::parse(reason.as_str()).unwrap();
            assert_eq!(
                (read.code, read.device, read.remedy),
                ("Hot", device, remedy),
                "{reason:?}"
            );
            assert_eq!(reason.with_note(None), reason);
        }
    }
}
