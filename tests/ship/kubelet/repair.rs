//! A repair with no more than the rights that the chart grants for it.

use testbed::{DRIVER, NEW_DRIVER, eventually, furnish, json, tool};

use super::{
    bed::{Bed, NODE},
    driver, holders, lifecycle,
};

/// On the Node from the start.
pub const OPERATOR_LABEL: &str = "nvidia.com/gpu.deploy.dcgm-exporter";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const DONE: &str = ".sim/done";

pub fn an_eviction_honours_a_disruption_budget(bed: &Bed) {
    let host = &bed.host;
    host.add_process(1, "S (sleeping)", &[]).symlink("proc/1/ns/pid", "pid:[4026531836]");
    furnish(&host.root(), &tool("sleep"), "bin/sleep");
    let script = format!("until [ -e /{DONE} ]; do /bin/sleep 0.2; done");
    host.install_repair_stand_ins().install_script("usr/bin/mend", &script);
    let repair =
        json!({"allow": ["reload"], "evict": true, "commands": {"reload": ["/usr/bin/mend"]}});
    let values = json!({"config": {"repair": repair, "test": {"when": []}}, "evictionNamespaces": ["default"]});
    lifecycle::upgrade(bed, &values);

    let _plugin = holders::offer_second_card(bed);
    holders::run_job(bed, "train");
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"job": "train"}}});
    bed.cluster.create(BUDGETS, json!({"metadata": {"name": "keep-one"}, "spec": spec}));
    let budget = format!("{BUDGETS}/keep-one");
    eventually("a guarded pod", || bed.cluster.get(&budget)["status"]["currentHealthy"] == 1);

    driver::mismatch(bed, DRIVER);
    eventually("the pod and its budget in the condition", || {
        let conditions = bed.node()["status"]["conditions"].to_string();
        conditions.contains("default/train") && conditions.contains("keep-one")
    });
    let pod = bed.cluster.get("/api/v1/namespaces/default/pods/train");
    assert!(pod["metadata"]["deletionTimestamp"].is_null() && host.acts().is_empty());

    bed.cluster.patch(&budget, json!({"spec": {"minAvailable": 0}}));
    eventually("the step", || host.acts() == ["mend"]);
    let on_node = format!("/api/v1/namespaces/default/pods?fieldSelector=spec.nodeName%3D{NODE}");
    let runs = |pod: &testbed::Value| {
        pod["metadata"]["name"] == "train" && pod["status"]["phase"] == "Running"
    };
    assert!(!bed.cluster.list(&on_node).iter().any(runs));
    let label = || bed.node()["metadata"]["labels"][OPERATOR_LABEL].take();
    assert_eq!(label(), "false");
    host.unload_module().load_module(DRIVER).write(DONE, "");
    bed.await_cordon(false);
    eventually("the operator's label", || label() == "true");
}

/// Leaves a slot taken and an operator's label off.
pub fn another_is_left_under_way(bed: &Bed) {
    bed.host.remove(DONE);
    // The step turns the condition to Unknown, so a job holds it up until the mismatch is seen.
    bed.host.add_process(41, "R (running)", &["/dev/nvidia0", "/dev/nvidia-uvm"]);
    driver::mismatch(bed, NEW_DRIVER);
    bed.host.remove("proc/41");
    eventually("the second step", || bed.host.acts().len() == 2);
}
