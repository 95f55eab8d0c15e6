//! Cuts a settled game's transfers into posts.

use bytes::Bytes;
use scoring_client::jetstream::Stored;
use scoring_client::{Settlement, Transfer, to_json};
use scoring_referee::{Game, settlements};
use serde::Serialize;
use serde_json::value::RawValue;
use time::OffsetDateTime;

use crate::replica::Replica;

const MOST_TRANSFERS: usize = 500;

pub struct Post {
    /// The same each time that the post is sent, so that a receiver can drop repeats.
    pub id: String,
    pub body: Bytes,
    /// Where the game's next post begins, if there is one.
    pub next_offset: Option<usize>,
}

#[derive(Serialize)]
struct PostBody<'a> {
    #[serde(rename = "type")]
    kind: &'static str,
    #[serde(with = "time::serde::rfc3339")]
    timestamp: OffsetDateTime,
    data: PostData<'a>,
}

#[derive(Serialize)]
struct PostData<'a> {
    /// Exactly as it is stored.
    settlement: &'a RawValue,
    offset: usize,
    transfers: &'a [Transfer],
}

/// The posts of one stored settlement. A game that owes nothing still gets one post.
pub struct Posts<'a> {
    replica: &'a Replica,
    stored: &'a Stored,
    raw: &'a RawValue,
    settlement: Settlement,
}

impl<'a> Posts<'a> {
    pub fn of(replica: &'a Replica, stored: &'a Stored) -> Result<Self, String> {
        let unreadable = |_| format!("message {} is no settlement", stored.sequence);
        Ok(Self {
            replica,
            stored,
            raw: serde_json::from_slice(&stored.payload).map_err(unreadable)?,
            settlement: serde_json::from_slice(&stored.payload).map_err(unreadable)?,
        })
    }

    /// The post whose transfers come after the first `offset`.
    pub async fn at(&self, offset: usize) -> Result<Post, String> {
        // One more than fits shows whether another post follows.
        let mut transfers = self.transfers(offset, MOST_TRANSFERS + 1).await?;
        let next_offset = (transfers.len() > MOST_TRANSFERS).then_some(offset + MOST_TRANSFERS);
        transfers.truncate(MOST_TRANSFERS);
        let event = PostBody {
            kind: "game.settled",
            timestamp: self.stored.time,
            data: PostData {
                settlement: self.raw,
                offset,
                transfers: &transfers,
            },
        };
        // Standard Webhooks allows no dot in an id.
        let (names, game) = (self.replica.js.names(), &self.settlement.game);
        Ok(Post {
            id: format!("{names}:{game}:{offset}"),
            body: to_json(&event),
            next_offset,
        })
    }

    /// Up to `count` transfers from `offset` on. Fails, so that the game is posted later, if this
    /// worker's copy of it has not settled.
    async fn transfers(&self, offset: usize, count: usize) -> Result<Vec<Transfer>, String> {
        let read = |game: Option<&Game>| {
            let game = game?;
            // After a loss, the game may differ from its stored settlement until that is recalled.
            // Only a game's first post checks this.
            let is_as_stored =
                offset > 0 || settlements::is_same(&game.settlement()?, &self.settlement);
            let transfers = game.transfers_from(offset).filter(|_| is_as_stored)?;
            Some(transfers.take(count).collect())
        };
        let found = async {
            self.replica.catch_up().await?;
            self.replica.with_game(&self.settlement.game, read).await
        };
        let found = found.await.map_err(|fault| fault.to_string())?;
        found.ok_or_else(|| "the journal does not have it as settled in this way yet".to_owned())
    }
}
