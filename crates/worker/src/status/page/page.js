// Shows the view that the address asks for, and the warnings above it.
// Links and forms are ordinary ones, so the browser keeps the history.

import { element, fill, find } from "./parts/dom.js";
import { count, withCommands } from "./parts/format.js";
import { load, messageOf, pause } from "./parts/load.js";
import { gameView } from "./views/game.js";
import { gamesView } from "./views/games.js";
import { guessView } from "./views/guess.js";
import { overview } from "./views/overview.js";
import { playerView } from "./views/player.js";
import { rejectionsView } from "./views/rejections.js";
import { searchView } from "./views/search.js";

// In milliseconds. The worker takes a second over each status, and that sets the charts' pace.
const PAUSE_FOR_CHARTS = 500;
const PAUSE_FOR_WARNINGS = 10_000;

/**
 * @param {URLSearchParams} address
 * @returns {View}
 */
function chooseView(address) {
  const view = address.get("view");
  const game = address.get("game")?.trim() || null;
  const player = address.get("player");
  const guess = address.get("guess")?.trim();
  const typed = address.get("q") ?? "";
  const offset = Math.max(0, Number.parseInt(address.get("offset") ?? "", 10) || 0);

  if (view === "games") return gamesView(typed, address.get("state"), offset);
  if (view === "rejections") return rejectionsView(game, address);
  if (address.has("q")) return searchView(typed, game, offset);
  if (guess) return guessView(game, guess);
  if (game && player !== null) return playerView(game, player, offset);
  if (player !== null) return searchView(player, null, offset);
  if (game) return gameView(game, offset);
  return overview();
}

/**
 * @param {string} summary
 * @param {string[]} warnings
 */
function showWarnings(summary, warnings) {
  find("#warnings").className = warnings.length === 0 ? "plain" : "waiting";
  fill(find("#warnings summary"), summary);
  fill(
    find("#warnings ul"),
    warnings.map((warning) => element("li", {}, withCommands(warning))),
  );
}

/** @param {View} view */
async function followStatus(view) {
  for (;;) {
    try {
      const status = /** @type {Status} */ (await load("status", {}));
      fill(find("#namespace"), `namespace ${status.namespace}`);
      showWarnings(count(status.warnings.length, "warning"), status.warnings);
      view.showStatus?.(status);
    } catch (error) {
      showWarnings("No fresh figures", [messageOf(error)]);
    }
    await pause(view.showStatus ? PAUSE_FOR_CHARTS : PAUSE_FOR_WARNINGS);
  }
}

/**
 * The key / goes to the search box.
 * @param {KeyboardEvent} event
 */
function jumpToSearch(event) {
  const isTyping = event.target instanceof HTMLInputElement;
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  find("#search").focus();
}

const address = new URLSearchParams(location.search);
const view = chooseView(address);
document.title = `${view.title} · Scoring`;
document.querySelector(`nav [data-view="${view.tab}"]`)?.setAttribute("aria-current", "page");
document.addEventListener("keydown", jumpToSearch);
if (!address.has("view")) find("#search").setAttribute("value", address.get("q") ?? "");
// On a phone they would push everything else off the screen.
find("#warnings").toggleAttribute("open", view.tab === "overview" && innerWidth > 700);
fill(find("main"), view.content);
void followStatus(view);
