//! The rules of a game: what becomes of each guess and command, and what follows from that.
//!
//! Nothing here changes a game. Every input has an answer, and none depends on anything but the
//! game and the message.

use std::collections::HashSet;

use scoring::payout::{self, DEFAULT_WEIGHTS, MAX_POOL};
use scoring_client::RejectionCode::{
    IdConflict, InvalidRules, InvalidSecret, NoAttemptsLeft, TooLarge, UnknownGame,
};
use scoring_client::{
    ApiError, CancelRequest, Definition, DisqualifyRequest, EndedBy, FundRequest, GameType, Guess,
    Held, NotCounted, Player, Rejection, Row, RuleSet, Ruling, RulingAction, SettleRequest,
    Settlement, State, Void,
};
use time::Duration;

use crate::game::listed_bytes;
use crate::limits::{
    self, MAX_DISQUALIFIED_BYTES, MAX_FUNDS_BYTES, MAX_KEPT_REJECTIONS, MAX_RULINGS_BYTES,
};
use crate::ranking::BoardPlace;
use crate::{
    Change, Command, Drawn, End, Event, FinalResult, Game, Prizes, SetAside, Setup, StreamPosition,
    Turn, settlements,
};

/// 16 random bytes, in hex.
const NONCE_LENGTH: usize = 32;

/// What a command does to its game. `None` means that the command has already been carried out.
type Effect = Result<Option<Change>, ApiError>;

/// Decides a guess's outcome. `game` is the one that the guess names, if that exists.
pub(crate) fn guess(
    game: Option<&Game>,
    guess: Result<Guess<'_>, Rejection>,
    at: StreamPosition,
) -> Event {
    let event = guess.and_then(|guess| match game {
        Some(game) => guess_in(game, &guess, at),
        // A guess that names no game is self-contained. If it names one that does not exist,
        // `score` rejects it as `unknown_game`.
        None => Ok(Event::SelfContained(guess.score(None)?.into())),
    });
    event.unwrap_or_else(|mut rejection| {
        rejection.sequence = Some(at.sequence);
        let has_room = |game: &Game| game.history.rejection_count() < MAX_KEPT_REJECTIONS;
        match game.filter(|game| !game.is_forgotten && has_room(game)) {
            Some(game) => Event::Changed(game.id().clone(), Change::Rejected(rejection)),
            None => Event::Rejected(rejection),
        }
    })
}

/// The rejection of a guess whose id already has the result of a different guess.
pub fn id_conflict(id: &scoring_client::GuessId) -> Rejection {
    let message = format!(
        "id {id} already has a result for a different guess; send a new guess under a new id"
    );
    Rejection::new(IdConflict, message)
}

fn guess_in(game: &Game, guess: &Guess<'_>, at: StreamPosition) -> Result<Event, Rejection> {
    let settings = game.settings();
    let id = guess.id();
    let reject =
        |code, message: &str| Err(Rejection::new(code, message).of(guess.game(), Some(id)));

    let first_copy = game.history.find(id);

    // The broker's clock can go back, so a retry may be stamped before the start. If its first copy
    // was played, the retry must not be rejected.
    let is_early = settings.starts_at.is_some_and(|start| at.stamp < start);
    if is_early && first_copy.is_none() {
        let message =
            "the game had not started when this guess was stored; send it after starts_at";
        return reject(UnknownGame, message);
    }
    // Without the earlier guesses, nothing could tell this one from a repeat.
    if game.is_forgotten {
        let message =
            "the game has settled and its results have been removed, so it takes no guesses";
        return reject(UnknownGame, message);
    }
    let result = guess.score(Some(&game.scorer))?;

    // An id belongs to its first valid copy.
    if let Some(first) = first_copy {
        if game.result(id.clone(), first) == result {
            return Ok(Event::Repeated(settings.id.clone(), id.clone()));
        }
        return Err(id_conflict(id).of(guess.game(), Some(id)));
    }

    let not_played = (game.state() != State::Open).then_some(NotCounted::AfterEnd);
    let turn = Turn::new(&result, not_played, settings.kind == GameType::Blind);
    let turn = turn.expect("the parser gives every guess in a game a player");
    // Feedback that nobody has paid for would give the secret away while it can still win.
    if turn.not_played.is_none()
        && let Some(cause) = why_no_attempts(game, &turn.player)
    {
        return reject(NoAttemptsLeft, cause);
    }
    limits::check_room(game, &turn.player).map_err(|full| full.of(guess.game(), Some(id)))?;
    Ok(Event::Changed(settings.id.clone(), Change::Guessed(turn)))
}

fn why_no_attempts(game: &Game, player: &Player) -> Option<&'static str> {
    let settings = game.settings();
    if settings
        .max_attempts
        .is_some_and(|max| game.attempts(player) >= max)
    {
        return Some("the player has used all of the game's max_attempts");
    }
    let ends_with_solving =
        settings.rules == RuleSet::DistanceWordle && !game.setup.has_legacy_rules;
    let has_solved = || {
        game.number_of(player)
            .is_some_and(|it| game.ranking.has_solved(it))
    };
    (ends_with_solving && has_solved()).then_some("the player has solved the game")
}

/// `None` if the command has been carried out before.
pub(crate) fn command(game: Option<&Game>, command: &Command, at: StreamPosition) -> Option<Event> {
    let id = command.game();
    let Some(game) = game else {
        let created = match command {
            Command::Create(definition, drawn) => create(definition, drawn),
            // A game whose whole book was lost looks unknown, and a replay must still rebuild it.
            Command::Replay(_) => Ok(replay(id, at)),
            _ => Err(ApiError::new(UnknownGame, format!("there is no game {id}"))),
        };
        return Some(created.unwrap_or_else(Event::Refused));
    };
    let effect = match command {
        Command::Create(definition, _) => create_again(game, definition),
        Command::Fund(request) => fund(game, request),
        Command::Close(_) => close(game, at),
        Command::Cancel(request) => cancel(game, request, at),
        Command::Disqualify(request) => disqualify(game, request, at),
        Command::Settle(request) => settle(game, request, at),
        Command::Recall(settlement) => Ok(recall(game, settlement)),
        Command::Hold(_, held) => Ok(hold(game, held)),
        Command::Forget(_) => return forget(game),
        Command::Replay(_) => return Some(replay(id, at)),
    };
    match effect {
        Ok(change) => change.map(|change| Event::Changed(id.clone(), change)),
        Err(error) => Some(Event::Refused(error)),
    }
}

fn create(definition: &Definition, drawn: &Drawn) -> Result<Event, ApiError> {
    let settings = &definition.settings;
    let Some(secret) = definition.secret.as_ref().or(drawn.secret.as_ref()) else {
        return Err(ApiError::new(InvalidSecret, "no secret was given or drawn"));
    };
    settings.with_secret(secret)?;
    let reveals = definition.reveals();
    // Without a nonce, anybody could try every secret against the commitment.
    let has_nonce = drawn
        .nonce
        .as_ref()
        .is_some_and(|it| it.len() == NONCE_LENGTH);
    if reveals && !has_nonce {
        return Err(ApiError::new(
            InvalidRules,
            "no nonce was drawn for the commitment",
        ));
    }
    Ok(Event::Created(Box::new(Setup {
        settings: settings.clone(),
        secret: secret.clone(),
        is_drawn: definition.secret.is_none(),
        nonce: drawn.nonce.clone().filter(|_| reveals),
        has_legacy_rules: false,
    })))
}

/// Accepts a repeated `game.create` if it asks for the same game. The drawn secret and nonce differ
/// for each copy of the request, so they are not compared.
fn create_again(game: &Game, definition: &Definition) -> Effect {
    let setup = &game.setup;
    let given_secret = (!setup.is_drawn).then_some(&setup.secret);
    let mut settings = setup.settings.clone();
    // An imported classic game may have other weights, which never had any effect.
    if settings.kind == GameType::Classic {
        settings.weights = DEFAULT_WEIGHTS.to_vec();
    }
    let is_same =
        |asked: &Definition| asked.settings == settings && asked.secret.as_ref() == given_secret;
    let reveals_alike = definition.reveals() == setup.nonce.is_some()
        || setup.has_legacy_rules && definition.reveal.is_none();
    if reveals_alike && definition.readings().any(is_same) {
        return Ok(None);
    }
    let message = format!("the id {} belongs to a different game", game.id());
    Err(ApiError::new(ApiError::GAME_EXISTS, message))
}

fn fund(game: &Game, request: &FundRequest) -> Effect {
    let FundRequest { id, amount, .. } = request;
    if let Some(earlier) = game.funds.get(id) {
        if earlier == amount {
            return Ok(None);
        }
        let message = format!("fund {id} has added {earlier}; add more under a new id");
        return Err(ApiError::new(IdConflict, message));
    }
    if game.state() != State::Open {
        let message = format!(
            "game {} has ended, so fund {id} is not in its pool",
            game.id()
        );
        return Err(ApiError::new(ApiError::GAME_ENDED, message));
    }
    let room = MAX_POOL - game.pool;
    if *amount > room {
        let message = format!("a pool stops at {MAX_POOL}, and this one has room for {room} more");
        return Err(ApiError::new(TooLarge, message));
    }
    if game.funds_bytes + listed_bytes(id, amount) > MAX_FUNDS_BYTES {
        let message = format!(
            "a game's funds may take {MAX_FUNDS_BYTES} bytes of ids and amounts; \
             use pool_per_guess for what each guess pays"
        );
        return Err(ApiError::new(TooLarge, message));
    }
    Ok(Some(Change::Funded(id.clone(), *amount)))
}

/// Only ends the game. [`consequence`] then settles it in the same decision, unless it is held.
fn close(game: &Game, at: StreamPosition) -> Effect {
    let is_open = game.state() == State::Open;
    Ok(is_open.then_some(end(at.sequence, EndedBy::Close)))
}

/// Success means that the game's settlement is void, even if it was void already for another
/// reason.
fn cancel(game: &Game, request: &CancelRequest, at: StreamPosition) -> Effect {
    if game.void().is_some() {
        return Ok(None);
    }
    refuse_if_settled(game)?;
    let ruling = Ruling::new(RulingAction::Cancel, None, request.reason.clone());
    Ok(Some(ruled(ruling, &request.by, at)))
}

fn disqualify(game: &Game, request: &DisqualifyRequest, at: StreamPosition) -> Effect {
    let DisqualifyRequest { player, reason, .. } = request;
    if game.disqualified.contains_key(player) {
        return Ok(None);
    }
    refuse_if_settled(game)?;
    if game.disqualified_bytes + listed_bytes(player, reason) > MAX_DISQUALIFIED_BYTES {
        let message = format!(
            "a game's disqualified players and their reasons may take {MAX_DISQUALIFIED_BYTES} \
             bytes; give a shorter reason, or cancel the game"
        );
        return Err(ApiError::new(TooLarge, message));
    }
    if game.rulings_bytes >= MAX_RULINGS_BYTES {
        let message =
            format!("a game's rulings may take {MAX_RULINGS_BYTES} bytes; cancel the game");
        return Err(ApiError::new(TooLarge, message));
    }
    let ruling = Ruling::new(
        RulingAction::Disqualify,
        Some(player.clone()),
        reason.clone(),
    );
    Ok(Some(ruled(ruling, &request.by, at)))
}

fn ruled(mut ruling: Ruling, by: &Option<String>, at: StreamPosition) -> Change {
    ruling.by.clone_from(by);
    ruling.at = at.known_stamp();
    Change::Ruled(ruling)
}

fn refuse_if_settled(game: &Game) -> Result<(), ApiError> {
    if game.state() == State::Settled || game.has_decided_hold() {
        let message = format!("it is too late: game {} has settled", game.id());
        return Err(ApiError::new(ApiError::GAME_SETTLED, message));
    }
    Ok(())
}

/// `game.settle` lifts the holds on a game that has ended, so that [`consequence`] settles it. A
/// game that is not held settles without this command.
fn settle(game: &Game, request: &SettleRequest, at: StreamPosition) -> Effect {
    let id = game.id();
    match (game.state(), &game.loss_hold) {
        (State::Open, _) => {
            let message = format!("game {id} has not ended; close it first");
            Err(ApiError::new(ApiError::GAME_OPEN, message))
        }
        (State::Settled, _) => Ok(None),
        (_, Some(Held { message: cause, .. })) if !request.force => {
            let message =
                format!("game {id} is held, as {cause}; force settles it on what there is");
            Err(ApiError::new(ApiError::GAME_HELD, message))
        }
        _ => {
            let ruling = Ruling::new(RulingAction::Settle, None, None);
            Ok(Some(ruled(ruling, &request.by, at)))
        }
    }
}

fn forget(game: &Game) -> Option<Event> {
    let code = match game.state() {
        State::Settled if game.is_forgotten => return None,
        State::Settled => return Some(Event::Forgotten(game.remains()?.into())),
        State::Open => ApiError::GAME_OPEN,
        _ => ApiError::GAME_HELD,
    };
    let message = format!("game {} has not settled", game.id());
    Some(Event::Refused(ApiError::new(code, message)))
}

fn replay(id: &scoring_client::GameId, at: StreamPosition) -> Event {
    let aside = SetAside {
        from: at.sequence,
        cause: "a repair is building it again from the log".to_owned(),
        needs_new_book: true,
    };
    Event::SetAside(id.clone(), aside)
}

/// Makes a game adopt its stored settlement. The new board has the paid players first, and then the
/// game's other players.
fn recall(game: &Game, stored: &Settlement) -> Option<Change> {
    let own = game.settlement();
    if own.is_some_and(|own| settlements::is_same(&own, stored)) {
        return None;
    }
    let mut rows = Vec::new();
    for payout in &stored.payouts {
        let attempts = game.attempts(&payout.player).max(1);
        let mut row = Row::new(0, payout.player.clone(), Some(payout.score), attempts);
        row.amount = Some(payout.amount);
        rows.push(row);
    }
    let paid = stored.payouts.iter().map(|payout| &payout.player);
    let placed: HashSet<_> = paid.chain(&stored.disqualified).collect();
    // A higher score than the last paid one's must have come after the settlement.
    let lowest_paid = stored.payouts.last().map(|payout| payout.score);
    let is_unpaid = |row: &Row| {
        !placed.contains(&row.player) && lowest_paid.is_none_or(|paid| row.score <= Some(paid))
    };
    rows.extend(game.rows_at(game.ranking.version(), 0).filter(is_unpaid));
    let unlisted = rows.iter_mut().skip(stored.payouts.len());
    for (row, amount) in unlisted.zip(unlisted_amounts(game, stored)) {
        row.amount = Some(amount);
    }
    let settlement = stored.clone();
    Some(Change::Recalled(FinalResult { settlement, rows }.into()))
}

/// What a settlement that was cut to fit its message pays to the ranks that it does not list.
fn unlisted_amounts(game: &Game, cut: &Settlement) -> Vec<u64> {
    let settings = game.settings();
    let mut listed = cut.payouts.iter().map(|payout| payout.amount);
    let rest = cut.pool.saturating_sub(listed.clone().sum());
    match (cut.more, listed.next_back()) {
        // The winners have equal shares.
        (true, Some(share @ 1..)) if settings.kind == GameType::Classic => {
            vec![share; (rest / share).min(cut.players) as usize]
        }
        (true, _) if settings.kind != GameType::Classic => {
            let all = payout::by_weights(cut.pool, &settings.weights, cut.players as usize);
            all.into_iter().skip(cut.payouts.len()).collect()
        }
        _ => Vec::new(),
    }
}

/// Holds a game, unless its settlement is already decided. No later loss can change a settlement.
pub(crate) fn hold(game: &Game, held: &Held) -> Option<Change> {
    let is_final = game.state() == State::Settled || game.has_decided_hold();
    let is_new = !is_final && game.loss_hold.as_ref() != Some(held);
    is_new.then(|| Change::Held(held.clone()))
}

/// Ends a game just before the first message that is stamped at or after its deadline.
pub(crate) fn deadline_passed(at: StreamPosition) -> Change {
    end(at.sequence.saturating_sub(1), EndedBy::Deadline)
}

/// The next step that a game takes by itself, now that the message `at` has changed it.
pub(crate) fn consequence(game: &Game, at: StreamPosition) -> Option<Change> {
    match game.state() {
        State::Open => start_of_clock(game, at).or_else(|| ending(game, at)),
        // With nobody to pay, a cancelled game has nothing to hold back.
        State::Closing if game.is_cancelled || game.is_released || game.held().is_none() => {
            Some(Change::Settled(prizes(game)))
        }
        _ => None,
    }
}

fn start_of_clock(game: &Game, at: StreamPosition) -> Option<Change> {
    let settings = game.settings();
    let seconds = settings.duration?;
    if game.closes_at.is_some() || !has_quorum(game) {
        return None;
    }
    let time_is_up = at.stamp.saturating_add(Duration::seconds(seconds as i64));
    let closes_at = settings.ends_at.map_or(time_is_up, |it| it.min(time_is_up));
    Some(Change::ClockStarted(closes_at))
}

fn ending(game: &Game, at: StreamPosition) -> Option<Change> {
    // A blind game that ended here would tell its players that somebody has found the secret.
    let ends_when_solved = game.settings().kind != GameType::Blind;
    let by = if ends_when_solved && game.ranking.has_perfect_total() && has_quorum(game) {
        EndedBy::Solved
    } else if game.created == at && game.deadline().is_some_and(|deadline| deadline <= at.stamp) {
        // The game was created after its own `ends_at`.
        EndedBy::Deadline
    } else if game.is_cancelled {
        EndedBy::Close
    } else {
        return None;
    };
    Some(end(at.sequence, by))
}

fn end(sequence: u64, by: EndedBy) -> Change {
    Change::Ended(End { sequence, by })
}

fn has_quorum(game: &Game) -> bool {
    game.ranking.entrants >= game.settings().min_players.unwrap_or(1)
}

/// Why the game would pay no prizes, if it settled as it stands.
pub(crate) fn void(game: &Game) -> Option<Void> {
    if game.is_cancelled {
        return Some(Void::Cancelled);
    }
    let has_too_few = game.settings().min_players.is_some() && !has_quorum(game);
    has_too_few.then_some(Void::TooFewPlayers)
}

pub(crate) fn prizes(game: &Game) -> Prizes {
    let void = void(game);
    let scores = game.ranking.places().map(BoardPlace::score);
    let amounts = match void {
        Some(_) => Vec::new(),
        None => game.settings().prizes(game.pool, scores),
    };
    let unpaid = if amounts.is_empty() { game.pool } else { 0 };
    Prizes {
        winners: game.hash_of_leaders(amounts.len()),
        amounts,
        unpaid,
        void,
    }
}
