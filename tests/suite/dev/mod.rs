//! `worker dev`, as a game service's own tests would use it.

mod container;
mod examples;
mod faults;
mod lifecycle;
mod production;

use nix::sys::signal::Signal;
use serde_json::Value;
use tokio::process::Command;

use crate::support::{Bus, Ran, Worker, command, eventually};

/// A running `worker dev`.
pub struct Dev {
    process: Worker,
    /// The line that it printed when it was ready.
    pub ready: Value,
}

impl Dev {
    pub async fn start(flags: &[&str]) -> Self {
        Self::from(command(&["dev", "--json", "--port", "0"]).args(flags)).await
    }

    pub async fn from(command: &mut Command) -> Self {
        let process = Worker::spawn(command);
        let first_line = async || json_lines(&process.log()).into_iter().next();
        let ready = eventually("it is ready", first_line).await;
        Self { process, ready }
    }

    /// `key` names one of the URLs in the ready line.
    pub fn port(&self, key: &str) -> u16 {
        let (_, port) = self.ready[key].as_str().unwrap().rsplit_once(':').unwrap();
        port.parse().unwrap()
    }

    /// As a service sees it.
    pub async fn bus(&self) -> Bus {
        connected(self.port("url")).await
    }

    /// With no fault on the way.
    pub async fn direct_bus(&self) -> Bus {
        connected(self.port("direct_url")).await
    }

    /// Stops it as a harness would, and returns all that it has printed.
    pub async fn stop(mut self) -> Ran {
        self.process.signal(Signal::SIGTERM);
        Ran {
            code: self.process.exit().await.code().unwrap(),
            out: self.process.log(),
            err: String::new(),
        }
    }
}

async fn connected(port: u16) -> Bus {
    let bus = Bus::connect(&[port]).await;
    bus.nats.flush().await.unwrap();
    bus
}

/// Leaves out the log lines, and a last line that is not whole yet.
fn json_lines(output: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).ok().filter(Value::is_object);
    output.lines().filter_map(parse).collect()
}

/// How often each fault struck, by a run's own account.
pub fn strikes(ran: &Ran) -> Value {
    let mut lines = json_lines(&ran.out).into_iter();
    let tally = lines.find(|line| line["strikes"].is_object());
    tally.expect("a tally")["strikes"].take()
}
