// The views' addresses. All of one is in its query string, where any name is safe.

import { element } from "./dom.js";
import { isolated, spelledOut, whole } from "./format.js";

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * @param {Query} query
 * @param {Content} text
 */
export function link(query, text) {
  return element("a", { href: queryString(query) }, text);
}

/** @param {string | null | undefined} game */
export function gameLink(game) {
  return game && link({ game }, game);
}

/**
 * @param {string | null | undefined} game
 * @param {string | null | undefined} player
 */
export function playerLink(game, player) {
  if (player === null || player === undefined) return null;
  return link({ game, player }, isolated(spelledOut(player)));
}

/**
 * @param {string | null | undefined} game
 * @param {string | null | undefined} guess
 */
export function guessLink(game, guess) {
  return guess && link({ game, guess }, guess);
}

/** How many games, rows or guesses the worker puts on a page. */
const PAGE = 50;

/**
 * Links to the pages before and after this one, if there are any.
 * @param {Query} query
 * @param {number} offset
 * @param {number} total
 */
export function pager(query, offset, total) {
  if (total === 0 || (offset === 0 && total <= PAGE)) return null;
  const end = Math.min(offset + PAGE, total);
  const previous = Math.max(0, Math.min(offset, total) - PAGE);
  const shown = offset < total ? `${whole(offset + 1)} to ${whole(end)}` : "Past the last";
  return element(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    offset > 0 && link({ ...query, offset: previous || null }, "Previous"),
    element("span", {}, `${shown} of ${whole(total)}`),
    end < total && link({ ...query, offset: end }, "Next"),
  );
}
