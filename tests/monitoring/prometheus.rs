//! A real Prometheus that scrapes agents and loads our alerts.

use std::{fs, net::SocketAddr};

use tempfile::TempDir;
use testbed::{Agent, Daemon, Value, command, eventually, free_address, json, tool};

pub struct Prometheus {
    address: SocketAddr,
    _process: Daemon,
    _folder: TempDir,
}

impl Prometheus {
    /// Labels each agent's series as the chart's PodMonitor does, and waits until all were tried.
    pub fn scraping(agents: &[(&str, &Agent)]) -> Self {
        let targets = agents.iter().map(|(name, agent)| ((*name).into(), agent.address));
        Self::start(targets.collect(), &crate::read("dashboards/alerts.yaml"), |_| {})
    }

    /// The same with other rules, and a change to its configuration.
    pub fn start(
        agents: Vec<(String, SocketAddr)>,
        rules: &str,
        change: impl FnOnce(&mut Value),
    ) -> Self {
        let target = |(name, address): &(String, _)| json!({"targets": [address], "labels": {"instance": name}});
        let targets: Vec<_> = agents.iter().map(target).collect();
        let mut config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": ["alerts.yaml"],
            "scrape_configs": [{"job_name": "accelwatch", "honor_labels": true, "static_configs": targets}],
        });
        change(&mut config);
        let (folder, address) = (testbed::scratch(), free_address());
        fs::write(folder.path().join("prometheus.yml"), config.to_string()).unwrap();
        fs::write(folder.path().join("alerts.yaml"), rules).unwrap();
        let mut server = command(tool("prometheus"));
        server.current_dir(&folder).arg(format!("--web.listen-address={address}"));
        server.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        // Alertmanager ends an alert that is not sent again within four times this.
        server.arg("--rules.alert.resend-delay=5s");
        let prometheus = Self { address, _process: Daemon::spawn(server), _folder: folder };
        eventually("Prometheus to be ready", || {
            testbed::get(&format!("http://{address}/-/ready")).is_ok_and(|it| it.status == 200)
        });
        eventually("a scrape of each agent", || prometheus.query("up").len() == agents.len());
        prometheus
    }

    /// The series that an expression gives now. It must be valid.
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.api(&format!("query?query={encoded}"))["result"].as_array().unwrap().clone()
    }

    /// Waits until an expression gives series with just these values of these labels, in any order.
    /// On a busy machine a scrape can time out, so one look is not enough.
    #[track_caller]
    pub fn await_labels(&self, expression: &str, labels: &[&str], expected: &[&[&str]]) {
        let pick = |series: &Value| labels.iter().map(|it| series["metric"][it].clone()).collect();
        self.await_rows(expression, pick, expected.iter().map(|row| json!(row)).collect());
    }

    /// Likewise for the values of its series.
    #[track_caller]
    pub fn await_values(&self, expression: &str, expected: &[f64]) {
        let pick = |series: &Value| series["value"][1].clone();
        self.await_rows(
            expression,
            pick,
            expected.iter().map(|it| json!(it.to_string())).collect(),
        );
    }

    #[track_caller]
    fn await_rows(
        &self,
        expression: &str,
        pick: impl Fn(&Value) -> Value,
        mut expected: Vec<Value>,
    ) {
        expected.sort_by_key(Value::to_string);
        let mut last = Vec::new();
        eventually(&format!("{expression} to give {expected:?}"), || {
            let mut rows: Vec<_> = self.query(expression).iter().map(&pick).collect();
            rows.sort_by_key(Value::to_string);
            if rows != last {
                println!("{expression} gives {rows:?}");
                last = rows;
            }
            last == expected
        });
    }

    /// The rules that it has loaded, each with its `query` and `alerts`.
    pub fn rules(&self) -> Vec<Value> {
        let groups = self.api("rules")["groups"].as_array().unwrap().clone();
        groups.iter().flat_map(|group| group["rules"].as_array().unwrap().clone()).collect()
    }

    fn api(&self, path: &str) -> Value {
        let answer =
            testbed::get(&format!("http://{}/api/v1/{path}", self.address)).unwrap().json();
        assert_eq!(answer["status"], "success", "{answer}");
        answer["data"].clone()
    }
}
