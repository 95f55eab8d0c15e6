//! The flag for the webhook, which `run` and `dev` share.

use anyhow::Result;
use scoring_service::webhook::{SECRET_VARIABLE, Webhook};

use super::exit::usage;
use crate::dev::WebhookSettings;

#[derive(clap::Args)]
pub struct WebhookFlag {
    /// Post each settled game's transfers to this URL, signed with SCORING_WEBHOOK_SECRET
    #[arg(
        long,
        env = "SCORING_WEBHOOK",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub webhook: Option<String>,
}

impl WebhookFlag {
    // No flag takes the secret, as every user of a host can read a command line.
    pub fn secret() -> Option<String> {
        std::env::var(SECRET_VARIABLE).ok()
    }

    /// The webhook's settings for `dev`, with a generated secret if none is set.
    pub fn for_dev(&self) -> Result<Option<WebhookSettings>> {
        let secret = Self::secret().unwrap_or_else(Webhook::new_secret);
        self.load(Some(&secret))?;
        Ok(self
            .webhook
            .clone()
            .map(|url| WebhookSettings { url, secret }))
    }

    pub fn load(&self, secret: Option<&str>) -> Result<Option<Webhook>> {
        let Some(url) = &self.webhook else {
            return Ok(None);
        };
        let Some(secret) = secret else {
            return Err(usage(format!(
                "--webhook needs {SECRET_VARIABLE}; `echo whsec_$(openssl rand -base64 32)` makes one"
            )));
        };
        let webhook = Webhook::new(url, secret).map_err(|error| usage(format!("{error:#}")))?;
        Ok(Some(webhook))
    }
}
