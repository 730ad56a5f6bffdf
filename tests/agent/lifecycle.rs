//! Signals to the agent and to its children.

use rustix::process::Signal;
use testbed::{Daemon, Fault, Host, NEW_DRIVER, binary, command, eventually, free_address, get};
use testbed::{is_running, maps, succeed};

use crate::{A_WHILE, NVML, signal, stuck};

#[test]
fn sigterm_ends_it_and_a_hanging_child_whatever_clients_do() {
    let host = Host::h100(1);
    let (mut agent, children) = stuck(&host);
    let _silent_client = std::net::TcpStream::connect(agent.address).unwrap();

    assert_eq!(agent.terminate().code(), Some(0));
    eventually("the children to end", || !children.iter().any(|child| is_running(*child)));
}

#[test]
fn sigterm_ends_it_before_its_first_sample() {
    let host = Host::h100(1);
    host.nvml().fault_in("nvmlInit", Fault::Hang);
    let mut agent = host.accelwatch().config("probe_timeout: 1h").spawn();
    agent.await_listening();

    assert_eq!(agent.terminate().code(), Some(0));
}

#[test]
fn children_die_with_a_killed_agent_and_its_port_is_free_at_once() {
    let host = Host::h100(1);
    let (mut agent, children) = stuck(&host);

    agent.kill();
    eventually("the children to end", || !children.iter().any(|child| is_running(*child)));
    host.gpu(0).heal();
    agent.restart();
    agent.health().assert("healthy", &[]);
}

#[test]
fn the_agent_itself_never_loads_the_library() {
    let host = Host::h100(1);
    let agent = host.agent("");
    assert!(agent.holds(NVML) && !maps(agent.pid(), NVML));
}

/// As the kernel does when memory runs out.
#[test]
fn a_kill_that_the_agent_did_not_send_is_no_evidence() {
    let host = Host::h100(2);
    let agent = host.agent("");
    for celsius in [50.0, 51.0, 52.0, 53.0] {
        for child in agent.children() {
            signal(child, Signal::KILL);
        }
        host.gpu(1).set("temperature", celsius);
        agent.await_report("a new child's reading", |report| {
            assert_ne!(report.verdict(), "unhealthy");
            report.devices()[1]["temperature_celsius"] == celsius
        });
    }
}

/// As when a virtual machine is suspended or migrated.
#[test]
fn standing_still_past_the_deadline_is_no_evidence() {
    let host = Host::h100(2);
    host.gpu(0).fault_in("nvmlDeviceGetPowerUsage", Fault::Slow(200));
    let agent = host.agent("probe_timeout: 2s\ninterval: 50ms");

    let all = [vec![agent.pid()], agent.children()].concat();
    all.iter().for_each(|pid| signal(*pid, Signal::STOP));
    std::thread::sleep(2 * A_WHILE);
    host.gpu(1).set("temperature", 50);
    all.iter().for_each(|pid| signal(*pid, Signal::CONT));

    agent.await_report("the next reading", |report| {
        report.devices()[1]["temperature_celsius"] == 50.0
    });
    assert!(!agent.log().contains("DriverUnresponsive"), "{}", agent.log());
}

#[test]
fn it_goes_on_when_its_binary_is_removed_and_its_log_cannot_be_written() {
    let (host, address) = (Host::h100(1), free_address());
    let copy = host.beside("accelwatch");
    succeed(command("cp").arg(binary()).arg(&copy));
    let mut run = command("sh");
    run.args(["-c", r#"exec "$@" 2>/dev/full"#, "-"]).arg(&copy);
    run.args(["run", "--listen", &address.to_string(), "--host-root"]).arg(host.root());
    run.arg("--state-dir").arg(host.state_dir());
    let _agent = Daemon::spawn(run);
    let health = || get(&format!("http://{address}/health"));
    eventually("the first sample", || health().is_ok_and(|answer| answer.status == 200));

    std::fs::remove_file(copy).unwrap();
    host.install_libraries(NEW_DRIVER);
    eventually("the finding", || health().unwrap().body.contains("DriverLibraryMismatch"));
}

/// The moment is timed inside the agent, since a test that held the port could stall past its patience.
#[test]
fn a_port_that_a_killed_agent_holds_for_a_moment_is_waited_for() {
    let host = Host::empty();
    let agent = host.accelwatch().preload("tests/support/sim/taken_port.c", &[]).start();
    assert!(agent.log().contains("the port is taken"), "{}", agent.log());
}
