//! The alerts as files. `fleet` runs them against agents.

use testbed::{Host, command, fetched, repository, succeed, tool};

use crate::read;

#[test]
fn the_rules_pass_their_cases() {
    let cases = repository("dashboards/alerts.test.yaml");
    succeed(command(tool("promtool")).args(["test", "rules"]).arg(cases));
}

#[test]
fn only_a_cause_that_someone_is_seeing_to_is_told_to_nobody() {
    for (labels, receiver) in [
        ("severity=critical cause=PortDown", "pager"),
        ("severity=warning cause=PortDown", "tickets"),
        ("severity=info cause=PortDown", "nobody"),
        ("severity=info alertname=AccelwatchLongPause", "tickets"),
        ("severity=info alertname=AccelwatchLongHold", "tickets"),
        ("severity=info alertname=AccelwatchAgentImpaired", "tickets"),
    ] {
        succeed(
            command(fetched("debian/usr/bin/amtool"))
                .args(["config", "routes", "test", "--verify.receivers", receiver, "--config.file"])
                .arg(repository("deploy/alertmanager/alertmanager.yaml"))
                .args(labels.split(' ')),
        );
    }
}

#[test]
fn each_alert_has_a_case_a_line_in_the_docs_and_a_link_that_the_agent_serves() {
    let (cases, docs) = (read("dashboards/alerts.test.yaml"), read("docs/reference/monitoring.md"));
    let rules = read("dashboards/alerts.yaml");
    let names = rules.split("- alert: ").skip(1).map(|rule| rule.lines().next().unwrap());
    for name in names {
        assert!(cases.contains(&format!("- alertname: {name}\n")), "no case fires {name}");
        assert!(docs.contains(&format!("| `{name}` |")), "the docs lack {name}");
    }

    let host = Host::empty();
    let agent = host.agent("");
    let links: Vec<_> = cases.lines().filter_map(|line| line.split_once("/runbook/")).collect();
    assert!(links.len() >= rules.matches("- alert: ").count());
    for (_, topic) in links {
        let page = agent.get(&format!("/runbook/{topic}"));
        assert!(page.status == 200 && page.body.contains(topic), "{topic}: {page:?}");
    }
}

#[test]
fn each_code_that_a_rule_names_is_a_finding_code() {
    let (rules, host) = (read("dashboards/alerts.yaml"), Host::empty());
    let expressions = rules.lines().filter_map(|line| line.split_once("{code"));
    let codes: Vec<_> =
        expressions.flat_map(|(_, rest)| rest.split('"').nth(1).unwrap().split('|')).collect();
    assert!(codes.contains(&"DriverLibraryMismatch"));
    for code in codes {
        assert_eq!(host.run(&["explain", code]).code, 0, "{code}");
    }
}
