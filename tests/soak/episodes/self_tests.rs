//! Self-tests, which may run only while the node is out and has no job.

use testbed::{Fault, Report, json};

use super::{GPUS, Subject};
use crate::watch::eventually;

const REQUEST: &str = "accelwatch.io/test";

impl Subject<'_> {
    /// The test is held in its first kernel, so that the cordon can be seen.
    pub(super) fn requested_test(&mut self) {
        self.be_patient();
        self.host.cuda().fault_in("kernel.fill", Fault::Hang);
        // An agent refuses a request while it cannot check the budget, and stops a test when it loses
        // sight of its Node. So the node may go out and come back several times, until a test passes.
        self.expect(false, |it| {
            eventually("the test to begin", || {
                let has_begun = it.has_begun_a_test();
                let node = it.watch.as_admin(|node| node.get());
                if node["metadata"]["annotations"][REQUEST].is_null() {
                    it.request_test();
                    return false;
                }
                assert!(
                    !has_begun || node["spec"]["unschedulable"] == true,
                    "a test runs in service"
                );
                has_begun
            });
            it.mishap();
            it.host.cuda().heal();
            eventually("the test to pass", || {
                let is_answered = it.watch.as_admin(|node| node.annotation(REQUEST).is_none());
                let has_passed = is_answered && have_all_passed(&it.agent.health());
                if is_answered && !has_passed {
                    it.request_test();
                }
                has_passed
            });
        });
        self.back_to_usual(&["probe_timeout"]);
        self.forget_steps_and_tests();
    }

    /// The driver is mended, but the test before the release finds that a GPU miscalculates.
    pub(super) fn failed_test(&mut self) {
        let index = self.random.usize(..GPUS);
        let gpu = self.host.gpu(index);
        self.be_patient();
        self.reload("test", "{when: [release], length: 10ms}");
        self.start_job(index);
        gpu.set("bad_sm", 2);
        self.expect(true, Self::swap_libraries);
        self.repair_driver();
        eventually("the test to wait for the job", || {
            self.agent.metric("accelwatch_test_pending", &[("stage", "waiting")]) == Some(1.0)
        });
        self.mishap();
        self.end_job(index);
        assert_eq!(self.agent.await_finding("SelfTestWrongBits")["device"], gpu.pci);
        self.mishap();
        self.agent.await_finding("SelfTestWrongBits");
        gpu.unset("bad_sm");
        self.expect(false, |it| it.clear());
        self.agent.await_report("each GPU to have passed", have_all_passed);
        self.back_to_usual(&["probe_timeout", "test"]);
        self.forget_steps_and_tests();
    }

    fn request_test(&self) {
        self.host.write(".sim/calls", "");
        let request = json!({"metadata": {"annotations": {REQUEST: "true"}}});
        self.watch.as_admin(|node| node.patch(request));
    }
}

fn have_all_passed(report: &Report) -> bool {
    report.devices().iter().filter(|it| it["test"]["outcome"] == "passed").count() == GPUS
}
