//! What the network can do to a message.

use async_nats::Message;

use super::messages::Millis;
use crate::broker::link::Incoming;

/// What is being done to some of the messages.
#[derive(Debug, Clone, Copy)]
pub struct Tampering {
    pub traffic: Traffic,
    pub mishap: Mishap,
    pub percent: u8,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Traffic {
    /// From a consumer.
    Deliveries,
    /// Confirmations of writes, and all other answers.
    Replies,
    /// The journal's live copies of its batches.
    Republished,
    /// A standby's questions to the referee. Without them it takes over, and there are two.
    Pings,
    /// The parts of books. A checkpoint that loses one dies half-way.
    BookParts,
    Acks,
    /// Writes, and all else that a client sends.
    Requests,
}

impl Traffic {
    /// Of a message that a client sends.
    pub fn to_server(message: &Message) -> Self {
        match message.subject.as_str() {
            "scoring.referee" => Self::Pings,
            subject if subject.starts_with("$JS.ACK.") => Self::Acks,
            subject if subject.starts_with("scoring.books.game.") => Self::BookParts,
            _ => Self::Requests,
        }
    }

    /// Of a message that the server sends on.
    pub fn to_client(Incoming { message, receipt }: &Incoming) -> Self {
        match (receipt, &message.reply) {
            (Some(_), _) => Self::Deliveries,
            (None, Some(_)) => Self::Requests,
            (None, None) if message.subject.as_str() == "scoring.journalled" => Self::Republished,
            (None, None) => Self::Replies,
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    Lost,
    Repeated,
    /// By up to so long, so that later messages overtake it.
    Delayed(Millis),
}
