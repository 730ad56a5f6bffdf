//! The agent never floods the API server.

use std::time::Instant;

use testbed::Trouble;

use crate::*;

const LAST_FAULT: &str = "accelwatch.io/last-fault";
const WATCHED: Duration = Duration::from_secs(5);

/// The most writes that a gap allows in this time: four at once, and then one for each doubling.
fn allowed_since(start: Instant) -> usize {
    5 + start.elapsed().as_secs().max(1).ilog2() as usize
}

#[test]
fn two_agents_that_fight_over_one_node_back_off_and_say_why() {
    let worker = Worker::start("");
    worker.break_driver();
    worker.await_cordon();
    let (before, other_host) = (await_rest(|| worker.node.requests().len()), Host::h100(1));
    let launch = other_host.accelwatch().on(&worker.node).config("kubernetes: {action: report}");
    let mut other = launch.start();

    assert!(worker.await_event("WriteUndone").contains("second agent"));
    eventually("the log to say so", || {
        [&worker.agent, &other].iter().any(|agent| agent.log().contains("second agent"))
    });
    // A few rounds are fought at once, and then one each time that the gap has doubled.
    stays(WATCHED, "few requests", || worker.node.requests().len() - before < 250);

    other.kill();
    worker.await_cordon();
    worker.await_condition("False");
}

#[test]
fn a_patch_that_keeps_failing_is_retried_ever_more_slowly() {
    for (status, words) in [(404, "404 Not Found"), (409, "409 Conflict"), (500, "500 Internal")] {
        let (worker, proxy) = Worker::behind_proxy(|_| {});
        await_rest(|| proxy.arrivals(&[]).len());
        let before = proxy.arrivals(&[]).len();
        proxy.disturb(&["PATCH /api/v1/nodes"], Trouble::Status(status));
        worker.break_driver();
        worker.await_page("refused to take it out");
        eventually("the log to say why", || worker.agent.log().contains(words));
        // Three kinds of write, each tried about ten times at most, with a read after each conflict.
        stays(WATCHED, "few requests", || proxy.arrivals(&[]).len() - before <= 70);
        assert_eq!(worker.gauge("up"), 0.0);

        proxy.restore();
        worker.await_cordon();
    }
}

#[test]
fn nothing_is_asked_again_before_retry_after() {
    let (worker, proxy) =
        Worker::behind_proxy(|proxy| proxy.disturb(&[], Trouble::RetryAfter(300)));
    worker.await_page("429 Too Many Requests");
    stays(WATCHED, "one request", || proxy.arrivals(&[]).len() == 1);
}

#[test]
fn a_write_that_was_asked_to_wait_does_so_and_then_succeeds() {
    for words in [["PATCH", "/nodes"], ["POST /apis", "/leases"]] {
        let (worker, proxy) = Worker::behind_proxy(|_| {});
        worker.await_first_writes();
        await_rest(|| proxy.arrivals(&[]).len());
        let before = proxy.arrivals(&words).len();
        proxy.disturb(&words, Trouble::RetryAfter(WATCHED.as_secs()));
        worker.break_driver();
        worker.await_page("429 Too Many Requests");
        proxy.restore();
        worker.await_cordon();
        let arrivals = proxy.arrivals(&words).split_off(before);
        assert!(arrivals[1] - arrivals[0] >= WATCHED, "{words:?}: {arrivals:?}");
    }
}

#[test]
fn events_that_must_wait_delay_no_cordon() {
    let (worker, proxy) =
        Worker::behind_proxy(|proxy| proxy.disturb(&["/events"], Trouble::RetryAfter(300)));
    eventually("the refusal", || worker.agent.log().contains("cannot send an Event"));
    worker.break_driver();
    worker.await_cordon();
    worker.await_condition("False");
    assert_eq!(proxy.arrivals(&["/events"]).len(), 1);
}

#[test]
fn a_fault_that_keeps_recurring_is_renumbered_on_the_node_ever_more_slowly() {
    let (worker, start) = (Worker::start(""), Instant::now());
    let fault = || {
        worker.host.gpu(0).log_xid(119, "Timeout waiting for RPC from GSP!");
    };
    fault();
    worker.await_cordon();
    let first = worker.node.annotation(LAST_FAULT).expect("written with the cordon");
    for _ in 0..100 {
        fault();
        std::thread::sleep(WATCHED / 100);
    }
    let number = |text: &str| text.split_once('-').unwrap().1.parse::<u64>().unwrap();
    let shown = || number(&worker.node.annotation(LAST_FAULT).unwrap());
    eventually("the newest number", || shown() >= number(&first) + 100);

    let writes = worker.node.writes().into_iter().filter(|write| write.status == 200);
    // On a busy server the soft taint comes before the cordon, and brings the first number.
    let (marks, alone): (Vec<_>, Vec<_>) = writes
        .filter(|write| write.body["metadata"]["annotations"][LAST_FAULT].is_string())
        .partition(|write| write.body["spec"].is_object());
    assert!(marks.len() == 1 && alone.len() <= allowed_since(start), "{marks:#?} {alone:#?}");

    worker.node.patch(json!({"metadata": {"annotations": {"accelwatch.io/clear": "true"}}}));
    worker.await_release();
}
