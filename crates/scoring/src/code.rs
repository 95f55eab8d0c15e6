//! What the codes of both games have in common.

/// The most positions that a code may have.
pub const MAX_POSITIONS: usize = 256;

/// Why a sequence is not a code. The message is written to follow the word "guess" or "secret". It
/// names positions (from 1) but never values, because the code may be a secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
pub enum CodeError {
    #[error("has {found} {unit}{}, expected {expected}", if *found == 1 { "" } else { "s" })]
    Length {
        found: usize,
        expected: usize,
        unit: &'static str,
    },
    #[error("has {found} values, expected 1 to {MAX_POSITIONS}")]
    Size { found: usize },
    #[error("repeats position {first} at position {second}, and these rules allow no repeats")]
    Repeat { first: usize, second: usize },
    #[error("has a value at position {position} that is not below number_values ({number_values})")]
    Range { position: usize, number_values: u64 },
    #[error(
        "has {code_size} positions, but number_values is {number_values} and values may not repeat"
    )]
    TooFewValues {
        code_size: usize,
        number_values: u64,
    },
}

/// Refuses a code that holds a value twice.
pub(crate) fn distinct<T: PartialEq>(code: &[T]) -> Result<(), CodeError> {
    for (second, item) in code.iter().enumerate() {
        if let Some(first) = code[..second].iter().position(|earlier| earlier == item) {
            return Err(CodeError::Repeat {
                first: first + 1,
                second: second + 1,
            });
        }
    }
    Ok(())
}
