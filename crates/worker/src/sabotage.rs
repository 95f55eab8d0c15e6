//! Deliberate bugs, to show that the chaos suite's checker catches them. A release build has none:
//! there [`is_on`] is the constant `false`.

#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    AckBeforePublish,
    NoUniquenessHeader,
}

#[cfg(debug_assertions)]
pub fn is_on(sabotage: Sabotage) -> bool {
    static CHOSEN: std::sync::LazyLock<Option<Sabotage>> =
        std::sync::LazyLock::new(
            || match std::env::var("SCORING_TEST_SABOTAGE").ok()?.as_str() {
                "ack-before-publish" => Some(Sabotage::AckBeforePublish),
                "no-uniqueness-header" => Some(Sabotage::NoUniquenessHeader),
                _ => None,
            },
        );
    *CHOSEN == Some(sabotage)
}

#[cfg(not(debug_assertions))]
pub const fn is_on(_: Sabotage) -> bool {
    false
}
