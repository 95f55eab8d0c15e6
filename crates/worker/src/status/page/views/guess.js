// What became of one guess id.

import { banner, card, element, facts } from "../parts/dom.js";
import { moment } from "../parts/format.js";
import { gameLink, link, playerLink } from "../parts/links.js";
import { part } from "../parts/load.js";
import * as words from "../parts/words.js";

/**
 * @param {?string} game
 * @param {string} guess
 * @returns {View}
 */
export function guessView(game, guess) {
  const show = (/** @type {GuessAnswer} */ answer) =>
    answer.scored || answer.rejection ? [result(answer), rejection(answer)] : noOutcome(answer);
  return {
    title: `Guess ${guess}`,
    content: [
      element("h1", {}, `Guess ${guess}`, game && [" in ", gameLink(game)]),
      part("guess", { game, guess }, show, "live"),
    ],
  };
}

/**
 * The outcome of a guess that has a result.
 * @param {GuessAnswer} answer
 * @returns {Content}
 */
export function outcomeOf({ scored }) {
  if (scored?.entry) return words.verdictOf(scored.entry);
  return "Scored. It brought its own secret, so it is in no game and wins nothing.";
}

/** @param {GuessAnswer} answer */
function result(answer) {
  if (!answer.scored) return null;
  const { player, entry } = answer.scored;
  return card(
    "Result",
    facts([
      ["Outcome", outcomeOf(answer)],
      ["Player", playerLink(answer.game_id, player)],
      ["Game", answer.game && words.stateOf(answer.game)],
      ["Score", entry && (words.scoreOf(entry) ?? "hidden until the game settles")],
      ["Code", entry && words.codeOf(entry)],
      ["Stored", moment(entry?.at)],
      ["Sequence", entry && String(entry.sequence)],
    ]),
  );
}

/** @param {GuessAnswer} answer */
function rejection({ game, scored, rejection }) {
  if (!rejection) return null;
  return card(
    scored ? "Another message with this id was rejected" : "Rejected",
    facts([
      ["Cause", words.causeOf(rejection)],
      ["Player", playerLink(game?.id, rejection.player)],
      ["Rejected", moment(rejection.time)],
      ["Sequence", rejection.sequence?.toString()],
    ]),
  );
}

/** @param {GuessAnswer} answer */
function noOutcome({ id, game_id: named, game }) {
  const search = link({ q: id }, "Search all games for this id");
  if (!named) return banner("plain", "No guess outside a game has this id", search);
  if (!game) return banner("plain", `There is no game ${named}`, search);
  const cause = game.forgotten
    ? "The game's guesses have been removed for good."
    : "It was never stored, or still waits to be scored.";
  return banner("plain", "This guess has no outcome", cause, search);
}
