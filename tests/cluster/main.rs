//! The real binary against a real API server and scheduler.

#[macro_use]
extern crate testbed;

mod admin;
mod budget;
mod checks;
mod commands;
mod control;
mod cordon;
mod dead_kubelet_folder;
mod device_plugin;
mod device_taints;
mod labels;
mod operators;
mod outages;
mod pacing;
mod reload;
mod repair;
mod reports;
mod self_test;
mod stalls;
mod storm;
mod story;
mod suspects;

use std::time::Duration;

use testbed::{
    Agent, Cluster, DRIVER, Host, NEW_DRIVER, Node, Proxy, Value, eventually, json, stays,
};

const MISMATCH: &str = "DriverLibraryMismatch";
const CORDONED: &str = "accelwatch.io/cordoned";
const HARD_TAINT: &str = "accelwatch.io/unhealthy:NoSchedule";
const SOFT_TAINT: &str = "accelwatch.io/unhealthy:PreferNoSchedule";
/// Longer than `recover_after` and several samples.
const A_WHILE: Duration = Duration::from_secs(2);

/// A machine, its Node and its agent.
struct Worker<'a> {
    agent: Agent,
    host: Host,
    node: Node<'a>,
}

impl<'a> Worker<'a> {
    /// Healthy, in the shared cluster, with a budget of its own.
    fn start(config: &str) -> Self {
        Self::on(Cluster::shared().node(), config)
    }

    fn on(node: Node<'a>, config: &str) -> Self {
        let worker = Self::with(Host::h100(1), node, config);
        worker.await_condition("True");
        worker
    }

    fn with(host: Host, node: Node<'a>, config: &str) -> Self {
        Self { agent: host.accelwatch().on(&node).config(config).spawn(), host, node }
    }

    /// In the shared cluster, behind a proxy that is first set up by `prepare`. Waits for no write.
    fn behind_proxy(prepare: impl FnOnce(&Proxy)) -> (Self, Proxy) {
        let (host, node) = (Host::h100(1), Cluster::shared().node());
        let proxy = Cluster::shared().proxy_for(&node);
        prepare(&proxy);
        let agent = host.accelwatch().on(&node).env("KUBECONFIG", &proxy.kubeconfig).start();
        (Self { agent, host, node }, proxy)
    }

    fn api_errors(&self) -> f64 {
        let metrics = self.agent.metrics();
        let errors = metrics.all("accelwatch_kubernetes_api_errors_total", &[]);
        errors.iter().map(|series| series.value).sum()
    }

    fn reconfigure(&mut self, config: &str) {
        self.agent.kill();
        self.agent = self.host.accelwatch().on(&self.node).config(config).start();
    }

    fn break_driver(&self) {
        self.host.install_libraries(NEW_DRIVER);
    }

    fn repair(&self) {
        self.host.load_module(NEW_DRIVER);
    }

    fn roll_back(&self) {
        self.host.install_libraries(DRIVER);
    }

    /// `None` removes it.
    fn label(&self, key: &str, value: Option<&str>) {
        self.node.patch(json!({"metadata": {"labels": {key: value}}}));
    }

    fn gauge(&self, name: &str) -> f64 {
        self.agent.metric(&format!("accelwatch_kubernetes_{name}"), &[]).unwrap()
    }

    /// Waits for the status page to say this.
    #[track_caller]
    fn await_page(&self, words: &str) {
        eventually(words, || self.agent.get("/").body.contains(words));
    }

    #[track_caller]
    fn await_cordon(&self) {
        eventually("the cordon", || self.node.is_cordoned());
    }

    #[track_caller]
    fn await_release(&self) {
        eventually("the release", || !self.node.is_cordoned() && self.node.taints().is_empty());
    }

    #[track_caller]
    fn await_taints(&self, taints: &[&str]) {
        eventually(&format!("the taints {taints:?}"), || self.node.taints() == taints);
    }

    #[track_caller]
    fn await_condition(&self, status: &str) -> Value {
        testbed::eventually_some(&format!("the condition {status}"), || {
            Some(self.node.condition()).filter(|condition| condition["status"] == status)
        })
    }

    /// Waits for these words in the condition's message, and returns the condition.
    #[track_caller]
    fn await_message(&self, words: &str) -> Value {
        testbed::eventually_some(words, || {
            Some(self.node.condition()).filter(|it| it["message"].to_string().contains(words))
        })
    }

    /// Waits for a label of ours, such as `nvidia.driver`.
    #[track_caller]
    fn await_label(&self, name: &str, value: &str) {
        let key = format!("accelwatch.io/{name}");
        eventually(&format!("{key}={value}"), || self.node.label(&key).as_deref() == Some(value));
    }

    /// All that a new agent writes for a healthy node. A stall among these would pass for rest.
    #[track_caller]
    fn await_first_writes(&self) {
        self.await_event("Healthy");
        self.await_label("nvidia.runtime", "12.4");
    }

    /// The message of the first Event with this reason.
    #[track_caller]
    fn await_event(&self, reason: &str) -> String {
        testbed::eventually_some(reason, || {
            let event = self.node.events().into_iter().find(|event| event["reason"] == reason)?;
            Some(event["message"].as_str()?.to_owned())
        })
    }

    #[track_caller]
    fn assert_stays_cordoned(&self, cordoned: bool) {
        stays(A_WHILE, &format!("cordoned: {cordoned}"), || self.node.is_cordoned() == cordoned);
    }
}

fn leases(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

/// The names of the nodes that hold slots, sorted.
fn slot_holders(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let slots = cluster.list(&(leases(namespace) + "?labelSelector=accelwatch.io/budget%3Dslot"));
    let holder = |slot: &Value| slot["spec"]["holderIdentity"].as_str().unwrap().to_owned();
    let mut holders: Vec<_> = slots.iter().map(holder).collect();
    holders.sort();
    holders
}

/// Waits for a spell without writes, so that the next count of them starts from rest.
fn await_rest(writes: impl Fn() -> usize) -> usize {
    testbed::eventually_some("the writes to end", || {
        let before = writes();
        std::thread::sleep(A_WHILE);
        (writes() == before).then_some(before)
    })
}
