//! Ports for servers that have to come back at the same address.
//!
//! They are below the range that the system hands out, so they stay free while a server restarts.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

const PORTS_PER_BLOCK: u16 = 1000;

/// This run of the suite has a block of ports to itself for as long as it listens on the first.
/// Another run on the same machine would otherwise take the port of a server that is down.
static CLAIM: LazyLock<TcpListener> = LazyLock::new(|| {
    let mut blocks = Vec::from_iter((10_000..30_000).step_by(PORTS_PER_BLOCK.into()));
    // A run that was killed may have left workers behind, which still dial its block.
    fastrand::shuffle(&mut blocks);
    let claim = blocks.into_iter().find_map(listen);
    claim.expect("a free block of ports")
});

pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = CLAIM.local_addr().unwrap().port();
    let next = |_| first + NEXT.fetch_add(1, Ordering::Relaxed) % PORTS_PER_BLOCK;
    let mut ports = (0..PORTS_PER_BLOCK).map(next);
    ports
        .find(|&port| listen(port).is_some())
        .expect("a free port")
}

fn listen(port: u16) -> Option<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()
}
