//! A proxy that keeps a command waiting at an exact request, so that a test can act in between.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::port_of;
use crate::support::{Bus, Worker, command, until};

type ToServer = UnboundedSender<Vec<u8>>;

#[derive(Default)]
struct State {
    /// Messages whose subject has this in it are kept back. The rest, such as pings, pass.
    subject: Option<&'static str>,
    /// So many of them pass first.
    passing: usize,
    kept: Vec<(ToServer, Vec<u8>)>,
}

pub struct Pause {
    url: String,
    state: Arc<Mutex<State>>,
    _task: JoinSet<()>,
}

impl Pause {
    pub async fn before(bus: &Bus, subject: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("nats://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        state.lock().unwrap().subject = Some(subject);
        let mut task = JoinSet::new();
        task.spawn(serve(listener, port_of(&bus.url), state.clone()));
        Self {
            url,
            state,
            _task: task,
        }
    }

    pub fn letting_pass(self, count: usize) -> Self {
        self.state.lock().unwrap().passing = count;
        self
    }

    /// Starts a command through the proxy, and returns once it is waiting.
    pub async fn run(&self, arguments: &[&str]) -> Worker {
        self.start(&mut command(arguments)).await
    }

    pub async fn start(&self, command: &mut Command) -> Worker {
        let mut running = Worker::spawn(command.env("NATS_URL", &self.url));
        self.reached_by(&mut running).await;
        running
    }

    /// Lets the command go on, and returns once it is waiting at a later request.
    pub async fn move_to(&self, subject: &'static str, running: &mut Worker) {
        self.release(Some(subject));
        self.reached_by(running).await;
    }

    /// Lets the command go on, and requires it to succeed.
    pub async fn finish(&self, mut running: Worker) {
        assert_eq!(self.exit_code(&mut running).await, Some(0));
    }

    /// Lets the command go on to its end.
    pub async fn exit_code(&self, running: &mut Worker) -> Option<i32> {
        self.release(None);
        running.exit().await.code()
    }

    fn release(&self, next: Option<&'static str>) {
        let mut state = self.state.lock().unwrap();
        state.subject = next;
        for (server, frame) in state.kept.drain(..) {
            // It fails only if that connection has ended.
            let _ = server.send(frame);
        }
    }

    async fn reached_by(&self, running: &mut Worker) {
        let is_waiting = async || {
            assert!(running.is_running(), "it ended first");
            !self.state.lock().unwrap().kept.is_empty()
        };
        until("the command gets to the request", is_waiting).await;
    }
}

async fn serve(listener: TcpListener, port: u16, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
        client.set_nodelay(true).unwrap();
        server.set_nodelay(true).unwrap();
        let (from_client, mut to_client) = client.into_split();
        let (mut from_server, mut to_server) = server.into_split();
        let (sender, mut frames) = unbounded_channel::<Vec<u8>>();
        let state = state.clone();
        connections.spawn(async move {
            let write = async {
                while let Some(frame) = frames.recv().await
                    && to_server.write_all(&frame).await.is_ok()
                {}
            };
            tokio::select! {
                _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
                _ = sort(from_client, sender, &state) => {}
                () = write => {}
            }
        });
    }
}

/// Passes on or keeps back each thing that the client sends, until it has gone.
async fn sort(client: OwnedReadHalf, server: ToServer, state: &Mutex<State>) -> Option<()> {
    let mut client = BufReader::new(client);
    loop {
        let mut line = String::new();
        client.read_line(&mut line).await.ok()?;
        let words: Vec<&str> = line.split_whitespace().collect();
        let mut frame = line.clone().into_bytes();
        if matches!(*words.first()?, "PUB" | "HPUB") {
            let mut body = vec![0; words.last()?.parse::<usize>().ok()? + "\r\n".len()];
            client.read_exact(&mut body).await.ok()?;
            frame.extend(body);

            let mut state = state.lock().unwrap();
            if state.subject.is_some_and(|part| words[1].contains(part)) {
                if state.passing == 0 {
                    state.kept.push((server.clone(), frame));
                    continue;
                }
                state.passing -= 1;
            }
        }
        server.send(frame).ok()?;
    }
}
