// The messages that were not scored, and why.

import { card, choiceField, element, form, note, table, textField } from "../parts/dom.js";
import { count, moment } from "../parts/format.js";
import { gameLink, guessLink, link, playerLink } from "../parts/links.js";
import { part } from "../parts/load.js";
import { causeOf } from "../parts/words.js";

const CODES = [
  "malformed",
  "too_large",
  "invalid_id",
  "invalid_rules",
  "invalid_secret",
  "invalid_guess",
  "unknown_game",
  "id_conflict",
  "unreadable",
];

/** @param {Rejection[]} rejections */
export function rejectionsTable(rejections) {
  // Such a game may not exist, and then has no page for a player.
  const gameWithPages = (/** @type {Rejection} */ it) =>
    it.code === "unknown_game" ? null : it.game;
  return table("wide", rejections, {
    Guess: (it) => guessLink(it.game, it.id) ?? "no id",
    Cause: causeOf,
    Player: (it) => playerLink(gameWithPages(it), it.player),
    Game: (it) => gameLink(it.game),
    Rejected: (it) => moment(it.time),
    Sequence: (it) => it.sequence?.toString(),
  });
}

/**
 * The newest rejections that match, and a link to older ones.
 * @param {Query} filter
 */
export function rejectionsPart(filter) {
  const show = (/** @type {RejectionsAnswer} */ { rejections, examined, older }) => [
    rejections.length ? rejectionsTable(rejections) : older === null && note("None found."),
    older !== null &&
      note(
        `Only ${count(examined, "rejection")} were looked at, and ${rejections.length} matched. `,
        link({ view: "rejections", ...filter, before: older }, "Look at older ones"),
      ),
    !filter.game && note("An archived game's rejections show only when you name that game."),
  ];
  return part("rejections", filter, show);
}

/**
 * @param {?string} game
 * @param {URLSearchParams} address
 * @returns {View}
 */
export function rejectionsView(game, address) {
  const player = address.get("player") || null;
  const code = address.get("code") || null;
  const fields = [
    textField("Game", "game", game),
    textField("Player", "player", player),
    choiceField("Code", "code", code, CODES),
  ];
  return {
    title: "Rejections",
    tab: "rejections",
    content: [
      element("h1", {}, "Rejections"),
      form({ view: "rejections" }, "Filter", fields),
      card("Newest first", rejectionsPart({ game, player, code, before: address.get("before") })),
    ],
  };
}
