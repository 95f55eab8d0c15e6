//! How the examples connect, and how they get over a bus that misbehaves.

use std::env::var;
use std::time::Duration;

use async_nats::ConnectOptions;
use async_nats::jetstream::Context;
use scoring_client::jetstream::JetStream;
use scoring_client::{Client, Namespace};
use tokio::time::{Instant, sleep};

/// How long to wait for one reply, before asking again.
const ATTEMPT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(60);

/// Connects to `NATS_URL`. For the `game` role, set `NATS_USER`, `NATS_PASSWORD` and
/// `NATS_JS_DOMAIN` too.
pub async fn connect() -> Result<(Client, Context), async_nats::Error> {
    let setting = |name| var(name).ok().filter(|value| !value.is_empty());
    let url = setting("NATS_URL").unwrap_or("127.0.0.1:4222".into());
    let mut options = ConnectOptions::new().request_timeout(Some(ATTEMPT));
    if let (Some(user), Some(password)) = (setting("NATS_USER"), setting("NATS_PASSWORD")) {
        options = options.user_and_password(user, password);
    }
    let nats = options.connect(url).await?;

    let domain = setting("NATS_JS_DOMAIN");
    let js = JetStream::new(nats.clone(), Namespace::default(), domain.as_deref());
    let client = Client::from(js)
        .with_timeout(PATIENCE)
        .with_attempt_timeout(ATTEMPT)
        .with_no_worker_timeout(PATIENCE);
    let mut streams = match domain {
        Some(domain) => async_nats::jetstream::with_domain(nats, domain),
        None => async_nats::jetstream::new(nats),
    };
    streams.set_timeout(ATTEMPT);
    Ok((client, streams))
}

/// Repeats something that is safe to repeat, until it works. The client does so by itself for
/// guesses and for the workers' API, but not for reading a stream.
pub async fn persist<T, E>(mut attempt: impl AsyncFnMut() -> Result<T, E>) -> Result<T, E> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(PAUSE).await,
            answer => return answer,
        }
    }
}
