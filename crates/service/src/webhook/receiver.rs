//! Signs a post as Standard Webhooks says, and sends it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};
use time::OffsetDateTime;
use ureq::http::Uri;

use crate::telemetry::https;

pub const SECRET_VARIABLE: &str = "SCORING_WEBHOOK_SECRET";

const SECRET_PREFIX: &str = "whsec_";

/// The least that Standard Webhooks allows.
const MIN_SECRET_BYTES: usize = 24;

const TIMEOUT: Duration = Duration::from_secs(15);

/// Where transfers are posted. Cheap to clone.
#[derive(Clone)]
pub struct Webhook {
    /// It may hold a token, so no log line or error has more of it than its host.
    url: Uri,
    signer: Arc<standardwebhooks::Webhook>,
    agent: ureq::Agent,
}

impl Webhook {
    /// No error quotes the URL or the secret.
    pub fn new(url: &str, secret: &str) -> Result<Self> {
        let is_usable = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|it| !it.is_empty())
        };
        let url = url.trim().parse().ok().filter(is_usable);
        let url = url.context("--webhook is not like https://example.com/scoring")?;

        let remedy = "`echo whsec_$(openssl rand -base64 32)` makes one";
        let secret = secret.trim();
        let key = BASE64_STANDARD.decode(secret.strip_prefix(SECRET_PREFIX).unwrap_or(secret));
        let key = key
            .ok()
            .with_context(|| format!("{SECRET_VARIABLE} is not base64; {remedy}"))?;
        ensure!(
            key.len() >= MIN_SECRET_BYTES,
            "{SECRET_VARIABLE} has fewer than {MIN_SECRET_BYTES} bytes; {remedy}"
        );
        Ok(Self {
            url,
            signer: standardwebhooks::Webhook::from_bytes(key)?.into(),
            agent: https::agent(TIMEOUT),
        })
    }

    /// Generates a random secret.
    pub fn new_secret() -> String {
        SECRET_PREFIX.to_owned() + &BASE64_STANDARD.encode(rand::random::<[u8; 32]>())
    }

    /// Makes one attempt. The error says why the post was not accepted.
    pub(super) async fn post(&self, id: String, body: Bytes) -> Result<(), String> {
        let webhook = self.clone();
        let sending = tokio::task::spawn_blocking(move || webhook.post_now(&id, &body));
        sending.await.map_err(|error| error.to_string())?
    }

    fn post_now(&self, id: &str, body: &[u8]) -> Result<(), String> {
        let now = OffsetDateTime::now_utc().unix_timestamp();
        let signature = self.signer.sign(id, now, body);
        let request = (self.agent.post(&self.url).config())
            // A receiver must not be able to redirect payment data to another address.
            .max_redirects(0)
            .http_status_as_error(false)
            .build()
            .content_type("application/json")
            .header(HEADER_WEBHOOK_ID, id)
            .header(HEADER_WEBHOOK_TIMESTAMP, now)
            .header(
                HEADER_WEBHOOK_SIGNATURE,
                signature.map_err(|error| error.to_string())?,
            );
        match request.send(body).map(|reply| reply.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) if status.is_redirection() => Err(format!(
                "{self} answered {status}, and redirects are not followed"
            )),
            Ok(status) => Err(format!("{self} answered {status}")),
            Err(error) => Err(format!("{self} did not answer: {error}")),
        }
    }
}

impl fmt::Display for Webhook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.url.host().unwrap_or_default())
    }
}
