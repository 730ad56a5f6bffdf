//! Which devices a token may taint.

use super::*;

pub fn only_its_own_nodes_devices(cluster: &Cluster, agent: &Token, node: &Node, other: &Node) {
    let rule_of = |node: &Node| {
        let uid = node.get()["metadata"]["uid"].take();
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": uid});
        json!({
            "metadata": {"name": node.name, "ownerReferences": [owner]},
            "spec": {
                "deviceSelector": {"driver": "gpu.nvidia.com", "pool": node.name, "device": "gpu-0"},
                "taint": {"key": OURS, "effect": "NoSchedule"},
            },
        })
    };
    let create = |rule: &Value| agent.refusal_of("POST", RULES, rule);
    eventually("the policy", || create(&rule_of(other)).is_some_and(|why| why.contains("pool")));
    assert_eq!(create(&rule_of(node)), None);
    for (field, value, reason) in [
        ("/spec/deviceSelector", json!({}), "must name"),
        ("/spec/deviceSelector/device", json!(null), "must name"),
        ("/spec/deviceSelector/pool", json!(format!("{}0", node.name)), "in the pool"),
        ("/spec/taint/effect", json!("NoExecute"), "does not evict"),
        ("/spec/taint/key", json!("theirs"), "its own device taint"),
        ("/metadata/ownerReferences", json!([]), "owned by its Node"),
    ] {
        let mut rule = rule_of(node);
        *rule.pointer_mut(field).unwrap() = value;
        let refusal = create(&rule).unwrap_or_default();
        assert!(refusal.contains(reason), "{field}: {refusal:?}");
    }
    for (owner, is_allowed) in [(node, true), (other, false)] {
        cluster.create(RULES, rule_of(owner));
        let refusal = agent.refusal_of("DELETE", &format!("{RULES}/{}", owner.name), &json!({}));
        let is_by_policy = refusal.as_ref().map(|why| why.contains("ValidatingAdmissionPolicy"));
        assert_eq!(is_by_policy, (!is_allowed).then_some(true), "{refusal:?}");
        cluster.delete(&format!("{RULES}/{}", owner.name));
    }
    for list in [RULES, "/apis/resource.k8s.io/v1/resourceslices"] {
        assert_eq!(agent.refusal_of("GET", list, &json!({})), None);
    }
}
