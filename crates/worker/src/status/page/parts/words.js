// The codes of the API, in words that support can pass on to a player.

import { badge, banner, element } from "./dom.js";
import { count, isolated, whole } from "./format.js";

const WORDLE = "distance-wordle";

/** @type {Record<string, string>} */
const NOT_COUNTED = {
  after_end: "It came after the game had ended.",
  before_start: "It came before the game had started.",
  max_attempts: "The player had used up their attempts.",
  disqualified: "The player was disqualified.",
};

/** @type {Record<string, string>} */
const VOID = {
  cancelled: "the game was cancelled",
  too_few_players: "the game had too few players",
};

/** @type {Record<Payment["progress"], [import("./dom.js").Tone, string, string]>} */
const PROGRESS = {
  // The broker does not tell an ack from a term.
  taken: [
    "good",
    "taken",
    "The payments service has acknowledged the settlement, or given up on it. Its own books show the money.",
  ],
  waiting: ["waiting", "not taken", "The payments service has not fetched the settlement yet."],
  delivered: [
    "waiting",
    "not confirmed",
    "The payments service was sent the settlement, and has yet to acknowledge it or an earlier one.",
  ],
  no_consumer: [
    "bad",
    "no consumer",
    "There is no webhook and no consumer named payments, so nothing shows whether the settlement was read.",
  ],
  unknown: ["bad", "unknown", "The consumer that pays cannot be checked:"],
};

/** @param {GameBasics} game */
export function stateOf(game) {
  if (game.held) {
    const stillOpen = game.state === "open" ? "open, " : "";
    return badge("waiting", `${stillOpen}held: ${game.held.code}`);
  }
  if (game.void) return badge("bad", `${game.state}, void`);
  return badge(game.state === "open" ? "good" : "plain", game.state);
}

/**
 * Whether a guess counts, and if not, why.
 * @param {Entry} entry
 * @returns {Content}
 */
export function verdictOf(entry) {
  if (entry.counted) return badge("good", entry.final ? "counted" : "counts so far");
  const reason = NOT_COUNTED[entry.reason ?? ""] ?? entry.reason;
  return [badge("bad", "not counted"), ` ${reason}`];
}

/**
 * @param {Rejection} rejection
 * @returns {Content}
 */
export function causeOf(rejection) {
  return [badge("bad", rejection.code), " ", rejection.message];
}

/**
 * A guess's score. Only a settled game has one here.
 * @param {Entry} entry
 */
export function scoreOf({ result }) {
  if (!result) return null;
  return whole(result.total) ?? (result.solved ? "solved" : `feedback ${result.feedback?.join(" ")}`);
}

/** @param {Entry} entry */
export function codeOf({ result }) {
  if (!result) return null;
  if (!result.guess) return element("span", { class: "note" }, "the secret, not shown");
  return isolated(result.guess.join(" "));
}

/**
 * @param {Payment} payment
 * @returns {Content}
 */
export function progressOf(payment) {
  const [tone, short, sentence] = PROGRESS[payment.progress];
  return [badge(tone, short), ` ${sentence} `, payment.problem];
}

/** @param {string} code */
export function whyVoid(code) {
  return VOID[code] ?? code;
}

/**
 * @param {string | undefined} reason
 * @returns {Content}
 */
export function givenReason(reason) {
  return reason && ["The reason given: ", isolated(reason)];
}

/**
 * @param {Details} game
 * @param {string} player
 */
export function disqualificationReason(game, player) {
  // A player may be called "constructor", so this is no plain look-up in the object.
  return new Map(Object.entries(game.disqualification_reasons ?? {})).get(player);
}

/**
 * Whom a game pays.
 * @param {Details} game
 */
export function whoIsPaid(game) {
  const best = game.rules === WORDLE ? "those who solve it in the fewest guesses" : "the best score";
  if (game.type === "classic") return best;
  return game.weights.length === 1 ? "rank 1 only" : `the top ${game.weights.length} ranks`;
}

/**
 * A player's score on a board. In Distance Wordle it is the number of guesses, negated.
 * @param {Details} game
 * @param {Row} row
 */
export function bestOf(game, { score }) {
  if (score === null) return "unsolved";
  return game.rules === WORDLE ? `solved in ${count(-score, "guess", "guesses")}` : whole(score);
}

/**
 * What makes a game's results less than whole.
 * @param {Details} game
 * @returns {Content}
 */
export function gapsIn(game) {
  const incomplete = "It was settled in spite of a hold, so guesses may be missing.";
  const forgotten = "Its guesses have been removed for good. Its board and settlement remain.";
  return [
    game.incomplete && banner("waiting", "This game is incomplete", incomplete),
    game.forgotten && banner("plain", "This game is forgotten", forgotten),
  ];
}
