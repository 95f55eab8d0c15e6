//! A whole game, as one fold over its guesses in stream order.
//!
//! The fold gives the board, says of each guess whether it counts, and finds the quorum, the pool
//! and the guess that solves the game. The rules are in two short functions, `Fold::verdict` and
//! `Fold::take`.
//!
//! Guesses are scored in any order. When one turns up that is earlier than some which have been
//! taken, those are taken back, and then taken again after it. So any order and any repetition
//! give the same game, and a straggler costs only as much as it is late.
//!
//! ```
//! use scoring::fold::{Earned, Fold, Play, Terms, Verdict};
//!
//! let play = |place, total| {
//!     Play { serial: place, place, stamp: None, player: "ada", earned: Earned::Total(total) }
//! };
//! let mut terms = Terms::default();
//! terms.max_attempts = Some(1);
//! let mut game = Fold::new(terms);
//! game.add([play(8, 560)]);
//! game.add([play(5, 300), play(8, 560)]);
//! assert_eq!(game.rows_from(0).next().unwrap().score, Some(300));
//! assert_eq!(game.find(8, 8).unwrap().1, Verdict::NoAttemptsLeft);
//! ```

mod reading;
mod terms;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::num::NonZeroI64;

pub use reading::Row;
pub use terms::{Earned, Play, Terms, Verdict};

use crate::codemojex::MAX_TOTAL;

/// A position in a fold's guesses or in its players. Four bytes keep a long game small.
type Index = u32;

/// A game of players of type `P`. It takes about 50 bytes for each guess.
#[derive(Debug)]
pub struct Fold<P> {
    terms: Terms<P>,
    /// In stream order.
    guesses: Vec<Guess>,
    /// For the guesses that have an earlier copy than the one that was scored, its place, by serial.
    moved: HashMap<u64, u64>,
    players: Vec<Player<P>>,
    player_index: HashMap<P, Index>,
    ranking: BTreeSet<Rank>,
    /// How many guesses were paid for, and by how many players.
    paid_for: u64,
    entrants: u64,
    /// The guess that brought the last player that the game needs.
    quorum: Option<Index>,
    /// The first perfect guess that counts.
    solution: Option<Index>,
    /// The first guess that came after the end.
    first_late: Option<Index>,
}

#[derive(Debug, Clone, Copy)]
struct Guess {
    serial: u64,
    place: u64,
    stamp: Option<NonZeroI64>,
    player: Index,
    earned: Earned,
    /// These two are set when the guess is taken.
    verdict: Verdict,
    standing: Standing,
}

/// How a player stands just after one of their guesses. Each guess keeps its own, so that taking
/// one back uncovers the standing before it.
#[derive(Debug, Clone, Copy, Default)]
struct Standing {
    attempts: u32,
    /// The guess that first reached their best score, or else their first one.
    best: Index,
}

#[derive(Debug)]
struct Player<P> {
    name: P,
    /// Those that have been taken, in stream order.
    guesses: Vec<Index>,
    /// What the ranking holds for them.
    rank: Option<Rank>,
}

/// Sorts best first, no score last, and equal scores by who reached theirs first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    score: Reverse<Option<i64>>,
    best: Index,
}

impl<P: Clone + Ord + Hash> Fold<P> {
    /// A game with no guesses yet.
    pub fn new(terms: Terms<P>) -> Self {
        Self {
            terms,
            guesses: Vec::new(),
            moved: HashMap::new(),
            players: Vec::new(),
            player_index: HashMap::new(),
            ranking: BTreeSet::new(),
            paid_for: 0,
            entrants: 0,
            quorum: None,
            solution: None,
            first_late: None,
        }
    }

    /// Adds guesses, each as the copy that was scored. One that is there already changes nothing.
    pub fn add(&mut self, plays: impl IntoIterator<Item = Play<P>>) {
        let mut guesses: Vec<Guess> = plays.into_iter().map(|play| self.admit(play)).collect();
        let Some(earliest) = guesses.iter().map(|guess| guess.place).min() else {
            return;
        };
        let undisturbed = self.guesses.partition_point(|guess| guess.place < earliest);
        guesses.extend(self.take_back_to(undisturbed));
        self.take_all(guesses);
    }

    /// Adds copies that came before the ones that were scored. A guess has the place of its
    /// earliest copy, whichever was added first.
    pub fn add_earlier_copies(&mut self, copies: Vec<Play<P>>) {
        for copy in &copies {
            let earliest = self.moved.entry(copy.serial).or_insert(copy.place);
            *earliest = copy.place.min(*earliest);
        }
        self.add(copies);
    }

    /// Plays the game again by other terms, as when it has ended or a player is disqualified.
    pub fn set_terms(&mut self, terms: Terms<P>) {
        if terms != self.terms {
            let guesses = self.take_back_to(0);
            self.terms = terms;
            self.take_all(guesses);
        }
    }

    /// Whether the next guess in stream order counts. Its player has had so many `attempts`.
    fn verdict(&self, guess: &Guess, attempts: u32) -> Verdict {
        let terms = &self.terms;
        let is_stamped_before = |time| guess.stamp.map(|stamp| stamp.get() < time);
        let has_ended = self.first_late.is_some()
            || self.solved_by().is_some()
            || terms.last_place.is_some_and(|last| guess.place > last)
            || self.closes_at().and_then(is_stamped_before) == Some(false);
        let player = &self.players[guess.player as usize].name;

        if has_ended {
            Verdict::Late
        } else if terms.starts_at.and_then(is_stamped_before) == Some(true) {
            Verdict::Early
        } else if terms.max_attempts == Some(attempts.into()) {
            Verdict::NoAttemptsLeft
        } else if terms.disqualified.contains(player) {
            Verdict::Disqualified
        } else {
            Verdict::Counted
        }
    }

    /// One step of the fold: the next guess in stream order.
    fn take(&mut self, mut guess: Guess) {
        let at = Index::try_from(self.guesses.len()).expect("fewer than 2^32 guesses in memory");
        guess.standing = self.standing(guess.player);
        guess.verdict = self.verdict(&guess, guess.standing.attempts);

        if guess.verdict.is_paid_for() {
            self.paid_for += 1;
            guess.standing.attempts += 1;
            let is_first = guess.standing.attempts == 1;
            if is_first || guess.score() > self.guesses[guess.standing.best as usize].score() {
                guess.standing.best = at;
            }
            self.entrants += u64::from(is_first);
            if self.entrants >= self.terms.min_players.unwrap_or(1) {
                self.quorum.get_or_insert(at);
            }
        }
        if guess.verdict == Verdict::Counted && guess.earned == Earned::Total(MAX_TOTAL) {
            self.solution.get_or_insert(at);
        }
        if guess.verdict == Verdict::Late {
            self.first_late.get_or_insert(at);
        }

        self.guesses.push(guess);
        self.players[guess.player as usize].guesses.push(at);
        self.rank_again(guess.player);
    }

    /// Undoes the last step.
    fn take_back(&mut self) -> Option<Guess> {
        let guess = self.guesses.pop()?;
        let at = self.players[guess.player as usize].guesses.pop()?;
        if guess.verdict.is_paid_for() {
            self.paid_for -= 1;
            self.entrants -= u64::from(guess.standing.attempts == 1);
        }
        for milestone in [&mut self.quorum, &mut self.solution, &mut self.first_late] {
            milestone.take_if(|reached_at| *reached_at == at);
        }
        self.rank_again(guess.player);
        Some(guess)
    }

    /// Returns all but the first `kept` guesses.
    fn take_back_to(&mut self, kept: usize) -> Vec<Guess> {
        let surplus = kept..self.guesses.len();
        surplus.filter_map(|_| self.take_back()).collect()
    }

    /// Takes each of these once, as its earliest copy. None is earlier than any that is taken.
    fn take_all(&mut self, mut guesses: Vec<Guess>) {
        guesses.retain(|guess| guess.place == self.place_of(guess.serial, guess.place));
        guesses.sort_unstable_by_key(Guess::order);
        guesses.dedup_by_key(|guess| guess.order());
        for guess in guesses {
            self.take(guess);
        }
    }

    /// The place of a guess that has a copy at `place`.
    fn place_of(&self, serial: u64, place: u64) -> u64 {
        self.moved.get(&serial).copied().unwrap_or(place)
    }

    /// The guess that ends the game as solved: the later of the solution and the quorum's last.
    fn solved_by(&self) -> Option<Index> {
        let solution = self.solution.filter(|_| self.terms.ends_when_solved)?;
        Some(solution.max(self.quorum?))
    }

    fn closes_at(&self) -> Option<i64> {
        let clock_started = self.quorum().and_then(|quorum| quorum.stamp);
        let time_is_up = clock_started
            .zip(self.terms.duration)
            .map(|(started, duration)| started.saturating_add(duration));
        time_is_up.into_iter().chain(self.terms.ends_at).min()
    }

    fn standing(&self, player: Index) -> Standing {
        let latest = self.players[player as usize].guesses.last();
        latest.map_or_else(Standing::default, |&at| self.guesses[at as usize].standing)
    }

    /// Keeps the ranking in step with a player's standing.
    fn rank_again(&mut self, player: Index) {
        let Standing { attempts, best } = self.standing(player);
        let best_guess = self.guesses.get(best as usize).filter(|_| attempts > 0);
        let rank = best_guess
            .filter(|guess| guess.verdict == Verdict::Counted)
            .map(|guess| Rank {
                score: Reverse(guess.score()),
                best,
            });
        let earlier = std::mem::replace(&mut self.players[player as usize].rank, rank);
        if earlier == rank {
            return;
        }
        if let Some(earlier) = earlier {
            self.ranking.remove(&earlier);
        }
        self.ranking.extend(rank);
    }

    /// Makes a play into a guess that has yet to be taken.
    fn admit(&mut self, play: Play<P>) -> Guess {
        let newcomer = self.players.len() as Index;
        let player = self.player_index.entry(play.player);
        let player = *player.or_insert_with_key(|name| {
            self.players.push(Player {
                name: name.clone(),
                guesses: Vec::new(),
                rank: None,
            });
            newcomer
        });
        Guess {
            serial: play.serial,
            place: play.place,
            stamp: play.stamp.and_then(NonZeroI64::new),
            player,
            earned: play.earned,
            verdict: Verdict::Late,
            standing: Standing::default(),
        }
    }
}

impl Guess {
    fn order(&self) -> (u64, u64) {
        (self.place, self.serial)
    }

    /// What a board shows for a player whose best guess this is: its total, or minus the turns that
    /// it took to solve.
    fn score(&self) -> Option<i64> {
        match self.earned {
            Earned::Total(total) => Some(total.into()),
            Earned::Turn { solved } => solved.then(|| -i64::from(self.standing.attempts)),
        }
    }
}
