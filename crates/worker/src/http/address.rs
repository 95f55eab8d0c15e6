//! The address that a worker serves HTTP on.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};

use anyhow::{Context, Result, bail};
use socket2::{Domain, Socket, Type};

const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);

/// How many connections may wait to be accepted.
const BACKLOG: i32 = 1024;

#[derive(Clone, Default, clap::Args)]
pub struct Address {
    /// Address for the API, the page, probes and metrics; :PORT for every interface, or off
    /// [default: 127.0.0.1:9464, or a free port if taken]
    #[arg(long, env = "SCORING_HTTP", value_name = "ADDR|off")]
    http: Option<String>,
}

impl Address {
    pub fn resolve(&self) -> Result<Option<SocketAddr>> {
        let text = match self.http.as_deref() {
            None => return Ok(Some(DEFAULT_ADDRESS)),
            Some("off") => return Ok(None),
            Some(text) => text,
        };
        let address = match text.strip_prefix(':') {
            Some(port) => port.parse().ok().map(every_interface),
            None => text.to_socket_addrs().ok().and_then(|mut all| all.next()),
        };
        if address.is_none() {
            bail!("--http {text} is not like 127.0.0.1:9464, :9464 or off");
        }
        Ok(address)
    }

    /// Fails if an address that was asked for is taken. If the default is taken it picks a free
    /// port, so that a host can run several workers.
    pub fn bind(&self) -> Result<Option<TcpListener>> {
        let Some(address) = self.resolve()? else {
            return Ok(None);
        };
        let port = address.port();
        let bound = if address == every_interface(port) {
            bind_both_families(port).or_else(|error| bind_ipv4_instead(port, error))
        } else {
            TcpListener::bind(address)
        };
        let listener = match bound {
            Err(_) if self.http.is_none() => TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?,
            bound => bound.with_context(|| format!("cannot serve HTTP on {address}"))?,
        };
        Ok(Some(listener))
    }
}

/// How this host reaches a worker that serves HTTP on `address`.
pub fn from_this_host(mut address: SocketAddr) -> SocketAddr {
    // Every interface includes IPv4's loopback, whether or not the host has IPv6.
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

fn every_interface(port: u16) -> SocketAddr {
    (Ipv6Addr::UNSPECIFIED, port).into()
}

fn bind_both_families(port: u16) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::IPV6, Type::STREAM, None)?;
    // Hosts differ in whether an IPv6 socket also takes IPv4 by default.
    socket.set_only_v6(false)?;
    // Otherwise the last worker's closed connections would block the port for a minute.
    socket.set_reuse_address(true)?;
    socket.bind(&every_interface(port).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// For a host without IPv6, which can show as one of several errors.
fn bind_ipv4_instead(port: u16, ipv6_error: io::Error) -> io::Result<TcpListener> {
    if ipv6_error.kind() == io::ErrorKind::AddrInUse {
        return Err(ipv6_error);
    }
    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port))
}

#[cfg(test)]
mod tests {
    use nix::errno::Errno;

    use super::*;

    #[test]
    fn ipv4_alone_is_for_a_host_without_ipv6_and_not_for_a_port_that_is_taken() {
        for no_ipv6 in [Errno::EAFNOSUPPORT, Errno::EADDRNOTAVAIL] {
            let listener = bind_ipv4_instead(0, no_ipv6.into()).unwrap();
            assert_eq!(listener.local_addr().unwrap().ip(), Ipv4Addr::UNSPECIFIED);
        }
        assert!(bind_ipv4_instead(0, Errno::EADDRINUSE.into()).is_err());
    }
}
