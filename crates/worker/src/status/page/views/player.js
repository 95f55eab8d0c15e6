// One player in one game. It begins with the answer to "why was I not paid?".

import { banner, card, element, facts, note, table } from "../parts/dom.js";
import { count, isolated, moment, spelledOut, whole } from "../parts/format.js";
import { gameLink, guessLink, link, pager } from "../parts/links.js";
import { part } from "../parts/load.js";
import * as words from "../parts/words.js";
import { rejectionsPart } from "./rejections.js";
import { rulingButtons } from "./rulings.js";

/**
 * @param {string} game
 * @param {string} player
 * @param {number} offset
 * @returns {View}
 */
export function playerView(game, player, offset) {
  const show = (/** @type {PlayerAnswer} */ answer) => [
    verdict(answer),
    words.gapsIn(answer.game),
    rulingButtons(answer.game, player),
    hasPlayed(answer) && [
      card("Guesses, newest first", guesses(answer, offset)),
      card("Standing", standing(answer)),
    ],
  ];
  return {
    title: `${spelledOut(player)} in ${game}`,
    content: [
      element("h1", {}, isolated(spelledOut(player)), " in ", gameLink(game)),
      part("player", { game, player, offset }, show, "live"),
      card("Rejected guesses under this or a similar name", rejectionsPart({ game, player })),
    ],
  };
}

/** @param {PlayerAnswer} answer */
function hasPlayed({ row, total }) {
  return row !== null || total > 0;
}

/** @param {PlayerAnswer} answer */
function verdict(answer) {
  const { game, player, row, payment } = answer;
  if (game.disqualified?.includes(player)) {
    const reason = words.givenReason(words.disqualificationReason(game, player));
    return banner("bad", "Not paid: the player was disqualified", reason);
  }
  if (!hasPlayed(answer)) {
    const causes = "A rejected guess is below, with its cause. One that waits to be scored is not shown.";
    const others = link({ q: player }, "Search all games for this name");
    return banner("plain", "This game has no scored guess under this name", causes, others);
  }
  if (game.void) {
    const refunds = "Nobody wins. Each guess that was charged for is refunded.";
    const reason = words.givenReason(game.cancel_reason);
    return banner("bad", `Not paid: ${words.whyVoid(game.void)}`, refunds, reason);
  }
  if (game.state !== "settled") return stillUnsettled(game);
  if (!row) return banner("bad", "Not paid: none of the player's guesses counted");
  if (!row.amount) {
    const clips = row.clips ? `They get ${count(row.clips, "clip")} as a consolation.` : null;
    return banner("bad", `Not paid: ${whyNoAmount(game, row, payment)}`, clips);
  }
  const tone = payment?.progress === "taken" ? "good" : "waiting";
  const headline = `Won ${whole(row.amount)}, at rank ${whole(row.rank)}`;
  return banner(tone, headline, payment && words.progressOf(payment));
}

/** @param {Details} game */
function stillUnsettled(game) {
  if (game.state === "open" || !game.held) {
    return banner("waiting", "Nobody is paid yet: the game is still open");
  }
  const headline = `Nobody is paid yet: the game is held (${game.held.code})`;
  return banner("waiting", headline, game.held.message);
}

/**
 * @param {Details} game
 * @param {Row} row
 * @param {?Payment} payment
 */
function whyNoAmount(game, row, payment) {
  if (payment?.pool === 0) return "the game had no pool";
  if (row.score === null) return "the player did not solve it";
  if (game.min_score !== undefined && row.score < game.min_score) {
    return `the player's score is below the game's least, ${whole(game.min_score)}`;
  }
  const isInPaidRanks =
    game.type === "classic"
      ? row.score === payment?.payouts[0]?.score
      : row.rank <= game.weights.length;
  if (isInPaidRanks) return "the player's share was rounded down to 0";
  const rank = `the player has rank ${whole(row.rank)}, and the game pays ${words.whoIsPaid(game)}`;
  const isTied = payment?.payouts.some((payout) => payout.score === row.score);
  return isTied ? `${rank}. A winner has the same score, but reached it first` : rank;
}

/**
 * @param {PlayerAnswer} answer
 * @param {number} offset
 * @returns {Content}
 */
function guesses({ game, player, guesses, total }, offset) {
  if (total === 0) return note("None. A guess that waits to be scored is not shown.");
  const rows = table("wide", guesses, {
    Guess: (entry) => guessLink(game.id, entry.id),
    Outcome: words.verdictOf,
    Charged: (entry) => game.fee !== undefined && (entry.charged ? whole(game.fee) : "no"),
    Score: words.scoreOf,
    Code: words.codeOf,
    Stored: (entry) => moment(entry.at),
  });
  return [
    rows,
    pager({ game: game.id, player }, offset, total),
    game.state !== "settled" && note("Each guess's code and score are hidden until the game settles."),
  ];
}

/** @param {PlayerAnswer} answer */
function standing({ game, row, total }) {
  const isSealed = game.type === "blind" && game.state !== "settled";
  const noRank = isSealed ? "sealed until the game settles" : "not on the board";
  return facts([
    ["Game", words.stateOf(game)],
    ["Deadline", moment(game.deadline)],
    ["Rank", whole(row?.rank) ?? noRank],
    ["Best score", row && words.bestOf(game, row)],
    ["Guesses", row && total > 0 ? `${whole(row.attempts)} of ${whole(total)} counted` : null],
    ["Most attempts", whole(game.max_attempts)],
  ]);
}
