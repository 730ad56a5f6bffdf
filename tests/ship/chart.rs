//! What the chart renders, with no cluster.

use std::fs;

use testbed::{Host, Value, command, json, repository, succeed, tool};

use crate::helm::{chart, documents, render, template};

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn pod(args: &str) -> Value {
    render(args)["DaemonSet/accelwatch"]["spec"]["template"].clone()
}

fn settings(args: &str) -> String {
    render(args)["ConfigMap/accelwatch"]["data"]["config.yaml"].as_str().unwrap().into()
}

#[test]
fn the_plain_manifests_are_current_under_helm_3_and_4() {
    for helm in ["helm3", "helm"].map(tool) {
        succeed(command(&helm).args(["lint", "--strict"]).arg(chart()));
        let rendered = succeed(command(repository("scripts/render-manifests")).env("HELM", helm));
        let is_current = rendered == read("deploy/manifests/accelwatch.yaml");
        assert!(is_current, "run scripts/render-manifests > deploy/manifests/accelwatch.yaml");
    }
}

#[test]
fn the_image_is_this_version_unless_a_tag_or_digest_is_given() {
    let image = |args: &str| pod(args)["spec"]["containers"][0]["image"].clone();
    assert_eq!(image(""), concat!("accelwatch:", env!("CARGO_PKG_VERSION")));
    assert_eq!(image("--set image.repository=r.example/a,image.tag=x"), "r.example/a:x");
    let digest = format!("sha256:{}", "0".repeat(64));
    let pinned = image(&format!("--set image.tag=x,image.digest={digest}"));
    assert_eq!(pinned, format!("accelwatch@{digest}"));
}

#[test]
fn the_pod_runs_anywhere_and_asks_for_no_device_runtime_or_host_namespace() {
    let pod = &pod("")["spec"];
    assert_eq!(pod["tolerations"], json!([{"operator": "Exists"}]));
    assert_eq!(pod["priorityClassName"], "system-node-critical");
    for key in ["runtimeClassName", "hostNetwork", "hostPID", "hostIPC"] {
        assert!(pod[key].is_null(), "{key}");
    }
    assert!(!pod["containers"][0]["resources"].to_string().contains('/'));
}

#[test]
fn readiness_that_follows_the_node_comes_with_a_rollout_that_waits_for_no_pod() {
    let probe_and_limit = |args| {
        let spec = &render(args)["DaemonSet/accelwatch"]["spec"];
        let probe = &spec["template"]["spec"]["containers"][0]["readinessProbe"];
        json!([probe["httpGet"]["path"], spec["updateStrategy"]["rollingUpdate"]["maxUnavailable"]])
    };
    assert_eq!(probe_and_limit(""), json!(["/readyz", 10]));
    assert_eq!(probe_and_limit("--set readinessFollowsNode=true"), json!(["/health", "100%"]));
}

#[test]
fn settings_reach_the_agent_and_only_a_fixed_one_restarts_it() {
    let args = "--set config.require.devices=2,config.require.cuda=12.10,config.interval=1m \
        --set config.faults.overrides.xid.63=reset,config.faults.corrected_errors_per_minute=1000000 \
        --set config.metrics.compat={dcgm},config.kubernetes.max_unavailable=10%,address=::";
    let host = Host::h100(1);
    let settings = settings(args).replace("host_root: /host\n", "");
    let report = host.accelwatch().config(&settings).doctor();
    report.assert("unhealthy", &["DeviceMissing", "RuntimeUnsupported"]);
    let usual = pod("");
    assert_eq!(pod(&args.replace(",address=::", "")), usual);
    for fixed in ["--set address=::", "--set config.kubernetes.namespace=other"] {
        assert_ne!(pod(fixed)["metadata"]["annotations"], usual["metadata"]["annotations"]);
    }
}

#[test]
fn a_bad_value_is_refused_by_its_name() {
    for (args, name) in [
        ("--set podMonitr.enabled=true", "podMonitr"),
        ("--set config.kubernetes.action=drain", "action"),
        ("--set config.kubernetes.node_name=one", "node_name"),
        ("--set config.kubernetes.max_unavailable=150%", "max_unavailable"),
        ("--set config.interval=5", "interval"),
        ("--set config.severity.PcieLinkNarow=ignore", "PcieLinkNarow"),
        ("--set config.kubernetes.budget_exempt={DeviceFault,DeviceMising}", "DeviceMising"),
        ("--set-json config.require.gaudi=1.20", "gaudi"),
        ("--set maxUnavailable=0", "maxUnavailable"),
        ("--set stateDir=/", "stateDir"),
    ] {
        let output = template(args);
        assert!(output.code != 0 && output.stderr.contains(name), "{args}: {}", output.stderr);
    }
}

#[test]
fn the_policy_and_the_quota_go_only_where_they_apply() {
    let has = |args, kind| render(args).contains_key(&format!("{kind}/accelwatch"));
    let has_a_policy = |args| render(args).keys().any(|it| it.starts_with("ValidatingAdmission"));
    assert!(has("--kube-version 1.30.1-eks-1", "ValidatingAdmissionPolicy"));
    assert!(!has_a_policy("--kube-version 1.29.9"));
    assert!(!has_a_policy("--set admissionPolicy.enabled=false"));
    assert!(has("--kube-version 1.33.1-gke.100", "ResourceQuota") && !has("", "ResourceQuota"));
}

#[test]
fn a_repairs_rights_are_granted_only_when_asked_for() {
    let rights = |args: &str| {
        let objects = render(args);
        let is_extra = |key: &&String| {
            key.contains("RoleBinding") && (key.ends_with("-repair") || key.ends_with("-evict"))
        };
        let container =
            &objects["DaemonSet/accelwatch"]["spec"]["template"]["spec"]["containers"][0];
        let bindings = objects.keys().filter(is_extra).map(|key| key.replace("/accelwatch", ""));
        (Vec::from_iter(bindings).join(" "), container["volumeMounts"][0]["readOnly"] == true)
    };
    let (allow, evict) = ("--set config.repair.allow={reload}", "--set config.repair.evict=true");
    assert_eq!(rights(evict), (String::new(), true));
    assert_eq!(rights(allow), ("ClusterRoleBinding-repair".into(), false));
    let everywhere = rights(&format!("{allow} {evict}")).0;
    assert_eq!(everywhere, "ClusterRoleBinding-evict ClusterRoleBinding-repair");
    let listed = rights(&format!("{allow} {evict} --set evictionNamespaces={{ml}}")).0;
    assert_eq!(listed, "ClusterRoleBinding-repair RoleBinding-evict");
}

#[test]
fn dashboards_and_alerts_are_carried_whole_with_links_to_the_runbook() {
    let objects = render(
        "--set dashboards.enabled=true,prometheusRule.enabled=true \
         --set prometheusRule.runbookUrl=https://gpu.example/runbook/",
    );
    for name in ["fleet", "node", "job", "reliability"] {
        let map = &objects[&format!("ConfigMap/accelwatch-dashboard-{name}")];
        assert_eq!(map["metadata"]["labels"]["grafana_dashboard"], "1");
        let file = read(&format!("dashboards/{name}.json"));
        assert_eq!(map["data"][format!("accelwatch-{name}.json")], file);
    }
    let alerts = read("dashboards/alerts.yaml");
    let linked =
        alerts.replace("http://{{ $labels.instance }}/runbook", "https://gpu.example/runbook");
    assert_ne!(alerts, linked);
    assert_eq!(objects["PrometheusRule/accelwatch"]["spec"], documents(&linked)[0]);
}

#[test]
fn the_pod_monitor_selects_the_pods_and_gives_the_labels_that_the_alerts_use() {
    let objects = render("--set podMonitor.enabled=true,podMonitor.labels.release=prometheus");
    let (monitor, pods) = (&objects["PodMonitor/accelwatch"], &objects["DaemonSet/accelwatch"]);
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    assert_eq!(monitor["spec"]["selector"], pods["spec"]["selector"]);
    let endpoint = &monitor["spec"]["podMetricsEndpoints"][0];
    let container = &pods["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(endpoint["port"], container["ports"][0]["name"]);
    let rules = endpoint["relabelings"].as_array().unwrap();
    let labels: Vec<_> = rules.iter().filter_map(|rule| rule["targetLabel"].as_str()).collect();
    assert_eq!(labels, ["job", "instance"]);
}

#[test]
fn the_scc_is_granted_on_openshift_or_when_asked_for() {
    let openshift = "--api-versions security.openshift.io/v1";
    let objects = render(openshift);
    let rule = json!({
        "apiGroups": ["security.openshift.io"], "resources": ["securitycontextconstraints"],
        "resourceNames": ["privileged"], "verbs": ["use"],
    });
    assert_eq!(objects["Role/accelwatch-scc"]["rules"], json!([rule]));
    let binding = &objects["RoleBinding/accelwatch-scc"];
    assert_eq!(binding["roleRef"]["name"], "accelwatch-scc");
    assert_eq!(binding["subjects"][0]["name"], pod("")["spec"]["serviceAccountName"]);

    let is_granted = |args: &str| render(args).contains_key("Role/accelwatch-scc");
    assert!(!is_granted("") && is_granted("--set openshift.grantScc=true"));
    assert!(!is_granted(&format!("{openshift} --set openshift.grantScc=false")));
}
