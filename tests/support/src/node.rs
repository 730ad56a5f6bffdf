//! A Node in a [`Cluster`], the credentials of its agent, and pods for it.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::{Cluster, Request, eventually};

const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const PODS: &str = "/api/v1/namespaces/default/pods";

/// A Node with no kubelet, on which the scheduler places pods.
pub struct Node<'a> {
    /// Its name.
    pub name: String,
    /// The namespace of its agent's credentials, and so of the agent's budget.
    pub namespace: String,
    cluster: &'a Cluster,
}

/// A pod that fits one Node only.
pub struct Pod<'a> {
    path: String,
    cluster: &'a Cluster,
}

fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

impl Cluster {
    /// A new namespace.
    pub fn namespace(&self) -> String {
        let name = unique("agents");
        self.create("/api/v1/namespaces", json!({"metadata": {"name": name}}));
        name
    }

    /// A new Node, whose agent shares its budget with no other.
    pub fn node(&self) -> Node<'_> {
        self.node_in(&self.namespace())
    }

    /// A new Node, whose agent has a service account of its own in this namespace.
    pub fn node_in(&self, namespace: &str) -> Node<'_> {
        let name = unique("gpu");
        let room = json!({"cpu": "64", "memory": "512Gi", "pods": "110"});
        self.create(
            "/api/v1/nodes",
            json!({
                "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                "status": {"capacity": room, "allocatable": room,
                           "conditions": [{"type": "Ready", "status": "True"}]},
            }),
        );
        let node = Node { name, namespace: namespace.to_owned(), cluster: self };
        node.create_account();
        node.allow();
        let admin = fs::read_to_string(self.kubeconfig()).unwrap();
        let (server, _) = admin.split_once("    user:\n").unwrap();
        let server =
            server.replace("user: admin}", &format!("user: admin, namespace: {namespace}}}"));
        let user = format!("    user: {{tokenFile: {}}}\n", node.file("token").display());
        fs::write(node.kubeconfig(), server + &user).unwrap();
        node
    }
}

impl<'a> Node<'a> {
    /// Its path in the API.
    pub fn path(&self) -> String {
        format!("/api/v1/nodes/{}", self.name)
    }

    /// The Node object.
    #[track_caller]
    pub fn get(&self) -> Value {
        self.cluster.get(&self.path())
    }

    /// Patches it as the admin: a merge patch, or a JSON patch if it is a list.
    #[track_caller]
    pub fn patch(&self, patch: Value) {
        self.cluster.patch(&self.path(), patch);
    }

    /// Sets `spec.unschedulable` as `kubectl cordon` and `kubectl uncordon` do.
    #[track_caller]
    pub fn set_cordon(&self, cordoned: bool) {
        let path = format!("{}?fieldManager=kubectl", self.path());
        let patch = json!({"spec": {"unschedulable": cordoned.then_some(true)}});
        self.cluster.patch(&path, patch);
    }

    /// Whether `spec.unschedulable` is set.
    #[track_caller]
    pub fn is_cordoned(&self) -> bool {
        self.get()["spec"]["unschedulable"] == true
    }

    /// Its taints, each as `key:Effect`.
    pub fn taints(&self) -> Vec<String> {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let node = self.get();
        let taints = node["spec"]["taints"].as_array().into_iter().flatten();
        taints.map(|t| text(&t["key"]) + ":" + &text(&t["effect"])).collect()
    }

    /// One of its labels.
    pub fn label(&self, key: &str) -> Option<String> {
        self.metadata("labels", key)
    }

    /// One of its annotations.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.metadata("annotations", key)
    }

    fn metadata(&self, map: &str, key: &str) -> Option<String> {
        self.get()["metadata"][map][key].as_str().map(str::to_owned)
    }

    /// Its `AcceleratorsHealthy` condition, or null.
    pub fn condition(&self) -> Value {
        let node = self.get();
        let mut all = node["status"]["conditions"].as_array().into_iter().flatten();
        let ours = all.find(|condition| condition["type"] == "AcceleratorsHealthy");
        ours.cloned().unwrap_or_default()
    }

    /// Its Events, with `reason`, `message` and `type`.
    pub fn events(&self) -> Vec<Value> {
        let about = format!("fieldSelector=involvedObject.name%3D{}", self.name);
        self.cluster.list(&format!("/api/v1/events?{about}"))
    }

    /// Creates a pod that the scheduler can put on this Node alone.
    pub fn pod(&self) -> Pod<'a> {
        self.pod_with(json!({}))
    }

    /// Like [`Node::pod`], with more in its `spec`, such as `tolerations`.
    pub fn pod_with(&self, mut spec: Value) -> Pod<'a> {
        let name = unique("job");
        spec["nodeSelector"]["kubernetes.io/hostname"] = json!(self.name);
        spec["containers"] = json!([{"name": "job", "image": "localhost/job"}]);
        self.cluster.create(PODS, json!({"metadata": {"name": name}, "spec": spec}));
        Pod { path: format!("{PODS}/{name}"), cluster: self.cluster }
    }

    /// Its agent's credentials: a token file, for an account that may do anything.
    pub fn kubeconfig(&self) -> PathBuf {
        self.file("kubeconfig")
    }

    /// Its agent's user name.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// Every request that its agent has made.
    pub fn requests(&self) -> Vec<Request> {
        self.cluster.requests_with(&format!("\"{}\"", self.user()))
    }

    /// Those of its agent's requests that tried to change something.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// Makes the API server refuse its agent's new requests with 403.
    pub fn forbid(&self) {
        self.cluster.delete(&format!("{BINDINGS}/{}", self.name));
        self.await_access(false);
    }

    /// Undoes [`Node::forbid`].
    pub fn allow(&self) {
        let binding = json!({
            "metadata": {"name": self.name},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": self.user()}],
        });
        self.cluster.create(BINDINGS, binding);
        self.await_access(true);
    }

    fn await_access(&self, allowed: bool) {
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let action = json!({"verb": "patch", "resource": "nodes"});
        let review = json!({"spec": {"user": self.user(), "resourceAttributes": action}});
        eventually("the change of access", || {
            self.cluster.create(reviews, review.clone())["status"]["allowed"] == allowed
        });
    }

    /// Writes a new token file and revokes the old token, which the server honours for 10 s more.
    pub fn rotate_token(&self) {
        self.cluster.delete(&format!("{}/{}", self.accounts(), self.name));
        self.create_account();
    }

    fn create_account(&self) {
        self.cluster.create(&self.accounts(), json!({"metadata": {"name": self.name}}));
        let tokens = format!("{}/{}/token", self.accounts(), self.name);
        let issued = self.cluster.create(&tokens, json!({"spec": {"expirationSeconds": 86_400}}));
        fs::write(self.file("new"), issued["status"]["token"].as_str().unwrap()).unwrap();
        fs::rename(self.file("new"), self.file("token")).unwrap();
    }

    fn accounts(&self) -> String {
        format!("/api/v1/namespaces/{}/serviceaccounts", self.namespace)
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.cluster.dir.join(format!("{}.{extension}", self.name))
    }
}

impl Pod<'_> {
    /// Whether the scheduler has put it on its Node, and nobody has evicted it.
    pub fn is_bound(&self) -> bool {
        let pod = self.cluster.get(&self.path);
        pod["spec"]["nodeName"].is_string() && pod["metadata"]["deletionTimestamp"].is_null()
    }

    /// Whether the scheduler has tried, and found no place for it.
    pub fn is_unschedulable(&self) -> bool {
        self.cluster.get(&self.path)["status"]["conditions"][0]["reason"] == "Unschedulable"
    }
}
