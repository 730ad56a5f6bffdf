//! Who holds each device: pods by the kubelet's pod-resources socket, and the rest by `/proc`.

mod afresh;
pub mod allocations;
mod device_id;
pub mod kubelet;
pub mod messages;
mod processes;
mod socket;
#[cfg(test)]
mod tests;

use std::time::Duration;

use prometheus::{IntGaugeVec, Opts, Registry};
use tokio::{sync::watch, task::spawn_blocking, time::sleep};

pub use self::afresh::look_afresh;
use self::{
    allocations::Allocations,
    processes::{Processes, Searcher, Unsampled},
    socket::Connector,
};
use crate::{
    config::{Config, Live},
    host::Root,
    model::{KubeletState, Snapshot},
};

/// We have to poll, and the kubelet limits the rate of all the socket's clients together.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_SEARCH_INTERVAL: Duration = Duration::from_secs(1);

/// What came of the last question to the kubelet.
#[derive(Clone, Debug, Default, PartialEq)]
enum Pods {
    #[default]
    NotAsked,
    NoSocket,
    /// The previous answer is not kept, so that a pod that may be gone is never named.
    NoAnswer {
        socket: &'static str,
        reason: String,
    },
    Answered {
        socket: &'static str,
        allocations: Allocations,
    },
}

impl Pods {
    fn fill_in(&self, snapshot: &mut Snapshot) {
        snapshot.kubelet = match self {
            Self::NotAsked => KubeletState::NotAsked,
            Self::NoSocket => KubeletState::NoSocket,
            Self::NoAnswer { socket, reason } => {
                KubeletState::NoAnswer(format!("{socket}: {reason}"))
            }
            Self::Answered { allocations, .. } => {
                snapshot.unplaced_grants = allocations.attribute(&mut snapshot.devices);
                KubeletState::Answered
            }
        };
    }
}

/// The latest answers of the two tasks that keep asking.
pub struct Holders {
    pods: watch::Receiver<Pods>,
    processes: watch::Receiver<Processes>,
    unsampled: watch::Sender<Unsampled>,
}

impl Holders {
    pub fn follow(config: &Live, registry: &Registry) -> Self {
        let (unsampled, wanted) = watch::channel(Unsampled::default());
        let processes = follow_processes(config.clone(), wanted);
        Self { pods: follow_pods(config.clone(), registry), processes, unsampled }
    }

    pub fn fill_in(&mut self, snapshot: &mut Snapshot) {
        let unsampled = Unsampled::of(snapshot);
        if *self.unsampled.borrow() != unsampled {
            self.unsampled.send_replace(unsampled);
        }
        self.pods.borrow_and_update().fill_in(snapshot);
        self.processes.borrow_and_update().fill_in(snapshot);
    }

    /// Ends when an answer differs from the last.
    pub async fn changed(&mut self) {
        tokio::select! {
            Ok(()) = self.pods.changed() => {}
            Ok(()) = self.processes.changed() => {}
            else => std::future::pending().await,
        }
    }
}

/// For a single look.
pub async fn fill_in_once(config: &Config, snapshot: &mut Snapshot) {
    let (mut kubelet, mut searcher) = (Kubelet::new(config.root()), Searcher::default());
    let (pods, processes) =
        tokio::join!(kubelet.ask(), searcher.search(config, Unsampled::of(snapshot)));
    pods.fill_in(snapshot);
    processes.fill_in(snapshot);
}

fn follow_pods(mut config: Live, registry: &Registry) -> watch::Receiver<Pods> {
    let help = "Whether the kubelet last said which pods hold devices. Absent with no socket.";
    let up = IntGaugeVec::new(Opts::new("accelwatch_pod_resources_up", help), &["socket"])
        .expect("the name is valid");
    registry.register(Box::new(up.clone())).expect("registered once");

    let (sender, receiver) = watch::channel(Pods::default());
    tokio::spawn(async move {
        let mut kubelet = Kubelet::new(config.now().root());
        while !sender.is_closed() {
            let pods = kubelet.ask().await;
            if *sender.borrow() != pods {
                report_change(&pods, &up);
                sender.send_replace(pods);
            }
            let interval = config.now().interval.max(SHORTEST_INTERVAL);
            tokio::select! {
                () = sleep(interval) => {}
                () = config.changed() => {}
            }
        }
    });
    receiver
}

fn follow_processes(
    config: Live,
    mut wanted: watch::Receiver<Unsampled>,
) -> watch::Receiver<Processes> {
    let (sender, receiver) = watch::channel(Processes::unknown("the first look is under way"));
    tokio::spawn(async move {
        let mut searcher = Searcher::default();
        while !sender.is_closed() {
            let (config, devices) = (config.now(), wanted.borrow_and_update().clone());
            let are_all_sampled = devices == Unsampled::default();
            let found = searcher.search(&config, devices).await;
            // Then all that a search can find is that Slurm has been installed.
            let is_idle = are_all_sampled && found.has_no_slurm();
            let shortest = if is_idle { SHORTEST_INTERVAL } else { SHORTEST_SEARCH_INTERVAL };
            if *sender.borrow() != found {
                sender.send_replace(found);
            }
            tokio::select! {
                () = sleep(config.interval.max(shortest)) => {}
                Ok(()) = wanted.changed() => {}
            }
        }
    });
    receiver
}

struct Kubelet {
    root: Root,
    connector: Connector,
    /// A kubelet that stops removes its socket, and its pods run on.
    last_socket: Option<&'static str>,
    /// The last answer, as it came and with its aliases looked up.
    last: (Allocations, Allocations),
}

impl Kubelet {
    fn new(root: Root) -> Self {
        let connector = Connector::new(root.clone());
        Self { root, connector, last_socket: None, last: Default::default() }
    }

    async fn ask(&mut self) -> Pods {
        let Some((socket, stream)) = self.connector.connect().await else {
            let gone = |socket| Pods::NoAnswer { socket, reason: "the socket has gone".into() };
            return self.last_socket.map_or(Pods::NoSocket, gone);
        };
        self.last_socket = Some(socket);
        let answer = async {
            let raw = Allocations::from(kubelet::list_pods(stream?).await?);
            if raw != self.last.0 {
                let root = self.root.clone();
                self.last =
                    spawn_blocking(move || (raw.clone(), raw.resolve_aliases(&root))).await?;
            }
            anyhow::Ok(self.last.1.clone())
        };
        match answer.await {
            Ok(allocations) => Pods::Answered { socket, allocations },
            Err(error) => Pods::NoAnswer { socket, reason: format!("{error:#}") },
        }
    }
}

fn report_change(pods: &Pods, up: &IntGaugeVec) {
    up.reset();
    match pods {
        Pods::NotAsked | Pods::NoSocket => {}
        Pods::NoAnswer { socket, reason } => {
            up.with_label_values(&[socket]).set(0);
            tracing::warn!(socket, reason, "cannot tell which pods hold devices");
        }
        Pods::Answered { socket, .. } => up.with_label_values(&[socket]).set(1),
    }
}
