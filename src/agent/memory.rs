//! Joins the judge to its sources on disk. Each of those may block, so each has a thread, and the
//! agent's own thread only ever takes a lock that is never held across I/O.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::{Duration, Instant},
};

use tokio::{
    sync::{Notify, oneshot},
    time::timeout,
};

use super::{
    clock,
    pause::Pause,
    state_dir::{self, Requests, Stored},
};
use crate::{
    collect::kernel_log::Reader,
    config::{Config, Live},
    judge::{Judge, history, timers},
    model::{
        Directives, Maintenance, Moment,
        kernel_log::{Change, LogEvent},
    },
    store::Writer,
};

/// After this the agent goes on without its stored state, and takes it in whenever it comes.
const WAIT_FOR_STATE: Duration = Duration::from_secs(5);
const WAIT_FOR_LOG: Duration = Duration::from_secs(10);
/// An exit waits longer for the file of faults, because a forgotten fault could put a broken node back.
/// All the waits together stay under the 10 s after which the unit and the chart kill the agent.
const EXTRA_WAIT_FOR_FAULTS: Duration = Duration::from_secs(4);
const LOOK_FOR_REQUESTS_EVERY: Duration = Duration::from_millis(500);
/// Mere counts reach the disk no more often than this.
const SAVE_COUNTS_EVERY: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub struct Memory(Arc<Mutex<Contents>>);

pub struct Contents {
    pub judge: Judge,
    pause: Option<Pause>,
    /// Why this process may not read the state file.
    pub load_error: Option<String>,
    /// The stored state did not come in time, so `judge` started from nothing.
    is_stand_in: bool,
    /// The state file could not be read, and must not be written.
    is_file_kept: bool,
    /// One of Slurm's hooks has seen a fault that we have not.
    pub is_fresh_look_due: bool,
    /// `None` for a single look, and until the state has been read.
    history_file: Option<Writer>,
    timers_file: Option<Writer>,
    saved_at: Instant,
}

impl Memory {
    /// Reads the stored state and this boot's kernel log. With `news` it then follows both, rings
    /// on each change and stores what it learns. Without, it does none of that.
    pub async fn load(live: &Live, news: Option<Arc<Notify>>) -> Self {
        let config = &live.now();
        let judge =
            Judge::new(config.clone(), Default::default(), Default::default(), fastrand::u32(..));
        let memory = Self(Arc::new(Mutex::new(Contents {
            judge,
            pause: None,
            load_error: None,
            is_stand_in: false,
            is_file_kept: false,
            is_fresh_look_due: false,
            history_file: None,
            timers_file: None,
            saved_at: Instant::now(),
        })));

        let (done, mut loaded) = oneshot::channel();
        let (shared, own_config, bell) = (memory.clone(), config.clone(), news.clone());
        thread::spawn(move || shared.follow_state_dir(&own_config, done, bell.as_deref()));
        if timeout(WAIT_FOR_STATE, &mut loaded).await.is_err() {
            let mut contents = memory.lock();
            // The state may have come between the timeout and the lock.
            if loaded.try_recv().is_err() {
                contents.is_stand_in = true;
                let reason = format!("{} does not answer", config.state_dir.display());
                contents.judge.history.note_state_lost(reason, clock::now());
            }
        }

        let (done, read) = oneshot::channel();
        let (shared, live) = (memory.clone(), live.clone());
        thread::spawn(move || {
            let listener = move |event: LogEvent| {
                shared.lock().judge.history.apply_log_event(event, clock::now())
            };
            let mut reader = Reader::new(live, Box::new(listener));
            let log = reader.start();
            let _ = done.send(());
            if let Some(news) = news {
                reader.follow(log, news);
            }
        });
        if timeout(WAIT_FOR_LOG, read).await.is_err() {
            let trouble = LogEvent::Trouble(Some("/dev/kmsg does not answer".into()));
            memory.lock().judge.history.apply_log_event(trouble, clock::now());
        }
        memory
    }

    pub fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn follow_state_dir(
        &self,
        config: &Arc<Config>,
        loaded: oneshot::Sender<()>,
        news: Option<&Notify>,
    ) {
        let mut requests = Requests::default();
        let Stored { mut judge, load_error, mut is_file_kept } =
            state_dir::load(config, &mut requests, news.is_some());
        let pause = Pause::load(&config.state_dir);
        let mut contents = self.lock();
        if contents.is_stand_in {
            drop(contents);
            judge = read_log_into(judge, config);
            contents = self.lock();
            judge.history.absorb(std::mem::take(&mut contents.judge.history), clock::now());
        }
        contents.judge = judge;
        contents.pause = pause;
        contents.load_error = load_error;
        contents.is_file_kept = is_file_kept;
        let _ = loaded.send(());
        let Some(news) = news else { return };
        contents.history_file =
            Some(Writer::new(state_dir::history_file(config, is_file_kept), history::FORMAT));
        contents.timers_file = Some(Writer::new(state_dir::timers_file(config), timers::FORMAT));
        // Even with no change, since what was loaded may have come from the spare file.
        contents.save(Change::None);
        drop(contents);

        loop {
            news.notify_one();
            let inbox = loop {
                thread::sleep(LOOK_FOR_REQUESTS_EVERY);
                if is_file_kept && !self.lock().judge.history.is_state_lost() {
                    is_file_kept = !self.return_to_usual_file(config);
                }
                if requests.have_changed(config) {
                    break state_dir::Inbox::read(config);
                }
            };
            let pause = Pause::load(&config.state_dir);
            let mut contents = self.lock();
            contents.pause = pause;
            contents.is_fresh_look_due |= requests.take_fresh_look();
            inbox.hand_to(&mut contents.judge.history, clock::now());
        }
    }

    /// Once an admin has dealt with an unreadable state file. Returns whether it worked.
    fn return_to_usual_file(&self, config: &Config) -> bool {
        if !state_dir::set_unreadable_file_aside(config) {
            return false;
        }
        let usual = Writer::new(state_dir::history_file(config, false), history::FORMAT);
        let interim = self.lock().history_file.replace(usual);
        self.lock().save(Change::None);
        drop(interim);
        state_dir::remove_interim_file(config);
        true
    }

    /// Stores what is left, and waits a few seconds at most for the disk.
    pub fn close(&self) {
        let mut contents = self.lock();
        contents.save(Change::SaveLater);
        let (history, timers) = (contents.history_file.take(), contents.timers_file.take());
        drop(contents);
        if let Some(history) = history {
            history.close(EXTRA_WAIT_FOR_FAULTS);
        }
        drop(timers);
    }
}

/// For a state that came late: the log's reader has passed the records that it lacks.
pub(super) fn read_log_into(judge: Judge, config: &Arc<Config>) -> Judge {
    let judge = Arc::new(Mutex::new(judge));
    let shared = judge.clone();
    let listener = move |event: LogEvent| {
        shared
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .history
            .apply_log_event(event, clock::now())
    };
    let _ = Reader::new(Live::fixed(config.clone()), Box::new(listener)).start();
    let judge = Arc::into_inner(judge).expect("the reader has been dropped");
    judge.into_inner().unwrap_or_else(PoisonError::into_inner)
}

impl Contents {
    pub fn maintenance(&self, directives: &Directives, now: Moment) -> Option<Maintenance> {
        self.judge.maintenance(
            directives,
            self.pause.as_ref().and_then(|pause| pause.evidence(now.wall)),
            now,
        )
    }

    /// How long it is until time alone may change something.
    pub fn deadlines(&self, now: Moment) -> impl Iterator<Item = Duration> {
        self.judge
            .next_deadline(now)
            .into_iter()
            .chain(self.pause.as_ref().and_then(|pause| pause.time_left(now.wall)))
    }

    pub fn save_error(&self) -> Option<String> {
        self.history_file.as_ref().and_then(Writer::error)
    }

    /// Stores the history here and now, unless the stored one was never read.
    pub fn save_single_look(&self, config: &Config) -> std::io::Result<()> {
        if self.is_stand_in || self.load_error.is_some() {
            return Ok(());
        }
        state_dir::save_history(config, self.is_file_kept, &self.judge.history)
    }

    /// Hands what has changed to the writers' threads.
    pub fn save_if_due(&mut self) {
        let are_counts_due = self.saved_at.elapsed() >= SAVE_COUNTS_EVERY;
        self.save(if are_counts_due { Change::SaveLater } else { Change::SaveNow });
    }

    fn save(&mut self, least: Change) {
        if let Some(file) =
            self.history_file.as_ref().filter(|_| self.judge.history.take_unsaved(least))
        {
            file.save(&self.judge.history);
            self.saved_at = Instant::now();
        }
        if let Some(file) = self.timers_file.as_ref().filter(|_| self.judge.timers.take_unsaved()) {
            file.save(&self.judge.timers);
        }
    }
}
