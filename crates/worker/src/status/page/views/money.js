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

/**
 * @param {Money["owed"]} owed
 * @returns {Content}
 */
function owedBy(owed) {
  if (!owed) return note("Not known: there is no webhook, and no consumer named payments.");
  if (owed.games === 0) return note("Nothing. Every settlement has been taken.");
  const summed = `The amounts are those of ${count(owed.summed, "game")}, from the oldest that is not taken.`;
  const isExact = owed.summed === owed.games && !owed.is_cut_short;
  return [
    facts([["Settled", `${count(owed.games, "game")} not yet taken`], ...sumsOf(owed)]),
    !isExact && note(summed, !owed.is_cut_short && " Some of those are taken, so less is owed."),
  ];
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
    held.summed < held.games && note(`The pools are those of ${whole(held.summed)} of them.`),
  ];
}

/** @param {Money} money */
export function moneyCards({ owed, held }) {
  return element("div", { class: "columns" }, card("Money owed", owedBy(owed)), card("Money held", keptBack(held)));
}
