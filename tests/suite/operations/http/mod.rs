//! Who gets the page, and what HTTP's clients cannot do to a worker.

mod connections;
mod keys;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::support::PATIENCE;

struct Reply {
    status: u16,
    /// The headers and the body.
    text: String,
}

/// Sends a request with exactly these headers, which no HTTP library would.
async fn ask(address: &str, path: &str, headers: &[&str]) -> Reply {
    let headers = headers.join("\r\n");
    let request = format!("GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n");
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut text = String::new();
    let read = timeout(PATIENCE, socket.read_to_string(&mut text)).await;
    read.expect("no reply came").unwrap();
    let status = text.split(' ').nth(1).unwrap().parse().unwrap();
    Reply { status, text }
}

const LOCALHOST: &str = "Host: localhost";
