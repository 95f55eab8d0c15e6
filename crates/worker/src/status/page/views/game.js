// One game: what holds it up, what it pays, its board, its rulings and its settings.

import { banner, card, element, facts, form, note, table, textField } from "../parts/dom.js";
import { count, isolated, moment, whole, withCommands } from "../parts/format.js";
import { link, pager, playerLink } from "../parts/links.js";
import { part } from "../parts/load.js";
import * as words from "../parts/words.js";
import { pastRulings, rulingButtons } from "./rulings.js";

/** @type {Record<string, string>} */
const ENDED_BY = { close: "a close", deadline: "its deadline", solved: "a perfect guess" };

/**
 * @param {string} game
 * @param {number} offset
 * @returns {View}
 */
export function gameView(game, offset) {
  const show = (/** @type {GameAnswer} */ answer) => [
    notices(answer.game),
    rulingButtons(answer.game),
    element("div", { class: "columns" }, standing(answer), settlement(answer)),
    card("Board", board(answer, offset)),
    pastRulings(answer.game),
    card("Settings", settings(answer.game)),
  ];
  return {
    title: `Game ${game}`,
    tab: "games",
    content: [
      element("h1", {}, `Game ${game}`),
      form({ game }, "Find", textField("Player or guess id in this game", "q", null)),
      part("game", { game, offset }, show, "live"),
    ],
  };
}

/**
 * @param {Details} game
 * @returns {Content}
 */
function notices(game) {
  const waits = "Nobody is paid until an operator settles or cancels it.";
  return [
    game.held && banner("waiting", `Held: ${game.held.code}`, game.held.message, waits),
    game.void &&
      banner(
        "bad",
        `Void: ${words.whyVoid(game.void)}`,
        "Nobody wins, and the players are refunded.",
        words.givenReason(game.cancel_reason),
      ),
    words.gapsIn(game),
  ];
}

/** @param {GameAnswer} answer */
function standing({ game, board }) {
  const needed = board.players_needed ? `, and it needs ${whole(board.players_needed)} more` : "";
  return card(
    "Standing",
    facts([
      ["State", words.stateOf(game)],
      ["Deadline", moment(game.deadline) ?? "none"],
      ["Ended by", game.ended_by && ENDED_BY[game.ended_by]],
      ["Pool", whole(board.pool)],
      ["Players", `${whole(board.players)}${needed}`],
      ["Rejections", link({ view: "rejections", game: game.id }, "List this game's rejections")],
    ]),
  );
}

/**
 * @param {string} game
 * @param {Payout[]} payouts
 */
function payoutsTable(game, payouts) {
  if (payouts.length === 0) return null;
  return table("narrow", payouts, {
    Rank: (payout) => whole(payout.rank),
    Player: (payout) => playerLink(game, payout.player),
    Amount: (payout) => whole(payout.amount),
  });
}

/** @param {GameAnswer} answer */
function settlement({ game, payment, would_pay: wouldPay }) {
  if (payment) {
    return card(
      "Settlement",
      facts([
        ["Payments", words.progressOf(payment)],
        ["Settled", moment(payment.settled_at)],
        ["Awarded", whole(payment.pool - payment.unpaid)],
        ["Unpaid", payment.unpaid > 0 && whole(payment.unpaid)],
      ]),
      payoutsTable(game.id, payment.payouts),
      payment.has_more_payouts && note("The board has the other amounts."),
    );
  }
  if (wouldPay) {
    const whom = wouldPay.payouts.length ? "these amounts:" : "no prize.";
    const intro = note(`None yet. As things stand, it would pay ${whom}`);
    return card("Settlement", intro, payoutsTable(game.id, wouldPay.payouts));
  }
  const unstored = withCommands("It has yet to be stored. If that lasts, see `worker status`.");
  return card("Settlement", note(game.state === "settled" ? unstored : "None yet."));
}

/**
 * @param {GameAnswer} answer
 * @param {number} offset
 * @returns {Content}
 */
function board({ game, board }, offset) {
  if (board.players === 0) return note("Nobody is on the board.");
  if (game.type === "blind" && board.state !== "settled") {
    return note(`Sealed until the game settles. It has ${count(board.players, "player")}.`);
  }
  const rows = table("narrow", board.rows, {
    Rank: (row) => whole(row.rank),
    Player: (row) => playerLink(game.id, row.player),
    Score: (row) => words.bestOf(game, row),
    Attempts: (row) => whole(row.attempts),
    Amount: (row) => whole(row.amount),
    Clips: (row) => whole(row.clips),
  });
  return [rows, pager({ game: game.id }, offset, board.players)];
}

/** @param {Details} game */
function settings(game) {
  const repeats = game.allow_repetition ? "allowed" : "not allowed";
  const end = game.end_sequence === undefined ? "" : `, up to ${game.end_sequence}`;
  return facts([
    ["Rules", game.rules],
    ["Type", `${game.type}, which pays ${words.whoIsPaid(game)}`],
    ["Weights", game.type !== "classic" && game.weights.join(" : ")],
    ["Starting pool", whole(game.pool)],
    ["Funds", whole(game.funded)],
    ["Fee", whole(game.fee)],
    ["Pool per guess", whole(game.pool_per_guess)],
    ["Starts", moment(game.starts_at)],
    ["Duration", game.duration !== undefined && count(game.duration, "second")],
    ["Most attempts", whole(game.max_attempts)],
    ["Fewest players", whole(game.min_players)],
    ["Least score", whole(game.min_score)],
    ["Review", game.review && "before it pays"],
    ["Keyboard", game.keyboard && isolated(game.keyboard.join(" "))],
    ["Code size", whole(game.code_size)],
    ["Values", whole(game.number_values)],
    ["Repeats", game.allow_repetition !== undefined && repeats],
    ["Sequences", `after ${game.start_sequence}${end}`],
    ["Commitment", game.commitment && element("code", {}, game.commitment)],
    ["Metadata", game.metadata_text && element("code", {}, game.metadata_text)],
  ]);
}
