//! Requests to the workers, and JetStream's refusals.

use async_nats::jetstream::ErrorCode;
use async_nats::{Request, RequestErrorKind};
use futures_util::StreamExt;
use scoring_client::jetstream::Requester;
use scoring_client::{CONSUMER, Stream};
use serde::de::IgnoredAny;

use super::steps::{delete_consumer, eventually};
use crate::broker::fault::BrokerFault;
use crate::broker::link::JetStream;
use crate::broker::micro::Endpoints;
use crate::broker::version::Version;
use crate::broker::{account, inspect};
use crate::setup::layout;
use crate::simulation::nats::cluster::Kind;

pub async fn all(js: &JetStream, _: Kind) {
    a_subscription_begins_after_what_was_sent_before_it(js).await;
    one_worker_gets_each_request(js).await;
    a_stream_lists_its_own_consumers(js).await;
    a_stream_shows_its_hosts_version_whatever_the_connections_is(js).await;
    the_account_has_the_streams_and_no_limit(js).await;
    what_is_missing_or_taken_has_its_code(js).await;
}

async fn the_account_has_the_streams_and_no_limit(js: &JetStream) {
    let account = account::info(js).await.unwrap();
    assert_eq!(account.whole.streams, Stream::ALL.len() as u64);
    assert_eq!(account.storage_fill(1), None);
}

/// The lock that workers take to create streams on 2.9 rests on this.
async fn a_subscription_begins_after_what_was_sent_before_it(js: &JetStream) {
    let knock = || js.nats().round_trip("door".into(), Request::new());
    let (answer, _listening) = tokio::join!(biased; knock(), js.nats().subscribe("door".into()));
    assert_eq!(answer.unwrap_err(), RequestErrorKind::NoResponders);
    assert_eq!(knock().await.unwrap_err(), RequestErrorKind::TimedOut);
}

async fn one_worker_gets_each_request(js: &JetStream) {
    let ask = async |body: String| {
        let request = Request::new().payload(body.into());
        js.nats()
            .round_trip(js.names().api("board").into(), request)
            .await
    };
    assert_eq!(
        ask(String::new()).await.unwrap_err(),
        RequestErrorKind::NoResponders
    );

    let mut first = Endpoints::subscribe(js).await.unwrap();
    let mut second = Endpoints::subscribe(js).await.unwrap();
    let mut calls = futures_util::stream::select(&mut first.calls, &mut second.calls);
    for number in 0..10 {
        let echo = async {
            let call = calls.next().await.unwrap();
            assert_eq!(
                call.message().payload,
                number.to_string(),
                "a request came twice"
            );
            call.reply("done".into()).await.unwrap();
        };
        let (reply, ()) = tokio::join!(ask(number.to_string()), echo);
        assert_eq!(reply.unwrap().payload, "done");
    }
}

async fn a_stream_shows_its_hosts_version_whatever_the_connections_is(js: &JetStream) {
    let info = inspect::stream(js, Stream::Guesses).await.unwrap();
    let series = |version: &str| Version::read(version).1;
    let behind_a_leaf = info.host_version("2.12.0");
    assert_eq!(series(&behind_a_leaf), series(&js.nats().server_version()));
}

async fn a_stream_lists_its_own_consumers(js: &JetStream) {
    let names = async |stream| -> Vec<String> {
        let consumers = inspect::durable_consumers(js, stream).await.unwrap();
        let names = consumers.into_iter().map(|info| info.config.durable_name);
        names.collect()
    };
    assert_eq!(names(Stream::Journal).await, [CONSUMER]);
    assert_eq!(names(Stream::Settlements).await, [""; 0]);
}

async fn what_is_missing_or_taken_has_its_code(js: &JetStream) {
    let code = |answer: Result<IgnoredAny, _>| BrokerFault::Call(answer.err()?).code();
    let replicas = inspect::stream(js, Stream::Books)
        .await
        .unwrap()
        .config
        .num_replicas;
    let mut config = layout::stream_config(js.names(), Stream::Books, replicas);
    let create = js.api_subject("STREAM.CREATE", Stream::Books, "");
    assert_eq!(code(js.call(create.clone(), &config).await), None);
    config.deny_delete = true;
    assert_eq!(
        code(js.call(create, &config).await),
        Some(ErrorCode::STREAM_NAME_EXIST)
    );

    let elsewhere = JetStream::over(js.nats().clone(), "elsewhere".parse().unwrap(), None);
    let missing = inspect::stream(&elsewhere, Stream::Guesses)
        .await
        .err()
        .unwrap();
    assert!(missing.is(ErrorCode::STREAM_NOT_FOUND), "{missing}");

    delete_consumer(js).await.unwrap();
    eventually(async || {
        inspect::consumer(js)
            .await
            .err()
            .filter(|fault| fault.is(ErrorCode::CONSUMER_NOT_FOUND))
    })
    .await;
}
