//! The kubelet's folder lies on a dead mount.

use std::fs;

use testbed::{DeadMount, eventually, inside, stays};

use crate::{A_WHILE, Worker};

#[test]
fn a_fault_still_cordons_and_the_agent_answers_and_ends() {
    inside("with-own-mounts.sh", |_| {
        let mut worker = Worker::start("");
        let _mount = DeadMount::on(&worker.host.path("var/lib/kubelet"));
        let agent = &worker.agent;
        let is_up = || agent.metric("accelwatch_pod_resources_up", &[]);
        eventually("the kubelet to be given up", || is_up() == Some(0.0));
        eventually("the log to say why", || agent.log().contains("dead mount"));

        worker.host.gpu(0).log_xid(79, "GPU has fallen off the bus.");
        worker.await_cordon();
        assert_eq!(agent.get("/livez").status, 200);

        // The kubelet is asked every five seconds, and no further thread may block on it.
        let blocked_threads = || {
            let threads = fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap().flatten();
            let waits = threads.flat_map(|thread| fs::read_to_string(thread.path().join("wchan")));
            waits.filter(|wait| wait.contains("fuse") || wait == "request_wait_answer").count()
        };
        stays(3 * A_WHILE, "one blocked thread", || blocked_threads() == 1);
        assert!(worker.agent.terminate().success());
    });
}
