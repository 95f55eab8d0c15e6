//! The flags that define a game.

use scoring_client::{Code, GameId, GameType, Metadata, NewGame, RuleSet};
use time::OffsetDateTime;

use super::values;

#[derive(clap::Args)]
pub struct GameFlags {
    /// The game's id
    id: GameId,
    /// codemojex (the default) or distance-wordle
    #[arg(long, value_parser = values::named::<RuleSet>)]
    rules: Option<RuleSet>,
    /// classic (the default), golden or blind
    #[arg(long = "type", value_name = "TYPE", value_parser = values::named::<GameType>)]
    kind: Option<GameType>,
    /// The secret; without it, one is drawn from the keyboard or the value range
    #[arg(
        long,
        env = "SCORING_SECRET",
        hide_env_values = true,
        value_name = "CODE"
    )]
    secret: Option<String>,
    /// Codemojex: the symbols that guesses must keep to
    #[arg(long, value_name = "SYMBOLS")]
    keyboard: Option<String>,
    /// Distance Wordle: the length of a code
    #[arg(long, value_name = "N")]
    code_size: Option<u16>,
    /// Distance Wordle: values lie from 0 to M-1
    #[arg(long, value_name = "M")]
    number_values: Option<u64>,
    /// Distance Wordle: whether a code may hold a value twice [default: true]
    #[arg(long, value_name = "BOOL")]
    allow_repetition: Option<bool>,
    /// When it ends: RFC 3339, or a duration from now such as 10m
    #[arg(long, value_name = "TIME", value_parser = values::future)]
    ends_at: Option<OffsetDateTime>,
    /// When it starts to take guesses: RFC 3339, or a duration from now
    #[arg(long, value_name = "TIME", value_parser = values::future)]
    starts_at: Option<OffsetDateTime>,
    /// How long it runs, such as 5m, from the guess that brings the last player that it needs
    #[arg(long, value_name = "DURATION", value_parser = values::whole_seconds)]
    duration: Option<u64>,
    /// With fewer players it is void, and until they have come, a perfect guess does not end it
    #[arg(long, value_name = "N")]
    min_players: Option<u64>,
    /// How many of each player's guesses count
    #[arg(long, value_name = "N")]
    max_attempts: Option<u64>,
    /// What there is to win [default: 0]
    #[arg(long, value_name = "AMOUNT")]
    pool: Option<u64>,
    /// What a player pays for each guess; a void game refunds it
    #[arg(long, value_name = "AMOUNT")]
    fee: Option<u64>,
    /// A player with a lower score gets no prize; in Distance Wordle, -6 is solving in six turns
    #[arg(long, value_name = "SCORE", allow_negative_numbers = true)]
    min_score: Option<i64>,
    /// Commit to the secret, and show it once the game has settled [default: if it is blind, or its
    /// secret is drawn]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    reveal: Option<bool>,
    /// What each charged guess adds to the pool
    #[arg(long, value_name = "AMOUNT")]
    pool_per_guess: Option<u64>,
    /// How golden and blind games divide the pool [default: 40,25,15,12,8]
    #[arg(long, value_delimiter = ',')]
    weights: Option<Vec<u64>>,
    /// Hold it when it ends, until `game settle` lets it pay
    #[arg(long)]
    review: bool,
    /// A JSON object of your own, which comes back in the view and the settlement
    #[arg(long, value_name = "JSON", value_parser = scoring_client::parse_metadata)]
    metadata: Option<Metadata>,
}

impl From<GameFlags> for NewGame {
    fn from(flags: GameFlags) -> Self {
        let mut game = Self::new(flags.id);
        game.rules = flags.rules;
        game.kind = flags.kind;
        game.secret = flags.secret.map(Code::Text);
        game.keyboard = flags.keyboard.map(Code::Text);
        game.code_size = flags.code_size;
        game.number_values = flags.number_values;
        game.allow_repetition = flags.allow_repetition;
        game.ends_at = flags.ends_at;
        game.starts_at = flags.starts_at;
        game.duration = flags.duration;
        game.min_players = flags.min_players;
        game.max_attempts = flags.max_attempts;
        game.pool = flags.pool;
        game.fee = flags.fee;
        game.min_score = flags.min_score;
        game.reveal = flags.reveal;
        game.pool_per_guess = flags.pool_per_guess;
        game.metadata = flags.metadata;
        game.weights = flags.weights;
        game.review = flags.review.then_some(true);
        game
    }
}
