//! Codemojex: six symbols, each scored by how far it lies from its *home*, its position in the
//! secret.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::code::distinct;
use crate::{CodeError, Symbol};

/// The number of symbols in a secret and in a guess.
pub const LENGTH: usize = 6;

/// The total of a guess that equals the secret.
pub const MAX_TOTAL: u16 = 600;

/// A guess: six symbols, which may repeat.
pub type Code = [Symbol; LENGTH];

/// Checks that there are six symbols.
pub fn code(symbols: Vec<Symbol>) -> Result<Code, CodeError> {
    let found = symbols.len();
    symbols.try_into().map_err(|_| CodeError::Length {
        found,
        expected: LENGTH,
        unit: "symbol",
    })
}

/// Six distinct symbols. `Debug` prints none of them.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Code);

impl Secret {
    /// Checks that there are six symbols and that none repeats.
    pub fn new(symbols: Vec<Symbol>) -> Result<Self, CodeError> {
        let code = code(symbols)?;
        distinct(&code)?;
        Ok(Self(code))
    }

    /// The symbols. Keep them out of logs and errors.
    pub fn expose(&self) -> &Code {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// The word for a distance.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Status {
    /// At home.
    Exact,
    /// One place off.
    Adjacent,
    /// Two or three places off.
    Near,
    /// Four places off.
    Far,
    /// Five places off.
    Max,
    /// Not in the secret.
    Miss,
}

/// What one position earned.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    /// The gap to the symbol's home, or none for a symbol that is not in the secret.
    pub distance: Option<u8>,
    /// From 0 to 100.
    pub points: u8,
    /// The word for the distance.
    pub status: Status,
}

impl Mark {
    const fn at(distance: Option<u8>) -> Self {
        Self {
            distance,
            points: points(distance),
            status: status(distance),
        }
    }
}

/// What a guess earned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Score {
    /// One mark for each position of the guess.
    pub positions: [Mark; LENGTH],
    /// The sum of the points.
    pub total: u16,
    /// The total out of [`MAX_TOTAL`], to the nearest whole per cent.
    pub percentage: u8,
}

impl Score {
    /// Whether the guess is the secret.
    pub const fn solved(&self) -> bool {
        self.total == MAX_TOTAL
    }
}

/// The gap between `position` (from 0) and the home of `symbol`, or `None` if the secret lacks it.
///
/// ```
/// # use scoring::{Symbol, codemojex::{Secret, distance}};
/// let secret = Secret::new(Symbol::split("ABCDEF").map(Symbol::new).collect::<Result<_, _>>()?)?;
/// assert_eq!(distance(&secret, &Symbol::new("E")?, 1), Some(3));
/// assert_eq!(distance(&secret, &Symbol::new("X")?, 1), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[inline]
pub fn distance(secret: &Secret, symbol: &Symbol, position: u8) -> Option<u8> {
    let home = secret.0.iter().position(|candidate| candidate == symbol)?;
    Some(position.abs_diff(home as u8))
}

/// `100 − 20·d`, and nothing for an absent symbol.
///
/// ```
/// # use scoring::codemojex::points;
/// assert_eq!([Some(0), Some(2), Some(5), None].map(points), [100, 60, 0, 0]);
/// ```
pub const fn points(distance: Option<u8>) -> u8 {
    match distance {
        Some(distance) => 100_u8.saturating_sub(distance.saturating_mul(20)),
        None => 0,
    }
}

/// The word for a distance.
///
/// ```
/// # use scoring::codemojex::{Status, status};
/// assert_eq!([Some(3), Some(5), None].map(status), [Status::Near, Status::Max, Status::Miss]);
/// ```
pub const fn status(distance: Option<u8>) -> Status {
    match distance {
        Some(0) => Status::Exact,
        Some(1) => Status::Adjacent,
        Some(2 | 3) => Status::Near,
        Some(4) => Status::Far,
        Some(_) => Status::Max,
        None => Status::Miss,
    }
}

/// Every mark that a position can earn, from exact to absent: the legend to show to players.
///
/// ```
/// assert_eq!(scoring::codemojex::scale().map(|mark| mark.points), [100, 80, 60, 40, 20, 0, 0]);
/// ```
pub fn scale() -> [Mark; LENGTH + 1] {
    SCALE
}

/// The marks, indexed by distance.
const SCALE: [Mark; LENGTH + 1] = {
    let mut scale = [Mark::at(None); LENGTH + 1];
    let mut distance = 0;
    while distance < LENGTH {
        scale[distance] = Mark::at(Some(distance as u8));
        distance += 1;
    }
    scale
};

/// Where [`SCALE`] has the mark of a symbol that is not in the secret.
const ABSENT: usize = LENGTH;

/// Scores a guess. Each position is looked up on its own, so a repeated symbol earns points each
/// time.
///
/// See the [crate's example](crate).
pub fn score(secret: &Secret, guess: &Code) -> Score {
    let mut positions = [SCALE[ABSENT]; LENGTH];
    let mut total = 0;
    for (at, symbol) in guess.iter().enumerate() {
        let distance = distance(secret, symbol, at as u8);
        let mark = &SCALE[distance.map_or(ABSENT, usize::from)];
        positions[at] = *mark;
        total += u16::from(mark.points);
    }
    // A per cent is six points, and adding half of that rounds to the nearest.
    Score {
        positions,
        total,
        percentage: ((total + 3) / 6) as u8,
    }
}

/// What a blind game publishes before play, to prove afterwards that its secret never changed: the
/// SHA-256, in hex, of the symbols and the nonce joined by the byte 0x1E.
///
/// ```
/// let secret = ["0000", "0101", "0202", "0303", "0404", "0505"];
/// assert_eq!(
///     scoring::codemojex::commitment(&secret, &"0".repeat(32)),
///     "d0b59f3c243c1953adb03d97dec4dd5cfc049b2f7e3fd71cce39890858782977",
/// );
/// ```
pub fn commitment(secret: &[impl AsRef<str>], nonce: &str) -> String {
    let parts: Vec<&str> = secret.iter().map(AsRef::as_ref).chain([nonce]).collect();
    hex::encode(Sha256::digest(parts.join("\x1e")))
}
