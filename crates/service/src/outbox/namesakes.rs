//! Keeps writes to one subject in order while the first of them has yet to be sent. So of two guesses
//! under one id, the earlier still wins.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use async_nats::Subject;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Namesakes {
    /// For each subject that has a line, what is cancelled when its last write has ended.
    last_in_line: RefCell<BTreeMap<Subject, Rc<CancellationToken>>>,
}

/// A write's place in its subject's line. Dropping it lets the next go on.
pub struct Place<'a> {
    namesakes: &'a Namesakes,
    subject: Subject,
    ahead: Option<Rc<CancellationToken>>,
    has_ended: Rc<CancellationToken>,
}

impl Namesakes {
    pub fn has_line(&self, subject: &Subject) -> bool {
        self.last_in_line.borrow().contains_key(subject)
    }

    pub fn line_up(&self, subject: &Subject) -> Place<'_> {
        let has_ended = Rc::new(CancellationToken::new());
        let mut last_in_line = self.last_in_line.borrow_mut();
        Place {
            namesakes: self,
            subject: subject.clone(),
            ahead: last_in_line.insert(subject.clone(), has_ended.clone()),
            has_ended,
        }
    }
}

impl Place<'_> {
    /// This never changes, not even once the other has finished.
    pub fn began_behind_another(&self) -> bool {
        self.ahead.is_some()
    }

    pub async fn until_first(&self) {
        if let Some(ahead) = &self.ahead {
            ahead.cancelled().await;
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.has_ended.cancel();
        let mut last_in_line = self.namesakes.last_in_line.borrow_mut();
        let last = last_in_line.get(&self.subject);
        if last.is_some_and(|last| Rc::ptr_eq(last, &self.has_ended)) {
            last_in_line.remove(&self.subject);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn each_write_waits_for_the_one_before_it_and_the_line_goes_with_the_last() {
        let (namesakes, a) = (Namesakes::default(), Subject::from("a"));
        let is_first = |place: &Place<'_>| place.until_first().now_or_never().is_some();
        let [first, second, third] = [(); 3].map(|()| namesakes.line_up(&a));
        assert!(is_first(&first) && !is_first(&second));
        assert!(is_first(&namesakes.line_up(&"b".into())));

        drop(first);
        assert!(is_first(&second) && !is_first(&third));
        drop(second);
        assert!(is_first(&third) && namesakes.has_line(&a));
        drop(third);
        assert!(!namesakes.has_line(&a));
    }
}
