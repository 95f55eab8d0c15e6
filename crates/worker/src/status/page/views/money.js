// The money that is owed, and the money that is held.

import { card, element, facts, note } from "../parts/dom.js";
import { count, whole } from "../parts/format.js";
import { link } from "../parts/links.js";

/**
 * @param {Sums} sums
 * @returns {[string, Content][]}
 */
export function sumsOf({ prizes, clips, refunds }) {
  /** @type {[string, string][]} */
  const named = [
    ["Prizes", prizes],
    ["Clips", clips],
    ["Refunds", refunds],
  ];
  return named.map(([name, sum]) => [name, sum !== "0" && whole(sum)]);
}

/** @param {{games: number, summed: number}} part */
function shortfall({ games, summed }) {
  return summed < games && note(`The amounts are those of ${whole(summed)} of the games.`);
}

/**
 * @param {Money["owed"]} owed
 * @returns {Content}
 */
function owedBy(owed) {
  if (!owed) return note("Not known: there is no webhook, and no consumer named payments.");
  if (owed.games === 0) return note("Nothing. Every settlement has been taken.");
  return [facts([["Settled", `${count(owed.games, "game")} not yet taken`], ...sumsOf(owed)]), shortfall(owed)];
}

/**
 * @param {Money["held"]} held
 * @returns {Content}
 */
function keptBack(held) {
  if (held.games === 0) return note("Nothing. No game waits for a ruling.");
  const games = link({ view: "games", state: "held" }, count(held.games, "game"));
  return [
    facts([
      ["To rule on", games],
      ["Pools", whole(held.pools)],
    ]),
    shortfall(held),
  ];
}

/** @param {Money} money */
export function moneyCards({ owed, held }) {
  return element("div", { class: "columns" }, card("Money owed", owedBy(owed)), card("Money held", keptBack(held)));
}
