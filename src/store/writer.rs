//! Writing in the background, and the spare file that takes the content when the disk is full.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, mpsc},
    thread,
    time::Duration,
};

use serde::Serialize;

use super::{Format, encode, replace, sibling};

/// What a spare holds while its file is up to date.
const UNUSED: &[u8] = b"{}";
const SMALLEST_SPARE: usize = 16 << 10;
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// How long dropping a writer waits for its last write.
const FLUSH_WAIT: Duration = Duration::from_secs(1);

/// Writes one file on a thread of its own, so that a slow, full or read-only disk stops nothing.
/// A failed write goes to a spare file, and is retried until it succeeds or a newer one replaces it.
pub struct Writer {
    format: Format,
    shared: Arc<Mutex<Shared>>,
    bell: Option<mpsc::SyncSender<()>>,
    finished: mpsc::Receiver<()>,
}

#[derive(Default)]
struct Shared {
    unwritten: Option<Vec<u8>>,
    error: Option<String>,
}

impl Writer {
    pub fn new(path: PathBuf, format: Format) -> Self {
        let shared = Arc::new(Mutex::default());
        let (bell, rung) = mpsc::sync_channel(1);
        let (alive, finished) = mpsc::channel();
        let theirs = shared.clone();
        thread::spawn(move || {
            keep_written(&path, &theirs, &rung);
            drop(alive);
        });
        Self { format, shared, bell: Some(bell), finished }
    }

    pub fn save(&self, content: &impl Serialize) {
        lock(&self.shared).unwritten = Some(encode(self.format, content));
        // A full channel means that the thread is due to look anyway.
        let _ = self.bell.as_ref().map(|bell| bell.try_send(()));
    }

    /// Why the last write failed.
    pub fn error(&self) -> Option<String> {
        lock(&self.shared).error.clone()
    }

    /// Like dropping it, but gives the last write `extra` time.
    pub fn close(mut self, extra: Duration) {
        self.bell = None;
        let _ = self.finished.recv_timeout(extra);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.bell = None;
        let _ = self.finished.recv_timeout(FLUSH_WAIT);
    }
}

fn keep_written(path: &Path, shared: &Mutex<Shared>, rung: &mpsc::Receiver<()>) {
    let mut wait = Duration::MAX;
    while rung.recv_timeout(wait) != Err(mpsc::RecvTimeoutError::Disconnected) {
        let Some(bytes) = lock(shared).unwritten.take() else { continue };
        let error = replace(path, &bytes).err().map(|error| error.to_string());
        let _ = match error {
            None => fill_spare(path, UNUSED, SMALLEST_SPARE.max(bytes.len() * 2)),
            Some(_) => fill_spare(path, &bytes, 0),
        };
        wait = if error.is_some() { RETRY_AFTER } else { Duration::MAX };
        let mut shared = lock(shared);
        if let Some(error) = &error {
            shared.unwritten.get_or_insert(bytes);
            if shared.error.is_none() {
                tracing::warn!(%error, "cannot store state, so a restart may forget it");
            }
        }
        shared.error = error;
    }
}

fn lock(shared: &Mutex<Shared>) -> std::sync::MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Writes over the blocks that the spare already has, which a full disk still allows. It is given
/// room for `size` bytes. A torn write leaves it unreadable, and so unused.
fn fill_spare(path: &Path, content: &[u8], size: usize) -> io::Result<()> {
    let spare =
        File::options().write(true).create(true).truncate(false).open(sibling(path, "spare"))?;
    let mut padded = content.to_vec();
    padded.resize(size.max(content.len()).max(spare.metadata()?.len() as usize), b' ');
    spare.write_all_at(&padded, 0)?;
    if content == UNUSED { Ok(()) } else { spare.sync_data() }
}
