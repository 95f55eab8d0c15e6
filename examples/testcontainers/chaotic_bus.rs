//! Gives a test a misbehaving bus of its own, from the image that the Dockerfile beside this builds.

use anyhow::{Result, ensure};
use testcontainers::core::{IntoContainerPort, WaitFor};
use testcontainers::runners::AsyncRunner;
use testcontainers::{ContainerAsync, GenericImage, ImageExt};

const PORT: u16 = 4222;

/// The workers get a minute to finish, and then comes the audit.
const STOP_SECONDS: i32 = 120;

/// Dropping it removes the container.
pub struct ChaoticBus {
    pub url: String,
    container: ContainerAsync<GenericImage>,
}

impl ChaoticBus {
    pub async fn start(seed: u64) -> Result<Self> {
        let container = GenericImage::new("scoring-dev", "latest")
            .with_exposed_port(PORT.tcp())
            .with_wait_for(WaitFor::message_on_stdout(r#""url":"#))
            .with_cmd(["--chaos", "--seed", &seed.to_string()])
            .start()
            .await?;
        let host = container.get_host().await?;
        let port = container.get_host_port_ipv4(PORT).await?;
        let url = format!("nats://{host}:{port}");
        Ok(Self { url, container })
    }

    /// Returns the report of what the chaos did. It fails if the audit finds something.
    pub async fn finish(self) -> Result<String> {
        let container = self.container;
        container.stop_with_timeout(Some(STOP_SECONDS)).await?;
        let report = String::from_utf8(container.stdout_to_vec().await?)?;
        ensure!(container.exit_code().await? == Some(0), "{report}");
        Ok(report)
    }
}
