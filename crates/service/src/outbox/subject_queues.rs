//! Queues the writes to one subject while the first of them has yet to be sent. So of two guesses
//! under one id, the earlier still wins.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_nats::Subject;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct SubjectQueues {
    /// For each subject with a queue, a token that is cancelled when the queue's last write ends.
    last_in_queue: RefCell<BTreeMap<Subject, Rc<CancellationToken>>>,
}

/// A write's place in its subject's queue. Dropping it lets the next write go ahead.
pub struct QueuePlace<'a> {
    subject_queues: &'a SubjectQueues,
    subject: Subject,
    ahead: Option<Rc<CancellationToken>>,
    has_ended: Rc<CancellationToken>,
}

impl SubjectQueues {
    pub fn has_queue(&self, subject: &Subject) -> bool {
        self.last_in_queue.borrow().contains_key(subject)
    }

    pub fn enqueue(&self, subject: &Subject) -> QueuePlace<'_> {
        let has_ended = Rc::new(CancellationToken::new());
        let mut last_in_queue = self.last_in_queue.borrow_mut();
        QueuePlace {
            subject_queues: self,
            subject: subject.clone(),
            ahead: last_in_queue.insert(subject.clone(), has_ended.clone()),
            has_ended,
        }
    }
}

impl QueuePlace<'_> {
    /// Stays true even after the write ahead has ended.
    pub fn began_behind_another(&self) -> bool {
        self.ahead.is_some()
    }

    pub async fn until_first(&self) {
        if let Some(ahead) = &self.ahead {
            ahead.cancelled().await;
        }
    }
}

impl Drop for QueuePlace<'_> {
    fn drop(&mut self) {
        self.has_ended.cancel();
        let mut last_in_queue = self.subject_queues.last_in_queue.borrow_mut();
        let last = last_in_queue.get(&self.subject);
        if last.is_some_and(|last| Rc::ptr_eq(last, &self.has_ended)) {
            last_in_queue.remove(&self.subject);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn each_write_waits_for_the_one_before_it_and_the_queue_goes_with_the_last() {
        let (subject_queues, a) = (SubjectQueues::default(), Subject::from("a"));
        let is_first = |place: &QueuePlace<'_>| place.until_first().now_or_never().is_some();
        let [first, second, third] = [(); 3].map(|()| subject_queues.enqueue(&a));
        assert!(is_first(&first) && !is_first(&second));
        assert!(is_first(&subject_queues.enqueue(&"b".into())));

        drop(first);
        assert!(is_first(&second) && !is_first(&third));
        drop(second);
        assert!(is_first(&third) && subject_queues.has_queue(&a));
        drop(third);
        assert!(!subject_queues.has_queue(&a));
    }
}
