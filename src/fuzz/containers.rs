//! The targets for what `accelwatch workload` reads. Whoever may start a job chooses these bytes.

use std::{fs, path::Path};

use super::{
    files::Tree,
    judging::{CONFIG, NODE, show_report},
};
use crate::{
    model::Report,
    workload::{self, Container, image},
};

const TAR_BLOCK: usize = 512;

/// Each entry at the top is a saved image: a folder or an archive.
pub fn image(tree: &Tree) -> bool {
    let unpack = |saved: &Path| {
        for archive in [saved.into(), saved.join("layer.tar")] {
            mend_checksums(&archive);
        }
        let is_image = image::is_saved_image(saved);
        super::block_on(image::unpack(saved, None)).is_ok() && is_image
    };
    let is_unpacked = tree.changed_tops().iter().filter(|saved| unpack(saved)).count() > 0;
    // The lower layer has links that lead here, if they are followed out of the image.
    let outside = tree.path().parent().unwrap().join("accelwatch-fuzz-outside");
    assert!(outside.symlink_metadata().is_err(), "a layer wrote outside its folder");
    is_unpacked
}

/// Otherwise a changed header would be refused before anything reads it.
fn mend_checksums(archive: &Path) {
    let Ok(mut bytes) = fs::read(archive) else { return };
    for block in bytes.as_chunks_mut::<TAR_BLOCK>().0 {
        if block[257..].starts_with(b"ustar") {
            let mut header = tar::Header::from_byte_slice(block).clone();
            header.set_cksum();
            *block = *header.as_bytes();
        }
    }
    fs::write(archive, bytes).unwrap();
}

/// A container's files and variables, as an image and as the running process 7.
pub fn container(tree: &Tree) -> bool {
    let Ok(mut container) = Container::process(&tree.root(), 7) else { return false };
    container.add_variables_from(&tree.path().join("env-file")).ok();
    let as_image = Container { process: None, ..container.clone() };
    let check = |container| {
        let (assessment, has_runtime) = workload::assess(&container, &NODE, &CONFIG);
        // The files are read on a thread, whose panic would only show as this finding.
        let mut evidence = assessment.findings.iter().flat_map(|finding| &finding.evidence);
        assert!(!evidence.any(|line| line.starts_with("the container's files: no answer")));
        show_report(Report { snapshot: &NODE, assessment: &assessment });
        has_runtime
    };
    [container, as_image].map(check) == [true; 2]
}
