//! What the network can do to a message.

use super::messages::Millis;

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
    Acks,
    /// Writes, and all else that a client sends.
    Requests,
}

#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    Lost,
    Repeated,
    /// By up to so long, so that later messages overtake it.
    Delayed(Millis),
}
