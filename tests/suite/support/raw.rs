//! Publishing what no client library would send.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

/// A subject and a header block.
pub type Envelope = (&'static [u8], &'static [u8]);

/// The server stores each of these, and async-nats cannot parse it on delivery.
pub const UNPARSABLE: [Envelope; 6] = [
    (b"scoring.guesses", b"NATS/1.0\r\nX-Name: Jos\xe9\r\n\r\n"),
    (
        b"scoring.guesses.jos\xe9",
        b"NATS/1.0\r\nX-Name: ok\r\n\r\n",
    ),
    (b"scoring.guesses", b"NATS/1.0\r\nno colon\r\n\r\n"),
    (b"scoring.guesses", b"NATS/1.0\r\nodd name: x\r\n\r\n"),
    (b"scoring.guesses", b"NATS/1.0 what\r\n\r\n"),
    (
        b"scoring.guesses.no\xc2\xa0break",
        b"NATS/1.0\r\nX-Name: ok\r\n\r\n",
    ),
];

/// Publishes each payload under its subject and header block, and returns the sequences of those
/// that were stored.
pub async fn publish_raw(port: u16, messages: &[(Envelope, String)]) -> Vec<Option<u64>> {
    let mut wire =
        b"CONNECT {\"verbose\":false,\"headers\":true,\"no_responders\":true}\r\nSUB raw.* 1\r\n"
            .to_vec();
    for (at, ((subject, headers), payload)) in messages.iter().enumerate() {
        let sizes = format!(
            " raw.{at} {} {}\r\n",
            headers.len(),
            headers.len() + payload.len()
        );
        wire.extend(
            [
                b"HPUB ",
                *subject,
                sizes.as_bytes(),
                *headers,
                payload.as_bytes(),
                b"\r\n",
            ]
            .concat(),
        );
    }
    let mut socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    socket.write_all(&wire).await.unwrap();
    let mut lines = BufReader::new(socket).lines();
    let mut sequences = vec![None; messages.len()];
    let replies = async {
        let mut awaited = messages.len();
        while awaited > 0 {
            let Ok(Some(line)) = lines.next_line().await else {
                return;
            };
            if let Some(at) = line
                .split(' ')
                .nth(1)
                .and_then(|subject| subject.strip_prefix("raw."))
            {
                let body = lines.next_line().await.unwrap().unwrap();
                let reply: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
                sequences[at.parse::<usize>().unwrap()] =
                    reply["seq"].as_u64().filter(|&sequence| sequence > 0);
                awaited -= 1;
            }
        }
    };
    // On a cluster in mid-election some replies never come. Those messages are simply not
    // acknowledged.
    let _ = tokio::time::timeout(super::PATIENCE / 6, replies).await;
    sequences
}
