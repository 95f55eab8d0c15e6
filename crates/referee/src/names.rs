//! Interns a game's player names and guess ids: each is kept once, and referred to by a number.

use ahash::RandomState;
use string_interner::backend::BucketBackend;
use string_interner::symbol::SymbolU32;
use string_interner::{StringInterner, Symbol};

/// What a name takes in memory besides its text.
const BYTES_PER_NAME: usize = 26;

pub(crate) type PlayerNumber = u32;

/// Names are numbered from 0, in the order in which they were added.
#[derive(Debug)]
pub(crate) struct NameTable {
    interner: StringInterner<BucketBackend, RandomState>,
    bytes: usize,
}

impl Default for NameTable {
    fn default() -> Self {
        Self {
            interner: StringInterner::new(),
            bytes: 0,
        }
    }
}

impl NameTable {
    /// The name's number, which is the next one if the name is new.
    pub fn add(&mut self, name: &str) -> u32 {
        let known = self.len();
        let number = self.interner.get_or_intern(name).to_usize();
        if number == known {
            self.bytes += name.len() + BYTES_PER_NAME;
        }
        number as u32
    }

    pub fn number_of(&self, name: &str) -> Option<u32> {
        self.interner.get(name).map(|it| it.to_usize() as u32)
    }

    pub fn text(&self, number: u32) -> &str {
        let symbol = SymbolU32::try_from_usize(number as usize);
        let name = symbol.and_then(|symbol| self.interner.resolve(symbol));
        name.expect("every number comes from a name")
    }

    /// The name with this number, as the type that it was added from.
    pub fn get<T: std::str::FromStr>(&self, number: u32) -> T {
        let name = self.text(number).parse().ok();
        name.expect("it was valid when it was added")
    }

    pub fn len(&self) -> usize {
        self.interner.len()
    }

    /// About how much memory the names take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}
