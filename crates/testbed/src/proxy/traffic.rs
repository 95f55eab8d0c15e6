//! Classifies frames by their role in the scoring protocol.

use std::collections::HashMap;

use scoring_client::{Namespace, Stream};

use super::frame::Frame;

/// What a frame is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum FrameKind {
    /// A service publishes a guess.
    Guess,
    /// The broker's reply to a published guess.
    GuessConfirmation,
    /// A service plays a guess through the API.
    GuessCall,
    /// Any other request with one reply, to the workers' API or to JetStream's.
    Request,
    /// The reply to a `GuessCall` or a `Request`.
    Reply,
    /// A result, a rejection or an event is announced to a subscriber.
    LiveNews,
    /// A service says that it has dealt with a settlement.
    SettlementAck,
    /// A service says that it has dealt with a result.
    ResultAck,
    /// A worker writes a result.
    ResultWrite,
    /// The broker's reply to a result's write.
    ResultConfirmation,
    /// Anything else.
    Other,
}

/// The parts of the subject that a delivery is acknowledged on.
pub struct AckSubject<'a> {
    /// The stream that the message is in.
    pub stream: &'a str,
    /// Its sequence there.
    pub sequence: u64,
    /// The consumer that has delivered it.
    pub consumer: &'a str,
    /// 1 on the first delivery.
    pub attempt: u64,
}

impl<'a> AckSubject<'a> {
    /// `None` for any other subject.
    pub fn of(subject: &'a str) -> Option<Self> {
        const SHORT_FORM: usize = 7;
        let tokens: Vec<&str> = subject.strip_prefix("$JS.ACK.")?.split('.').collect();
        // The long form has a domain and an account first.
        let skip = if tokens.len() == SHORT_FORM { 0 } else { 2 };
        let &[stream, consumer, attempt, sequence, ..] = tokens.get(skip..)? else {
            return None;
        };
        Some(Self {
            stream,
            sequence: sequence.parse().ok()?,
            consumer,
            attempt: attempt.parse().ok()?,
        })
    }
}

/// Classifies the frames of one connection. It remembers requests, as a reply's kind follows from
/// its request.
pub(super) struct FrameClassifier {
    names: Namespace,
    /// What the answer on each reply subject will be.
    awaited: HashMap<String, FrameKind>,
}

impl FrameClassifier {
    pub fn new(names: Namespace) -> Self {
        Self {
            names,
            awaited: HashMap::new(),
        }
    }

    pub fn kind_of(&mut self, frame: &Frame) -> FrameKind {
        if !frame.is_published {
            let answer = self.awaited.remove(&frame.subject);
            return answer.unwrap_or_else(|| self.kind_of_unasked(frame));
        }
        let kind = self.kind_of_published(frame);
        let answer = match kind {
            FrameKind::Guess => FrameKind::GuessConfirmation,
            FrameKind::GuessCall | FrameKind::Request => FrameKind::Reply,
            FrameKind::ResultWrite => FrameKind::ResultConfirmation,
            _ => return kind,
        };
        if !frame.reply.is_empty() {
            self.awaited.insert(frame.reply.clone(), answer);
        }
        kind
    }

    fn kind_of_published(&self, frame: &Frame) -> FrameKind {
        let (names, subject) = (&self.names, frame.subject.as_str());
        let is_in = |stream| is_under(names.root(stream), subject);
        if is_in(Stream::Results) {
            return FrameKind::ResultWrite;
        }
        if is_in(Stream::Guesses) {
            return FrameKind::Guess;
        }
        if let Some(delivery) = AckSubject::of(subject) {
            let is_done = matches!(frame.payload(), b"" | b"+ACK");
            let is_ack_in = |stream| is_done && delivery.stream == names.stream(stream);
            return if is_ack_in(Stream::Settlements) {
                FrameKind::SettlementAck
            } else if is_ack_in(Stream::Results) {
                FrameKind::ResultAck
            } else {
                FrameKind::Other
            };
        }
        let is_for_jetstream = subject.starts_with("$JS.") && subject.contains(".API.");
        let is_pull = subject.contains(".CONSUMER.MSG.NEXT.");
        match subject.strip_prefix(&names.api("")) {
            Some("guess") => FrameKind::GuessCall,
            Some(_) => FrameKind::Request,
            None if is_for_jetstream && !is_pull => FrameKind::Request,
            None => FrameKind::Other,
        }
    }

    fn kind_of_unasked(&self, frame: &Frame) -> FrameKind {
        let names = &self.names;
        let events = format!("{names}.events");
        let roots = [names.live_root(), names.root(Stream::Rejected), &events];
        let is_news = roots.iter().any(|root| is_under(root, &frame.subject));
        // What a consumer delivers has its stored subject, but is not live.
        if is_news && AckSubject::of(&frame.reply).is_none() {
            FrameKind::LiveNews
        } else {
            FrameKind::Other
        }
    }
}

fn is_under(root: &str, subject: &str) -> bool {
    let rest = subject.strip_prefix(root);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::FrameKind::*;
    use super::*;

    #[tokio::test]
    async fn frames_are_known_by_their_subjects_and_by_what_they_answer() {
        let mut traffic = FrameClassifier::new("eu".parse().unwrap());
        for (line, payload, kind) in [
            ("PUB eu.guesses r1", "", Guess),
            ("PUB eu.guesses.web r2", "", Guess),
            ("PUB eu.guesses2 r3", "", Other),
            ("PUB scoring.guesses r4", "", Other),
            ("MSG r1 1", "", GuessConfirmation),
            ("MSG r1 1", "", Other),
            ("MSG r4 1", "", Other),
            ("PUB eu.api.guess r5", "", GuessCall),
            ("PUB $JS.eu.API.STREAM.MSG.GET.EU_RESULTS r6", "", Request),
            ("PUB $JS.API.CONSUMER.MSG.NEXT.EU_RESULTS.a r7", "", Other),
            ("MSG r5 1", "", Reply),
            ("MSG eu.events.g 1", "", LiveNews),
            ("MSG eu.rejected.g.1.2 1 r8", "", LiveNews),
            ("MSG eu.rejected.g.1.2 1 $JS.ACK.S.c.1.2.3.4.5", "", Other),
            ("PUB $JS.ACK.EU_SETTLEMENTS.p.1.2.3.4.5", "", SettlementAck),
            (
                "PUB $JS.ACK.eu.A.EU_SETTLEMENTS.p.1.2.3.4.5",
                "+ACK",
                SettlementAck,
            ),
            ("PUB $JS.ACK.EU_SETTLEMENTS.p.1.2.3.4.5", "+WPI", Other),
            ("PUB $JS.ACK.EU_RESULTS.p.1.2.3.4.5", "+ACK", ResultAck),
            ("PUB $JS.ACK.EU_GUESSES.p.1.2.3.4.5", "+ACK", Other),
        ] {
            let wire = format!("{line} {}\r\n{payload}\r\n", payload.len());
            let frame = Frame::read(&mut wire.as_bytes()).await.unwrap().unwrap();
            assert_eq!(traffic.kind_of(&frame), kind, "{line}");
        }
    }
}
