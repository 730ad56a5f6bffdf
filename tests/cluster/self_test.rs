//! The agent's self-tests, which run only while the node is out.

use testbed::{Fault, Output, assert_mentions};

use crate::*;

const BEFORE_RELEASE: &str = "test: {when: [release], length: 10ms}";
const ON_REQUEST: &str = "test: {length: 10ms}";
const REQUEST: &str = "accelwatch.io/test";

impl Worker<'_> {
    fn with_idle_gpus(node: Node<'static>, config: &str) -> Self {
        let host = Host::h100(2).with_processes();
        host.cuda().log_calls();
        let worker = Worker::with(host, node, config);
        worker.await_condition("True");
        worker
    }

    fn idle(config: &str) -> Self {
        Self::with_idle_gpus(Cluster::shared().node(), config)
    }

    fn has_made_a_context(&self) -> bool {
        self.host.calls().iter().any(|call| call.function == "cuDevicePrimaryCtxRetain")
    }

    fn last_test(&self) -> Value {
        self.agent.health().devices()[1]["test"].clone()
    }

    fn break_and_repair(&self) {
        self.break_driver();
        self.await_cordon();
        self.repair();
    }

    fn ask_for_test(&self, more: &[&str]) -> Output {
        let admin = self.host.accelwatch().env("KUBECONFIG", Cluster::shared().kubeconfig());
        admin.run(&[&["test", "--node", &self.node.name], more].concat())
    }

    fn hold_test(&self) {
        self.host.cuda().fault_in("kernel.fill", Fault::Hang);
    }
}

#[test]
fn a_node_whose_readings_are_good_but_whose_gpu_miscalculates_is_not_released() {
    let worker = Worker::idle(BEFORE_RELEASE);
    worker.host.gpu(1).set("bad_sm", 2);
    stays(A_WHILE, "no test in service", || !worker.has_made_a_context());
    worker.break_and_repair();
    stays(A_WHILE, "the cordon", || worker.node.is_cordoned());
    let finding = worker.agent.await_finding("SelfTestWrongBits");
    assert_eq!(finding["device"], worker.host.gpu(1).pci);
    eventually("the reason", || worker.node.condition()["reason"] == "SelfTestWrongBits");
    assert!(worker.node.events().iter().all(|event| event["reason"] != "Released"));

    // Neither an uncordon nor a card that behaves for now ends it.
    worker.host.gpu(1).unset("bad_sm");
    worker.node.set_cordon(false);
    worker.await_cordon();
    worker.assert_stays_cordoned(true);

    worker.node.patch(json!({"metadata": {"annotations": {"accelwatch.io/clear": "true"}}}));
    worker.await_release();
    let test = worker.last_test();
    assert_eq!((&test["outcome"], &test["reason"]), (&json!("passed"), &json!("release")));
}

#[test]
fn by_default_nothing_is_tested() {
    let worker = Worker::idle("");
    worker.break_and_repair();
    worker.await_release();
    assert!(!worker.has_made_a_context());
}

#[test]
fn a_release_waits_for_the_last_job_even_across_a_restart() {
    let mut worker = Worker::idle(BEFORE_RELEASE);
    worker.host.add_process(4242, "R (running)", &[]).gpu(0).set("compute_process", 4242);
    worker.break_and_repair();
    worker.agent.await_report("the wait", |it| format!("{it:?}").contains("held by process 4242"));
    assert_eq!(worker.agent.metric("accelwatch_test_pending", &[("stage", "waiting")]), Some(1.0));
    worker.await_page("until its self-test has run");
    worker.agent.restart();
    worker.assert_stays_cordoned(true);
    assert!(!worker.has_made_a_context());

    worker.host.remove("proc/4242").gpu(0).unset("compute_process");
    worker.await_release();
    assert_eq!(worker.last_test()["outcome"], "passed");
}

#[test]
fn a_test_that_cannot_run_releases_nothing_and_condemns_nothing() {
    let worker = Worker::idle(BEFORE_RELEASE);
    worker.host.cuda().fault_in("cuModuleLoadData", Fault::Fail(221));
    worker.break_and_repair();
    worker.agent.await_finding("SelfTestInconclusive");
    worker.agent.health().assert("degraded", &["SelfTestInconclusive"]).says(&["error 221"]);
    worker.assert_stays_cordoned(true);
    worker.node.set_cordon(false);
    worker.agent.await_verdict("healthy");
    worker.assert_stays_cordoned(false);
}

#[test]
fn the_startup_taint_is_lifted_only_after_a_pass() {
    for is_sound in [true, false] {
        let (node, host) = (Cluster::shared().node(), Host::h100(2).with_processes());
        node.patch(
            json!({"spec": {"taints": [{"key": "example.com/new", "effect": "NoSchedule"}]}}),
        );
        host.cuda().log_calls().fault_in("kernel.fill", Fault::Hang);
        host.gpu(1).set("stuck_bit", if is_sound { "!3" } else { "4096" });
        let config = "probe_timeout: 5m\ntest: {when: startup, length: 10ms}\n\
                      kubernetes: {startup_taint: example.com/new}";
        let worker = Worker::with(host, node, config);
        eventually("the test", || worker.has_made_a_context());
        assert_eq!(worker.node.taints(), ["example.com/new:NoSchedule"]);
        worker.host.cuda().heal();
        if is_sound {
            worker.await_taints(&[]);
            assert_eq!(worker.last_test()["reason"], "startup");
        } else {
            worker.await_cordon();
            assert!(worker.node.taints().contains(&"example.com/new:NoSchedule".into()));
        }
    }
}

#[test]
fn a_request_takes_the_node_out_tests_it_and_puts_it_back() {
    let worker = Worker::idle(ON_REQUEST);
    let output = worker.ask_for_test(&[]);
    assert_eq!(output.code, 0, "{output:?}");
    assert_mentions(output.stdout, &["0000:1b:00.0  passed", "0000:1c:00.0  passed"]);
    assert_eq!(worker.await_event("Cordoned"), "Cordoned for a self-test.");
    worker.await_release();
    assert_eq!(worker.node.annotation(REQUEST), None);

    let output = worker.ask_for_test(&["--device", "0000:99:00.0"]);
    assert_eq!((output.code, output.stdout.contains("no such device")), (3, true), "{output:?}");
    worker.node.patch(json!({"metadata": {"annotations": {REQUEST: "for=ever"}}}));
    eventually("the refusal", || {
        worker.node.annotation("accelwatch.io/test-result").unwrap().contains("not a duration")
    });

    worker.host.gpu(1).set("alias", 4096);
    let output = worker.ask_for_test(&["--device", "0000:1c:00.0", "--for", "20ms"]);
    assert_eq!((output.code, output.stdout.contains("1b:00")), (2, false), "{output:?}");
    worker.assert_stays_cordoned(true);
}

#[test]
fn an_uncordon_or_a_pause_ends_a_running_test() {
    let worker = Worker::idle("probe_timeout: 5m");
    worker.hold_test();
    for stop in ["uncordon", "pause"] {
        worker.host.write(".sim/calls", "");
        worker.node.patch(json!({"metadata": {"annotations": {REQUEST: stop}}}));
        eventually("the test", || worker.has_made_a_context());
        assert!(worker.node.is_cordoned());
        match stop {
            "uncordon" => worker.node.set_cordon(false),
            _ => assert_eq!(worker.host.run(&["pause"]).code, 0),
        }
        eventually("the answer", || worker.node.annotation(REQUEST).is_none());
        assert_eq!(worker.last_test()["outcome"], "inconclusive");
        eventually("the test's child to end", || !worker.agent.holds("libcuda"));
        assert_eq!(worker.node.is_cordoned(), stop == "pause");
    }
}

#[test]
fn an_idle_node_is_tested_periodically_and_a_busy_one_is_left_alone() {
    let mut worker = Worker::idle("");
    worker.host.add_process(4242, "R (running)", &[]).gpu(0).set("compute_process", 4242);
    worker.reconfigure("probe_timeout: 5m\ntest: {every: 3s, length: 10ms}");
    worker.assert_stays_cordoned(false);
    assert!(!worker.has_made_a_context());

    worker.hold_test();
    worker.host.remove("proc/4242").gpu(0).unset("compute_process");
    eventually("the test", || worker.has_made_a_context());
    assert_eq!(slot_holders(Cluster::shared(), &worker.node.namespace), [&*worker.node.name]);
    assert!(worker.node.is_cordoned());
    worker.host.cuda().heal();
    worker.await_release();
    let passes = [("pci", "0000:1b:00.0"), ("outcome", "passed")];
    eventually("the next", || {
        worker.agent.metric("accelwatch_test_runs_total", &passes) > Some(1.0)
    });
}

#[test]
fn no_test_goes_beyond_the_budget() {
    const ONE: &str = "kubernetes: {max_unavailable: 1}";
    let broken = Worker::idle(ONE);
    broken.break_driver();
    broken.await_cordon();
    let node = Cluster::shared().node_in(&broken.node.namespace);
    let worker = Worker::with_idle_gpus(node, &format!("{ONE}\ntest: {{every: 2s, length: 10ms}}"));
    worker.await_event("BudgetExhausted");
    let output = worker.ask_for_test(&[]);
    assert_eq!((output.code, output.stdout.contains("budget")), (3, true), "{output:?}");
    assert!(!worker.node.is_cordoned() && !worker.has_made_a_context());

    broken.repair();
    eventually("a test", || worker.last_test()["reason"] == "periodic");
}
