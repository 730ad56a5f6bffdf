//! The labels that we set, and those that we obey.

use crate::*;

#[test]
fn a_job_can_ask_for_a_runtime_or_a_driver_by_node_affinity() {
    let worker = Worker::start("");
    let asking_above = |label: &str, number: &str| {
        let rule = json!({"key": format!("accelwatch.io/nvidia.{label}"), "operator": "Gt", "values": [number]});
        worker.node.pod_with(json!({"affinity": {"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]},
        }}}))
    };
    let fits = asking_above("runtime-number", "12003");
    eventually("CUDA 12.4 to fit", || fits.is_bound());
    let too_new = asking_above("runtime-number", "12009");
    let next_driver = asking_above("driver-number", "550090000");
    eventually("both to be refused", || {
        too_new.is_unschedulable() && next_driver.is_unschedulable()
    });
    for (label, value) in [("present", "true"), ("driver", DRIVER), ("runtime", "12.4")] {
        assert_eq!(worker.node.label(&format!("accelwatch.io/nvidia.{label}")).unwrap(), value);
    }

    worker.break_driver();
    worker.repair();
    eventually("the new driver to fit", || next_driver.is_bound());
    worker.host.unload_module();
    eventually("the label to go", || worker.node.label("accelwatch.io/nvidia.runtime").is_none());
}

#[test]
fn labels_override_require() {
    let worker = Worker::start("interval: 1h\nrequire: {devices: 1}");
    for (key, value, reason) in
        [("devices", "8", "DeviceMissing"), ("cuda", "12.10", "RuntimeUnsupported")]
    {
        let key = format!("require.accelwatch.io/{key}");
        worker.label(&key, Some(value));
        assert_eq!(worker.await_condition("False")["reason"], reason);
        worker.await_cordon();
        worker.label(&key, None);
        worker.await_release();
        worker.await_condition("True");
    }
}

#[test]
fn a_pool_that_requires_less_is_never_cordoned_by_the_configuration() {
    let node = Cluster::shared().node();
    node.patch(json!({"metadata": {"labels": {"require.accelwatch.io/devices": "1"}}}));
    let worker = Worker::on(node, "require: {devices: 8}");
    assert!(worker.node.writes().iter().all(|write| write.body["spec"].is_null()));
}

#[test]
fn a_label_that_makes_no_sense_is_named_and_ignored() {
    let worker = Worker::start("");
    worker.label("require.accelwatch.io/devices", Some("eight"));
    assert!(worker.await_event("InvalidLabel").contains("require.accelwatch.io/devices=eight"));
    assert_eq!(worker.node.condition()["status"], "True");
}
