//! Ways to state a fact about a type, so that the program stops building if the fact changes.

use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Can be moved to another thread, and shared between threads.
pub trait Shareable: Send + Sync + Unpin {}
impl<T: Send + Sync + Unpin> Shareable for T {}

/// Has every trait that the compiler gives by itself, and that a new private field can take away.
pub trait AutoTraits: Shareable + UnwindSafe + RefUnwindSafe {}
impl<T: Shareable + UnwindSafe + RefUnwindSafe> AutoTraits for T {}

/// A plain value.
pub trait Data: AutoTraits + Debug + Clone + Eq {}
impl<T: AutoTraits + Debug + Clone + Eq> Data for T {}

/// A value that can be written as JSON.
pub trait Written: Data + Serialize + JsonSchema {}
impl<T: Data + Serialize + JsonSchema> Written for T {}

/// A value that can be written as JSON and read back.
pub trait Wire: Written + DeserializeOwned {}
impl<T: Written + DeserializeOwned> Wire for T {}

/// Passes a future on, if it could be given to `tokio::spawn`.
pub fn sendable<F: Future + Send>(future: F) -> F {
    future
}

/// The type has these traits.
macro_rules! implements {
    ($type:ty: $($traits:tt)+) => {
        const _: () = {
            const fn has_traits<T: $($traits)+>() {}
            has_traits::<$type>();
        };
    };
}

/// The struct has these public fields, and may gain more.
macro_rules! fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {
        $(const _: fn($type) -> $field_type = |value| value.$field;)+
    };
}

/// The struct has these fields and no others, so a program can write it as a literal.
macro_rules! all_fields {
    ($type:ty { $($field:ident: $field_type:ty),+ $(,)? }) => {
        $crate::pins::fields!($type { $($field: $field_type),+ });
        const _: fn($($field_type),+) -> $type = |$($field),+| {
            type Literal = $type;
            Literal { $($field),+ }
        };
    };
}

/// The enum has these variants without fields, and each is written in JSON as this word.
macro_rules! assert_words {
    ($($variant:path => $word:literal),+ $(,)?) => {
        $(assert_eq!(serde_json::json!($variant), $word);)+
    };
}

pub(crate) use {all_fields, assert_words, fields, implements};
