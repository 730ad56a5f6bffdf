//! Clients that hold a connection and do next to nothing with it.

use std::{
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    thread::sleep,
    time::Duration,
};

use testbed::{Agent, Host, NEW_DRIVER, PATIENCE, command, eventually, succeed};

fn connect(agent: &Agent, count: usize, sends: &str) -> Vec<TcpStream> {
    let client = |_| {
        let mut client = TcpStream::connect(agent.address).unwrap();
        // The agent is free to hang up on us.
        let _ = client.write_all(sends.as_bytes());
        client
    };
    (0..count).map(client).collect()
}

#[test]
fn more_of_them_than_descriptors_starve_neither_scrapes_nor_sampling() {
    let host = Host::h100(8);
    let agent = host.agent("");
    succeed(command("prlimit").args(["--nofile=384", "--pid", &agent.pid().to_string()]));

    let _silent = connect(&agent, 250, "");
    let _half_said = connect(&agent, 200, "GET /metrics HTTP/1.1\r\nHost: a");
    let _never_read = connect(&agent, 4, &"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(400));

    assert_eq!(agent.get("/livez").status, 200);
    assert_eq!(agent.metrics().all("accelwatch_device_info", &[]).len(), 8);
    host.install_libraries(NEW_DRIVER);
    agent.await_finding("DriverLibraryMismatch");
}

#[test]
fn a_silent_one_is_hung_up_on() {
    let host = Host::empty();
    let agent = host.agent("");
    let mut client = connect(&agent, 1, "").remove(0);
    client.set_read_timeout(Some(PATIENCE)).unwrap();

    client.read_to_end(&mut Vec::new()).expect("the agent to close the connection");
}

#[test]
fn one_that_speaks_no_http_or_sends_a_huge_header_is_turned_away() {
    let host = Host::empty();
    let agent = host.agent("");
    // This is above our limit, and below that of the HTTP library.
    let cookie = "a".repeat(200 << 10);
    let huge = format!("GET / HTTP/1.1\r\nCookie: {cookie}\r\nConnection: close\r\n\r\n");
    for said in ["\x16\x03\x01 hello\r\n\r\n", &huge] {
        let mut answer = Vec::new();
        // A reset may overtake the answer.
        let _ = connect(&agent, 1, said).remove(0).read_to_end(&mut answer);
        assert!(answer.is_empty() || answer.starts_with(b"HTTP/1.1 4"), "{answer:?}");
    }
    assert_eq!(agent.get("/health").status, 200);
}

/// The bytes that the kernel holds for each of the agent's connections, in both directions.
fn queued_bytes(agent: &Agent) -> Vec<u64> {
    const LISTENING: &str = "0A";
    let SocketAddr::V4(address) = agent.address else { panic!("not IPv4") };
    let own = format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port());
    let queued = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let queues = fields[4].split(':').map(|bytes| u64::from_str_radix(bytes, 16).unwrap());
        (fields[1] == own && fields[3] != LISTENING).then(|| queues.sum())
    };
    fs::read_to_string("/proc/net/tcp").unwrap().lines().filter_map(queued).collect()
}

#[test]
fn those_that_ask_much_and_never_read_hold_little_memory_and_are_closed() {
    let host = Host::h100(8);
    let agent = host.agent("");
    let requests = |route| format!("GET {route} HTTP/1.1\r\nHost: a\r\n\r\n").repeat(400);
    let _scrapers = connect(&agent, 230, &requests("/metrics"));
    let _browsers = connect(&agent, 20, &requests("/"));

    let mut most = 0;
    eventually("the agent to close them all", || {
        assert_eq!(agent.get("/livez").status, 200);
        let queued = queued_bytes(&agent).into_iter().max().unwrap_or(0);
        // Beside the agent's limits, this has room for one large packet, and for what is sent but not
        // yet acknowledged, which can fill the client's 128 KiB. With no limits it is megabytes.
        assert!(queued < 256 << 10, "{queued} bytes wait in one socket");
        most = most.max(queued);
        // Less than this is a probe of our own that has just ended.
        most > 16 << 10 && queued < 1 << 10
    });
    assert_eq!(agent.metrics().all("accelwatch_device_info", &[]).len(), 8);
}

#[test]
fn one_that_asks_much_and_reads_with_pauses_gets_every_answer() {
    let host = Host::h100(8);
    let agent = host.agent("");
    let requests = "GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n".repeat(100)
        + "GET /livez HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n";
    let client = connect(&agent, 1, &requests).remove(0);

    // Each pause is well within the agent's patience, and all of them together are beyond it.
    let mut answers = Vec::new();
    for _ in 0..12 {
        sleep(Duration::from_secs(1));
        (&client).take(200 << 10).read_to_end(&mut answers).unwrap();
    }
    (&client).read_to_end(&mut answers).unwrap();
    assert_eq!(String::from_utf8(answers).unwrap().matches("HTTP/1.1 200 OK").count(), 101);
}
