//! The ways in which releases have read a message, and how each reads symbols.

use std::cell::Cell;

use scoring::{MAX_POSITIONS, Symbol, codemojex};

use crate::fields::{Field, Fields};
use crate::{Rejection, values};

/// How a message is read.
///
/// An outcome that is stored stands, whichever release stored it. To recognise one, it must be
/// possible to read its message as that release did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reading {
    /// As the manual says.
    Current,
    /// As the first release did: an invisible character is part of a symbol, any text is a player,
    /// and a CloudEvent is not unwrapped. A NestJS wrapper is taken for a guess, as 0.1.1 also did.
    Verbatim,
}

/// Reads the Codemojex codes of one message, and notes whether the reading made a difference.
pub(crate) struct CodeReader<'a> {
    pub fields: &'a Fields<'a>,
    pub reading: Reading,
    has_tidied: Cell<bool>,
}

impl<'a> CodeReader<'a> {
    pub(crate) fn new(fields: &'a Fields<'a>, reading: Reading) -> Self {
        Self {
            fields,
            reading,
            has_tidied: Cell::new(false),
        }
    }

    pub(crate) fn get(&self, field: &Field) -> Result<Option<Vec<Symbol>>, Rejection> {
        let verbatim = self.fields.get(field, verbatim_code);
        // A code is parsed again only if it may have stray invisible characters. So both readings
        // give the same symbols for every other code.
        let needs_tidying = match &verbatim {
            Ok(Some(code)) => code.len() != codemojex::LENGTH || !code.iter().all(Symbol::is_tidy),
            Ok(None) => false,
            Err(_) => true,
        };
        if self.reading == Reading::Verbatim || !needs_tidying {
            return verbatim;
        }
        self.has_tidied.set(true);
        self.fields.get(field, tidy_code)
    }

    pub(crate) fn require(&self, field: &Field) -> Result<Vec<Symbol>, Rejection> {
        self.get(field)?.ok_or_else(|| field.missing())
    }

    pub(crate) fn has_tidied(&self) -> bool {
        self.has_tidied.get()
    }
}

fn verbatim_code(raw: &str) -> Result<Vec<Symbol>, String> {
    verbatim_symbols(raw, MAX_POSITIONS)
}

/// A joiner may belong to an emoji that is newer than the table. So it is taken for a stray only in
/// a code that would otherwise be short.
fn tidy_code(raw: &str) -> Result<Vec<Symbol>, String> {
    match values::symbols(raw, MAX_POSITIONS, Symbol::split, Symbol::new) {
        Ok(joined) if joined.len() >= codemojex::LENGTH => Ok(joined),
        _ => tidy_symbols(raw, MAX_POSITIONS),
    }
}

pub(crate) fn verbatim_symbols(raw: &str, limit: usize) -> Result<Vec<Symbol>, String> {
    values::symbols(raw, limit, Symbol::split_verbatim, Symbol::verbatim)
}

pub(crate) fn tidy_symbols(raw: &str, limit: usize) -> Result<Vec<Symbol>, String> {
    values::symbols(raw, limit, Symbol::split_at_stray_joiners, Symbol::new)
}
