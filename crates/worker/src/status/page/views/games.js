// The list of games, with the held ones first.

import { card, choiceField, element, form, note, table, textField } from "../parts/dom.js";
import { moment, whole } from "../parts/format.js";
import { gameLink, pager } from "../parts/links.js";
import { part } from "../parts/load.js";
import { stateOf } from "../parts/words.js";

const STATES = ["held", "open", "closing", "settled"];

/** @param {Summary[]} games */
export function gamesTable(games) {
  return table("wide", games, {
    Game: (game) => gameLink(game.id),
    State: stateOf,
    Rules: (game) => game.rules,
    Type: (game) => game.type,
    Players: (game) => whole(game.players),
    Deadline: (game) => moment(game.deadline) ?? "none",
    Pool: (game) => whole(game.pool),
  });
}

/**
 * @param {string} typed
 * @param {?string} state
 * @param {number} offset
 * @returns {View}
 */
export function gamesView(typed, state, offset) {
  const filter = { q: typed || null, state: state || null };
  const nothing = typed || state ? "No game matches." : "No game has been created yet.";
  const show = (/** @type {GamesAnswer} */ { games, total }) => [
    total ? gamesTable(games) : note(nothing),
    pager({ view: "games", ...filter }, offset, total),
  ];
  const fields = [
    textField("Part of an id", "q", typed),
    choiceField("State", "state", state, STATES),
  ];
  return {
    title: "Games",
    tab: "games",
    content: [
      element("h1", {}, "Games"),
      form({ view: "games" }, "Filter", fields),
      card("Held first, then the newest", part("list", { ...filter, offset }, show, "live")),
    ],
  };
}
