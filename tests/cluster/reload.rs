//! Settings that change while the agent runs.

use crate::*;

#[test]
fn reloaded_settings_take_effect_without_a_restart() {
    let worker = Worker::start("interval: 1h\nkubernetes: {max_unavailable: 0}");
    let reload =
        |settings: &str| worker.agent.change_setting("kubernetes", &format!("{{{settings}}}"));
    worker.break_driver();
    worker.await_taints(&[SOFT_TAINT]);
    reload("max_unavailable: 1");
    worker.await_cordon();

    reload("action: taint");
    worker.await_taints(&[HARD_TAINT]);
    let actions = || {
        let metrics = worker.agent.metrics();
        let has = |action| metrics.value("accelwatch_kubernetes_info", &[("action", action)]);
        (has("cordon"), has("taint"))
    };
    eventually("the new action alone", || actions() == (None, Some(1.0)));

    reload("action: report");
    worker.await_release();
    reload(&format!("max_unavailable: 0, budget_exempt: [{MISMATCH}], release: manual"));
    worker.await_cordon();
    worker.repair();
    worker.await_condition("True");
    worker.assert_stays_cordoned(true);

    worker
        .node
        .patch(json!({"spec": {"taints": [{"key": "example.com/new", "effect": "NoSchedule"}]}}));
    reload("startup_taint: example.com/new");
    worker.await_release();
}
