//! The page that support uses: the JSON behind it, and the page itself in a browser.

mod browser;
mod games;
mod rejections;
mod search;
mod secrecy;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use scoring_testbed::Server;
use serde_json::Value;

use super::accounts::{ACCOUNTS, ROLES, passwords, shell_of};
use super::authentication::server;
use crate::archives::HASTE;
use crate::support::{Bus, Worker, get};

/// A worker that has only the rights of its role, and an operator to set games up.
struct Site {
    bus: Bus,
    address: String,
    worker: Worker,
    server: Server,
}

impl Site {
    async fn start() -> Self {
        let server = server(&(passwords(&ROLES) + ACCOUNTS)).await;
        let role = |user| shell_of(server.url(), "scoring", user);
        role("operator").run("init --consumers").await.exits(0);
        let worker = role("worker").and(&[HASTE]).worker("").await;
        Self {
            bus: Bus::login(server.url(), "operator", "poperator").await,
            address: worker.http().await,
            worker,
            server,
        }
    }

    /// The status and the body of a route under `/page`.
    async fn get(&self, route: &str) -> (u16, String) {
        let path = format!("/page/{route}");
        get(&self.address, &path).await.unwrap()
    }

    async fn json(&self, route: &str) -> Value {
        let (status, body) = self.get(route).await;
        assert_eq!(status, 200, "{route}: {body}");
        let log = self.worker.log();
        assert!(!log.contains("no permission"), "{log}");
        serde_json::from_str(&body).unwrap()
    }

    async fn search(&self, typed: &str) -> Value {
        self.json(&format!("search?q={}", encoded(typed))).await
    }

    /// Has the consumer `payments` take the oldest settlement, as the service that pays would.
    async fn pay_one(&self) {
        let service = Bus::login(self.server.url(), "game", "pgame").await;
        super::permissions::consume(&service, &self.bus, "SCORING_SETTLEMENTS", "payments").await;
    }
}

fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
