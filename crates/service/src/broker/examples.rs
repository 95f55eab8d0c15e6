//! A broker's answers, for tests to start from.

use std::ops::RangeInclusive;

use serde_json::json;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::info::{ConsumerInfo, StreamInfo};
use crate::setup::layout;

/// The time `seconds` after the start of 2030.
pub fn second(seconds: i64) -> OffsetDateTime {
    OffsetDateTime::from_unix_timestamp(1_893_456_000 + seconds).unwrap()
}

fn written(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap()
}

/// A stream on one server, created at second 0, that holds these sequences.
pub fn stream_info(sequences: RangeInclusive<u64>) -> StreamInfo {
    let state = json!({
        "first_seq": sequences.start(),
        "last_seq": sequences.end(),
        "messages": sequences.clone().count(),
        "bytes": 0,
    });
    let info =
        json!({"config": {"num_replicas": 1}, "created": written(second(0)), "state": state});
    serde_json::from_value(info).unwrap()
}

/// The workers' consumer, before its first delivery.
pub fn consumer_info() -> ConsumerInfo {
    let nowhere = json!({"consumer_seq": 0, "stream_seq": 0});
    let info = json!({
        "config": layout::consumer_config(None), "created": written(second(0)),
        "delivered": nowhere, "ack_floor": nowhere, "num_pending": 0, "num_ack_pending": 0,
    });
    serde_json::from_value(info).unwrap()
}
