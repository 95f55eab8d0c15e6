//! All that a settled game owes: its prizes and clips, or else its refunds.
//!
//! The list follows from the final board alone, so it is the same after a replay, and after the game
//! is forgotten.

use itertools::Either;
use scoring::payout;
use scoring_client::{GameType, Player, RuleSet, Transfer, TransferKind};
use sha2::{Digest, Sha256};

use crate::ranking::BoardPlace;
use crate::{Game, PlayerNumber, rules};

/// How much of the hash of a player's name is in a key.
const KEY_HASH_BYTES: usize = 16;

/// A transfer without its player's name or its key. Those are slow to make, and counts and totals
/// do not need them.
#[derive(Clone, Copy)]
struct Debt {
    kind: TransferKind,
    player: PlayerNumber,
    amount: u64,
}

/// A ruling whose effect an operator wants to preview.
#[derive(Clone, Copy)]
pub enum Proposal<'a> {
    /// Letting the game pay as it stands.
    Settle,
    /// Making it void.
    Cancel,
    /// Taking this player off its board, and then letting it pay.
    Disqualify(&'a Player),
}

/// What some transfers come to, by kind. A sum may be larger than any one amount.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "each but the count is a sum of amounts")]
pub struct Totals {
    pub count: u64,
    pub prizes: u128,
    pub clips: u128,
    pub refunds: u128,
}

impl Game {
    /// Its transfers after the first `skip`, once it has settled.
    pub fn transfers_from(&self, skip: usize) -> Option<impl Iterator<Item = Transfer>> {
        Some(self.debts()?.skip(skip).map(|debt| self.transfer(debt)))
    }

    /// How many transfers it has, once it has settled.
    pub fn transfer_count(&self) -> Option<u64> {
        Some(self.debts()?.count() as u64)
    }

    /// What its transfers come to, once it has settled.
    pub fn totals(&self) -> Option<Totals> {
        Some(total(self.debts()?))
    }

    /// What it would owe after a ruling: the totals, and the first `limit` transfers.
    pub fn transfers_if(&self, proposal: Proposal<'_>, limit: usize) -> (Totals, Vec<Transfer>) {
        let removed = match proposal {
            Proposal::Disqualify(player) => self.number_of(player),
            _ => None,
        };
        let places = || {
            self.ranking
                .places()
                .filter(|it| Some(it.player) != removed)
        };
        let debts: Vec<_> = if matches!(proposal, Proposal::Cancel) || rules::void(self).is_some() {
            self.refunds().collect()
        } else {
            let amounts = self
                .settings()
                .prizes(self.pool, places().map(BoardPlace::score));
            self.winnings(places(), &amounts).collect()
        };
        let shown = debts.iter().take(limit).map(|&debt| self.transfer(debt));
        (total(debts.iter().copied()), shown.collect())
    }

    /// Whether the rows below the paid ranks get a consolation.
    pub(crate) fn has_clips(&self) -> bool {
        let settings = self.settings();
        settings.kind == GameType::Golden && settings.rules == RuleSet::Codemojex
    }

    fn debts(&self) -> Option<impl Iterator<Item = Debt>> {
        let prizes = self.prizes.as_ref()?;
        Some(match prizes.void {
            Some(_) => Either::Left(self.refunds()),
            None => Either::Right(self.winnings(self.ranking.places(), &prizes.amounts)),
        })
    }

    /// The prizes and clips, by rank. An amount of 0 is left out.
    fn winnings<'a>(
        &self,
        places: impl Iterator<Item = &'a BoardPlace>,
        amounts: &[u64],
    ) -> impl Iterator<Item = Debt> {
        let rows = if self.has_clips() {
            usize::MAX
        } else {
            amounts.len()
        };
        let debt = |(rank, place): (usize, &BoardPlace)| {
            let (kind, amount) = match amounts.get(rank) {
                Some(&prize) => (TransferKind::Prize, prize),
                None => (TransferKind::Clips, place.score().map_or(0, payout::clips)),
            };
            let player = place.player;
            (amount > 0).then_some(Debt {
                kind,
                player,
                amount,
            })
        };
        places.take(rows).enumerate().filter_map(debt)
    }

    /// The refunds by rank, and then those of the disqualified players by name.
    fn refunds(&self) -> impl Iterator<Item = Debt> {
        let on_board = self.ranking.places().map(|place| place.player);
        let off_board = self.disqualified.keys().filter_map(|it| self.number_of(it));
        let fee = self.settings().fee.unwrap_or(0);
        on_board.chain(off_board).filter_map(move |player| {
            let charged = self.ranking.attempts(player);
            (charged > 0).then_some(Debt {
                kind: TransferKind::Refund,
                player,
                amount: charged.saturating_mul(fee),
            })
        })
    }

    /// A game owes each player at most one transfer, so the key is made of only the game and the
    /// player. With neither a rank nor a kind in it, even a game that is restored and settles in
    /// another way pays nobody twice. No id has a dot, so no two games share a key.
    fn transfer(
        &self,
        Debt {
            kind,
            player,
            amount,
        }: Debt,
    ) -> Transfer {
        let hash = Sha256::digest(self.players.text(player));
        let key = format!("{}.{}", self.id(), hex::encode(&hash[..KEY_HASH_BYTES]));
        let mut transfer = Transfer::new(key, kind, self.players.get(player), amount);
        transfer.guesses = (kind == TransferKind::Refund).then(|| self.ranking.attempts(player));
        transfer
    }
}

fn total(debts: impl Iterator<Item = Debt>) -> Totals {
    let mut totals = Totals::default();
    for Debt { kind, amount, .. } in debts {
        let sum = match kind {
            TransferKind::Prize => &mut totals.prizes,
            TransferKind::Clips => &mut totals.clips,
            _ => &mut totals.refunds,
        };
        *sum += u128::from(amount);
        totals.count += 1;
    }
    totals
}
