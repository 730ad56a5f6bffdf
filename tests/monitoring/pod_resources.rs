//! A kubelet socket that is absent or broken costs only the pod labels.

use std::os::unix::net::UnixListener;

use testbed::{Host, eventually};

const UP: &str = "accelwatch_pod_resources_up";

#[test]
fn without_an_answer_from_the_kubelet_all_else_works() {
    let host = Host::h100(1);
    let agent = host.agent("");
    agent.await_verdict("healthy");
    assert_eq!(agent.metric(UP, &[]), None);

    let folder = "var/lib/kubelet/pod-resources";
    drop(UnixListener::bind(host.mkdir(folder).path(folder).join("kubelet.sock")).unwrap());
    eventually("the dead socket to be noticed", || agent.metric(UP, &[]) == Some(0.0));
    testbed::eventually("the log to say so", || {
        agent.log().contains("cannot tell which pods hold devices")
    });
    agent.health().assert("healthy", &[]);
}
