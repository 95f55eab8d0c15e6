//! Keeps writes to one subject in order while the first of them has yet to be sent. So of two guesses
//! under one id, the earlier still wins.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;

use scopeguard::defer;
use tokio::sync::oneshot;

#[derive(Default)]
pub struct Namesakes {
    /// Those that wait, by subject. Dropping a sender ends one's wait.
    waiting: RefCell<HashMap<String, Vec<oneshot::Sender<Infallible>>>>,
}

impl Namesakes {
    /// Keeps later writes to `subject` waiting during an `attempt`.
    pub async fn ahead<T>(&self, subject: &str, attempt: impl Future<Output = T>) -> T {
        self.waiting
            .borrow_mut()
            .insert(subject.to_owned(), Vec::new());
        // An attempt is dropped half-way when the referee's term that made it ends.
        defer! { self.waiting.borrow_mut().remove(subject); }
        attempt.await
    }

    /// If a write to `subject` is ahead, this gives something that ends when that write does.
    pub fn turn(&self, subject: &str) -> Option<oneshot::Receiver<Infallible>> {
        let mut waiting = self.waiting.borrow_mut();
        let behind = waiting.get_mut(subject)?;
        let (sender, turn) = oneshot::channel();
        behind.push(sender);
        Some(turn)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn an_attempt_that_is_dropped_holds_nobody_up() {
        let namesakes = Namesakes::default();
        let mut attempt = Box::pin(namesakes.ahead("a", pending::<()>()));
        assert!((&mut attempt).now_or_never().is_none());
        let mut turn = namesakes.turn("a").unwrap();
        assert!((&mut turn).now_or_never().is_none());
        assert!(namesakes.turn("b").is_none());

        drop(attempt);
        assert!(turn.now_or_never().is_some());
        assert!(namesakes.turn("a").is_none());
    }
}
