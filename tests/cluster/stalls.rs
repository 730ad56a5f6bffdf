//! A request that gets no answer holds up no write that protects jobs.

use testbed::Trouble;

use crate::*;

impl Worker<'_> {
    /// A request without an answer counts as an error once its deadline has passed.
    #[track_caller]
    fn assert_no_deadline_has_passed(&self) {
        assert_eq!(self.api_errors(), 0.0);
    }
}

#[test]
fn the_cordon_and_the_condition_wait_for_no_event_label_or_earlier_condition() {
    for stalled in
        [["POST", "/events"], ["PATCH", "nvidia.present"], ["PATCH", "No fault was found"]]
    {
        let (worker, proxy) =
            Worker::behind_proxy(|proxy| proxy.disturb(&stalled, Trouble::NoAnswer));
        eventually("the request that stalls", || !proxy.arrivals(&stalled).is_empty());
        worker.break_driver();
        worker.await_cordon();
        worker.await_condition("False");
        worker.assert_no_deadline_has_passed();

        proxy.restore();
        worker.await_event("Cordoned");
    }
}

#[test]
fn the_condition_and_the_soft_taint_wait_for_no_lease() {
    let (worker, proxy) =
        Worker::behind_proxy(|proxy| proxy.disturb(&["/leases"], Trouble::NoAnswer));
    worker.await_condition("True");
    worker.break_driver();
    worker.await_condition("False");
    worker.await_taints(&[SOFT_TAINT]);
    worker.assert_no_deadline_has_passed();
    assert!(!worker.node.is_cordoned());

    proxy.restore();
    worker.await_cordon();
    assert!(worker.node.taints().is_empty());
}

#[test]
fn slow_leases_still_lead_to_a_cordon_with_one_slot() {
    let (worker, proxy) = Worker::behind_proxy(|_| {});
    await_rest(|| proxy.arrivals(&[]).len());
    // Far from both the 2 s after which the soft taint is due and the 20 s that a request may take.
    proxy.disturb(&["POST /apis", "/leases"], Trouble::Delay(5 * A_WHILE));
    worker.break_driver();
    worker.await_cordon();
    assert!(!proxy.arrivals(&["PATCH", "PreferNoSchedule"]).is_empty());
    assert_eq!(proxy.arrivals(&["POST /apis", "/leases"]).len(), 1);
}

#[test]
fn the_condition_and_a_pause_wait_for_no_cordon() {
    let cordon = ["PATCH", "unschedulable"];
    let (worker, _proxy) = Worker::behind_proxy(|proxy| proxy.disturb(&cordon, Trouble::NoAnswer));
    worker.break_driver();
    worker.await_condition("False");
    worker.label("accelwatch.io/paused", Some("true"));
    worker.agent.await_finding("Paused");
    worker.assert_no_deadline_has_passed();
}

#[test]
fn the_cordon_waits_for_no_soft_taint() {
    let soft_taint = ["PATCH", "PreferNoSchedule"];
    let (worker, proxy) =
        Worker::behind_proxy(|proxy| proxy.disturb(&soft_taint, Trouble::NoAnswer));
    worker.agent.change_setting("kubernetes", "{max_unavailable: 0}");
    eventually("the reload", || {
        worker.node.label("accelwatch.io/max-unavailable").is_some_and(|max| max == "0")
    });
    worker.break_driver();
    eventually("the request that stalls", || !proxy.arrivals(&soft_taint).is_empty());
    worker.agent.change_setting("kubernetes", "{max_unavailable: 1}");
    worker.await_cordon();
    worker.assert_no_deadline_has_passed();
}
