// What a name or an id leads to: players, guesses, rejections and games.

import { banner, card, element, note, table } from "../parts/dom.js";
import { count, isolated, whole } from "../parts/format.js";
import { gameLink, guessLink, link, playerLink } from "../parts/links.js";
import { part } from "../parts/load.js";
import { causeOf, stateOf, verdictOf } from "../parts/words.js";
import { gamesTable } from "./games.js";
import { outcomeOf } from "./guess.js";
import { rejectionsPart } from "./rejections.js";

const SHOWN_GAMES = 10;

/**
 * @param {string} typed
 * @param {?string} game
 * @param {number} offset
 * @returns {View}
 */
export function searchView(typed, game, offset) {
  const q = typed.trim();
  if (!q) {
    const hint = note("Type a player's name, a guess id or part of a game's id in the search box.");
    return { title: "Search", content: [element("h1", {}, "Search"), hint] };
  }
  const show = (/** @type {SearchAnswer} */ answer) => [
    cutShort(answer, { q, game }, offset),
    answer.problems.map(({ game, problem }) =>
      banner("bad", ["Something may be missing", game && [" from ", gameLink(game)]], problem),
    ),
    players(answer.players),
    guesses(answer.guesses),
    coverage(answer, game, offset),
  ];
  const isFirstPage = offset === 0;
  return {
    title: `Search for ${q}`,
    content: [
      element("h1", {}, "Search for ", isolated(q), game && [" in ", gameLink(game)]),
      isFirstPage && !game && matchingGames(q),
      part("search", { q, game, offset }, show),
      isFirstPage && card("Rejected guesses under this name", rejectionsPart({ game, player: q })),
    ],
  };
}

/** @param {string} q */
function matchingGames(q) {
  const show = (/** @type {GamesAnswer} */ { games, total }) => {
    const all =
      total > games.length && note(link({ view: "games", q }, `All ${count(total, "game")}`));
    return total > 0 && card("Games", gamesTable(games), all);
  };
  return part("list", { q, limit: SHOWN_GAMES }, show);
}

/** @param {SearchAnswer["players"]} found */
function players(found) {
  if (found.length === 0) return null;
  const rows = table("wide", found, {
    Player: ({ game, player }) => playerLink(game.id, player),
    Game: ({ game }) => [gameLink(game.id), " ", stateOf(game)],
    Rank: ({ row }) => whole(row?.rank),
    Won: ({ row }) => whole(row?.amount),
    Guesses: ({ total }) => whole(total),
    "Latest guess": ({ guesses: [latest] }) => latest && verdictOf(latest),
  });
  return card("Players", rows);
}

/** @param {GuessAnswer[]} found */
function guesses(found) {
  if (found.length === 0) return null;
  // An id that was used again has a result and a rejection, perhaps of two players.
  const outcomes = found.flatMap((it) => (it.scored && it.rejection ? [it, { ...it, scored: null }] : [it]));
  const rows = table("wide", outcomes, {
    Guess: (it) => guessLink(it.game_id, it.id),
    Game: (it) => (it.game ? [gameLink(it.game.id), " ", stateOf(it.game)] : it.game_id),
    Player: (it) => playerLink(it.game?.id, (it.scored ?? it.rejection)?.player),
    Outcome: (it) => (it.rejection && !it.scored ? causeOf(it.rejection) : outcomeOf(it)),
  });
  return card("Guesses", rows);
}

/**
 * @param {SearchAnswer} answer
 * @param {Query} query
 * @param {number} offset
 */
function cutShort({ searched, total }, query, offset) {
  const reached = offset + searched;
  if (reached >= total) return null;
  const progress = searched
    ? `It has been through the newest ${whole(reached)} of ${count(total, "game")}. `
    : "The next game is large, and has been read only in part. ";
  const goOn = link({ ...query, offset: reached }, "Go on searching");
  return banner("waiting", "The search was cut short", [progress, goOn]);
}

/**
 * Says where the search has looked.
 * @param {SearchAnswer} answer
 * @param {?string} game
 * @param {number} offset
 */
function coverage({ players, guesses, searched, total }, game, offset) {
  if (searched === 0 && offset < total) return null;
  let where = `games ${whole(offset + 1)} to ${whole(offset + searched)}, counted from the newest`;
  if (searched === total) where = game ? "this game" : `all games (${whole(total)})`;
  if (players.length + guesses.length > 0) return note(`Searched ${where}.`);
  return banner(
    "plain",
    "No scored guess has this player or id",
    `Searched ${where}. A name must be whole, and an id must also have the right capitals.`,
    "Guesses that wait to be scored or were forgotten are not found.",
  );
}
