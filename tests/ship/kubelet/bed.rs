//! The cluster of `with-kubelet.sh`, with our image, and a simulated host root for its one kubelet.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    thread,
};

use testbed::{
    Cluster, H100, Host, Metrics, Value, command, eventually, get, json, repository, succeed,
    target_dir,
};

use crate::helm::NAMESPACE;

pub const NODE: &str = "bed";
/// A Node with no kubelet, where a pod neither starts nor ends.
pub const DEAD_NODE: &str = "dead";
pub const IMAGE: &str = concat!("localhost/accelwatch:", env!("CARGO_PKG_VERSION"));
/// It holds `/busybox`, and sleeps.
pub const JOB_IMAGE: &str = "localhost/pause:bed";

pub struct Bed {
    pub cluster: Cluster,
    /// Two H100s, at first with no driver.
    pub host: Host,
    pub dir: PathBuf,
    mounts: RefCell<BTreeSet<PathBuf>>,
}

impl Bed {
    pub fn new(dir: &Path) -> Self {
        let archive = dir.join("accelwatch.tar");
        let mut build = command(repository("tests/ship/build-image.sh"));
        succeed(build.arg(IMAGE).arg(&archive).env("CARGO_TARGET_DIR", target_dir()));
        succeed(command("ctr").args(["images", "import"]).arg(archive));

        let (cluster, host) = (Cluster::attach(dir), Host::empty());
        host.add_gpus(&H100, 2);
        let dead = json!({"name": DEAD_NODE, "labels": {"kubernetes.io/os": "linux"}});
        let room = json!({"capacity": {"cpu": "1", "memory": "4Gi", "pods": "10"}});
        cluster.create("/api/v1/nodes", json!({"metadata": dead, "status": room}));
        Self { cluster, host, dir: dir.into(), mounts: RefCell::default() }
    }

    /// Mounts a folder of this machine in the host root, in place of any that we mounted there.
    pub fn mount(&self, source: &Path, target: &str) {
        let target = self.host.mkdir(target).path(target);
        if !self.mounts.borrow_mut().insert(target.clone()) {
            succeed(command("umount").arg("--lazy").arg(&target));
        }
        succeed(command("mount").arg("--bind").args([source, &target]));
    }

    pub fn unmount(&self, target: &str) {
        succeed(command("umount").arg("--lazy").arg(self.host.path(target)));
        self.mounts.borrow_mut().remove(&self.host.path(target));
    }

    pub fn node(&self) -> Value {
        self.cluster.get(&format!("/api/v1/nodes/{NODE}"))
    }

    /// Waits for the Node's condition to have this status, and returns its reason.
    #[track_caller]
    pub fn await_condition(&self, status: &str) -> Value {
        testbed::eventually_some(&format!("the condition {status}"), || {
            let node = self.node();
            let mut all = node["status"]["conditions"].as_array()?.iter();
            let ours = all.find(|c| c["type"] == "AcceleratorsHealthy" && c["status"] == status)?;
            Some(ours["reason"].clone())
        })
    }

    #[track_caller]
    pub fn await_cordon(&self, cordoned: bool) {
        let what = if cordoned { "the cordon" } else { "the release" };
        eventually(what, || (self.node()["spec"]["unschedulable"] == true) == cordoned);
    }

    pub fn agents_on(&self, node: &str) -> Vec<Value> {
        let on_node = format!("fieldSelector=spec.nodeName%3D{node}");
        self.cluster.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods?{on_node}"))
    }

    /// The agent's pod, once the kubelet's probe has found it ready.
    pub fn ready_agent(&self) -> Option<Value> {
        self.agents_on(NODE).into_iter().find(|pod| {
            pod["status"]["containerStatuses"][0]["ready"] == true
                && pod["metadata"]["deletionTimestamp"].is_null()
        })
    }

    /// Runs the image's binary in the agent's pod.
    #[track_caller]
    pub fn exec(&self, args: &[&str]) -> String {
        let pod = self.ready_agent().expect("a ready agent");
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.cluster.kubectl(&[&["-n", NAMESPACE, "exec", name, "--", "accelwatch"], args].concat())
    }

    pub fn metrics(&self) -> Metrics {
        Metrics::parse(get("http://127.0.0.1:10473/metrics").unwrap().body)
    }
}

impl Drop for Bed {
    fn drop(&mut self) {
        if thread::panicking() {
            let agents = "--selector=app.kubernetes.io/name=accelwatch";
            for args in
                [&["get", "events", "-A"][..], &["logs", "--tail=60", "-n", NAMESPACE, agents]]
            {
                let _ = self.cluster.tool("kubectl").args(args).status();
            }
        }
        // Or removing the host root would remove what is mounted in it.
        for target in self.mounts.get_mut().iter() {
            let _ = command("umount").arg("--lazy").arg(target).status();
        }
    }
}
