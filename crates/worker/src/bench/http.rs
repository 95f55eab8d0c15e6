//! Calls the workers over HTTP, with a connection for each request in flight.
//!
//! It writes HTTP straight to the socket, as a client library would use more of the shared cores
//! than the worker does.

use std::cell::{Cell, RefCell};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

pub type Socket = BufReader<TcpStream>;

#[derive(Default)]
pub struct Http {
    workers: RefCell<Vec<SocketAddr>>,
    opened: Cell<usize>,
    idle: RefCell<Vec<Socket>>,
}

impl Http {
    /// Gives a `worker run` a socket to serve on.
    pub fn add_worker(&self, command: &mut Command) -> Result<()> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        self.workers.borrow_mut().push(listener.local_addr()?);
        command
            .arg("--http-on-stdin")
            .stdin(OwnedFd::from(listener));
        Ok(())
    }

    pub fn forget_workers(&self) {
        self.workers.take();
        self.idle.take();
    }

    /// Connects to the workers round-robin.
    pub async fn connect(&self) -> Result<Socket> {
        let turn = self.opened.replace(self.opened.get() + 1);
        let worker = self.workers.borrow().iter().cycle().nth(turn).copied();
        let socket = TcpStream::connect(worker.context("no worker serves HTTP")?).await?;
        socket.set_nodelay(true)?;
        Ok(BufReader::new(socket))
    }

    /// The reply's body, whatever its status.
    pub async fn post(&self, endpoint: &str, body: &[u8]) -> Result<Bytes> {
        let size = body.len();
        let head = format!(
            "POST /v1/{endpoint} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {size}\r\n\r\n"
        );
        let request = [head.as_bytes(), body].concat();
        loop {
            let idle = self.idle.borrow_mut().pop();
            let is_new = idle.is_none();
            let mut socket = match idle {
                Some(socket) => socket,
                None => self.connect().await?,
            };
            match exchange(&mut socket, &request).await {
                Ok(reply) => {
                    self.idle.borrow_mut().push(socket);
                    return Ok(reply);
                }
                Err(error) if is_new => return Err(error),
                // The worker may have closed this idle connection, so try another.
                Err(_) => {}
            }
        }
    }
}

async fn exchange(socket: &mut Socket, request: &[u8]) -> Result<Bytes> {
    socket.write_all(request).await?;
    let (mut line, mut size) = (String::with_capacity(64), 0);
    while line != "\r\n" {
        line.clear();
        ensure!(
            socket.read_line(&mut line).await? > 0,
            "the worker has closed the connection"
        );
        if let Some(digits) = line.strip_prefix("content-length: ") {
            size = digits.trim_end().parse()?;
        }
    }
    let mut body = vec![0; size];
    socket.read_exact(&mut body).await?;
    Ok(body.into())
}
