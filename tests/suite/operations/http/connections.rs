//! The sockets under HTTP: their families, their number and their time.

use std::io::ErrorKind;
use std::net::{Ipv6Addr, TcpListener};
use std::time::Duration;

use scoring_testbed::{Server, find_server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use super::{LOCALHOST, ask};
use crate::support::{Bus, PATIENCE, WORKER, Worker, command, free_port, isolated, run, until};

const REQUEST: &[u8] = b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n";

#[tokio::test]
async fn a_port_alone_serves_every_family_that_the_host_has() {
    let bus = Bus::start().await;
    let port = format!(":{}", free_port());
    let mut hosts = vec!["127.0.0.1"];
    if TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok() {
        hosts.push("[::1]");
    }
    // The second worker starts while the first one's closed connections linger.
    for _ in 0..2 {
        let mut worker = bus.worker(&["--http", &port]).await;
        for host in &hosts {
            for route in ["/healthz", "/"] {
                let reply = ask(&format!("{host}{port}"), route, &[LOCALHOST]).await;
                assert_eq!(reply.status, 200, "{host}{route}");
            }
        }
        let health = run(&mut command(&["health", "--http", &port]), "").await;
        health.exits(0);
        let rival = bus.cli(&["run", "--http", &port], "").await;
        rival.exits(3).says("already in use");
        worker.stop().await;
    }
}

#[tokio::test]
async fn idle_connections_keep_out_neither_the_probes_nor_nats() {
    let nats_port = free_port();
    let mut limited = isolated("sh");
    limited.args(["-c", r#"ulimit -n 128 && exec "$0" run"#, WORKER]);
    let worker = Worker::spawn(limited.env("NATS_URL", format!("127.0.0.1:{nats_port}")));
    let address = worker.http().await;

    let mut idle = Vec::new();
    for _ in 0..200 {
        let socket = TcpStream::connect(&address).await.unwrap();
        idle.push(socket.into_std().unwrap());
    }
    assert_eq!(ask(&address, "/healthz", &[LOCALHOST]).await.status, 200);
    let is_open = |socket: &&std::net::TcpStream| {
        let peeked = socket.peek(&mut [0]);
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    };
    let still_open = idle.iter().filter(is_open).count();
    assert!(still_open <= 32, "{still_open} are open");

    let binary = find_server(1).unwrap();
    let _server = Server::start(&binary, Some(nats_port), "").await.unwrap();
    until("it has connected", async || {
        ask(&address, "/readyz", &[LOCALHOST]).await.status == 200
    })
    .await;
}

#[tokio::test]
async fn a_client_that_stalls_in_any_way_is_dropped() {
    let bus = Bus::start().await;
    let worker = bus.worker(&[]).await;
    let address = worker.http().await;
    let after_sending = async |bytes: &[u8]| {
        let mut socket = TcpStream::connect(&address).await.unwrap();
        socket.write_all(bytes).await.unwrap();
        socket
    };
    let falls_silent = async |bytes: &[u8]| {
        let mut replies = String::new();
        let mut socket = after_sending(bytes).await;
        socket.read_to_string(&mut replies).await.unwrap();
        replies
    };
    let drips_a_header = async {
        let mut socket = after_sending(b"GET / HTTP/1.1\r\nX-Slow: ").await;
        while socket.write_all(b"a").await.is_ok() {
            sleep(Duration::from_millis(100)).await;
        }
    };
    let never_reads = async {
        let mut socket = after_sending(b"").await;
        while socket.write_all(&REQUEST.repeat(100)).await.is_ok() {}
    };
    let all = async {
        let (unasked, asked) = (falls_silent(b""), falls_silent(REQUEST));
        tokio::join!(unasked, asked, drips_a_header, never_reads)
    };
    let (unasked, asked, ..) = timeout(PATIENCE, all).await.expect("one was kept");
    assert!(unasked.is_empty() && asked.starts_with("HTTP/1.1 200"));
}
