//! A relay that scores nothing: what it costs just to move the messages with the worker's
//! guarantees.
//!
//! For each guess it stores a body of a result's size under the guess's id, with the worker's
//! headers, waits for the confirmation, and acknowledges. Its argument is how many it keeps in
//! flight; 1 makes it the one-at-a-time loop. It uses async-nats's JetStream client, with the
//! worker's runtime and allocator.

use async_nats::jetstream::consumer::PullConsumer;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use bytes::Bytes;
use futures_util::TryStreamExt;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BODY: Bytes = Bytes::from_static(&[b'x'; 480]);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), async_nats::Error> {
    let in_flight: usize = std::env::args()
        .nth(1)
        .ok_or("usage: relay IN_FLIGHT")?
        .parse()?;
    let (servers, namespace) = (
        std::env::var("NATS_URL")?,
        &std::env::var("SCORING_NAMESPACE")?,
    );
    let js = &async_nats::jetstream::new(
        async_nats::connect(servers.split(',').collect::<Vec<_>>()).await?,
    );
    let consumer: PullConsumer = js
        .get_consumer_from_stream("workers", namespace.to_uppercase() + "_GUESSES")
        .await?;
    let guesses = consumer
        .stream()
        .max_messages_per_batch(1024)
        .messages()
        .await?;
    let relay = async |guess: async_nats::jetstream::Message| {
        // The benchmark's guesses start with their id, and then their game if they have one.
        let mut strings = str::from_utf8(&guess.payload)?
            .split('"')
            .skip(3)
            .step_by(2);
        let id = strings.next().ok_or("no id")?;
        let game = strings
            .next()
            .filter(|&key| key == "game")
            .and_then(|_| strings.next())
            .unwrap_or("_");
        let sequence = guess.info()?.stream_sequence.to_string();
        let result = PublishMessage::build()
            .payload(BODY)
            .expected_last_subject_sequence(0)
            .header("Scoring-Sequence", sequence);
        match js
            .send_publish(format!("{namespace}.results.{game}.{id}"), result)
            .await?
            .await
        {
            Err(error) if error.kind() != PublishErrorKind::WrongLastSequence => Err(error.into()),
            _ => guess.ack().await,
        }
    };
    guesses
        .err_into()
        .try_for_each_concurrent(in_flight, relay)
        .await
}
