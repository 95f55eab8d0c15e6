//! `scoring_client::jetstream`, against a server that has the streams.

use std::error::Error;
use std::fmt::Debug;

use anyhow::{Context, Result};
use async_nats::{HeaderMap, RequestErrorKind, Subject};
use bytes::Bytes;
use scoring_client::jetstream::{self, Fault, JetStream, Stored};
use scoring_client::{Namespace, SEQUENCE_HEADER, Scored, Stream};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::pins::{AutoTraits, Shareable, fields, implements, sendable};

const _: fn(u32, Result<u8, Fault>) -> Result<Option<u8>, Fault> = jetstream::absent_on::<u8>;

implements!(Fault: AutoTraits + Error);
const _: fn(Subject, RequestErrorKind) -> Fault = |subject, kind| Fault::Request { subject, kind };
const _: fn(Subject, u32, String) -> Fault = |subject, code, description| Fault::Refused {
    subject,
    code,
    description,
};
const _: fn(String) -> Fault = Fault::Other;
const _: fn(&Fault) -> Option<u32> = Fault::code;
const _: fn(std::io::Error) -> Fault = Fault::other;

implements!(Stored: AutoTraits + Clone + DeserializeOwned);
fields!(Stored {
    subject: String,
    sequence: u64,
    time: OffsetDateTime,
    headers: Bytes,
    payload: Bytes,
});
const _: for<'a> fn(&'a Stored, &str) -> Option<&'a str> = Stored::header;
const _: fn(&Stored) -> Option<u64> = Stored::answers;
const _: fn(&Stored) -> Result<Scored, Fault> = Stored::json::<Scored>;

implements!(JetStream: Shareable + Debug + Clone);
const _: fn(async_nats::Client, Namespace, Option<&str>) -> JetStream = JetStream::new;
const _: fn(&JetStream) -> &async_nats::Client = JetStream::nats;
const _: fn(&JetStream) -> &Namespace = JetStream::names;
const _: fn(&JetStream, &str, Stream, &str) -> Subject = JetStream::api_subject;

/// Waits for a call, and pins that it can be spawned and that it fails with a `Fault`.
async fn answer<T>(call: impl Future<Output = Result<T, Fault>> + Send) -> Result<T, Fault> {
    sendable(call).await
}

pub async fn check(nats: async_nats::Client) -> Result<()> {
    assert_eq!(Fault::NO_CONSUMER, 10014_u32);
    assert_eq!(Fault::NO_MESSAGE, 10037_u32);
    assert_eq!(Fault::NO_STREAM, 10059_u32);
    assert_eq!(Fault::WRONG_LAST_SEQUENCE, 10071_u32);
    assert!(matches!(Fault::other("why"), Fault::Other(text) if text == "why"));

    let js = &JetStream::new(nats, Namespace::default(), None);
    write_and_read_back(js).await?;
    read_refusals(js).await
}

async fn write_and_read_back(js: &JetStream) -> Result<()> {
    const SUBJECT: &str = "scoring.guesses.mine";
    let mut headers = HeaderMap::new();
    headers.insert(SEQUENCE_HEADER, "7");
    let body = Bytes::from("[1]");
    let write = JetStream::publish(js, Stream::Guesses, Subject::from(SUBJECT), headers, body);
    let sequence: u64 = answer(write).await?;

    let reads: [Option<Stored>; 3] = [
        answer(JetStream::get(js, Stream::Guesses, sequence)).await?,
        answer(JetStream::last(js, Stream::Guesses, SUBJECT)).await?,
        answer(JetStream::next(js, Stream::Guesses, SUBJECT, 0_u64)).await?,
    ];
    for read in reads {
        let stored = read.context("it was stored")?;
        assert_eq!((stored.sequence, stored.answers()), (sequence, Some(7)));
        assert_eq!(stored.json::<Value>()?, json!([1]));
    }
    Ok(())
}

async fn read_refusals(js: &JetStream) -> Result<()> {
    let subject = js.api_subject("CONSUMER.INFO", Stream::Guesses, ".nobody");
    let info = answer(JetStream::call::<Value>(js, subject, &json!({}))).await;
    assert_eq!(jetstream::absent_on(Fault::NO_CONSUMER, info)?, None);

    let mut headers = HeaderMap::new();
    headers.insert("Nats-Expected-Last-Subject-Sequence", "999");
    let key = js.names().game(&"nowhere".parse()?);
    let put: Result<u64, _> = answer(JetStream::put(js, key.as_str(), headers, Bytes::new())).await;
    assert_eq!(
        put.map_err(|fault| fault.code()),
        Err(Some(Fault::WRONG_LAST_SEQUENCE))
    );
    Ok(())
}
