// The first view: the games that need attention, the rates, the money, the workers and the streams.

import { badge, card, element, fill, note, table } from "../parts/dom.js";
import { count, rounded, whole } from "../parts/format.js";
import { link } from "../parts/links.js";
import { load, part } from "../parts/load.js";
import { gamesTable } from "./games.js";
import { moneyCards } from "./money.js";
import { rejectionsTable } from "./rejections.js";

const SHOWN_GAMES = 8;
const KEPT_SECONDS = 15 * 60;
const [WIDTH, HEIGHT, MARGIN] = [300, 50, 2];

/** @param {string} tag */
function svg(tag) {
  return document.createElementNS("http://www.w3.org/2000/svg", tag);
}

/**
 * A figure, with its course over the last quarter of an hour.
 * @param {string} title
 */
function chart(title) {
  const [picture, area, line] = [svg("svg"), svg("polygon"), svg("polyline")];
  picture.setAttribute("viewBox", `0 0 ${WIDTH} ${HEIGHT}`);
  picture.setAttribute("preserveAspectRatio", "none");
  picture.setAttribute("aria-hidden", "true");
  picture.append(area, line);
  const figure = element("p", { class: "figure" }, "…");
  const caption = note("Loading…");
  /** @type {{second: number, value: ?number}[]} */
  let samples = [];

  /**
   * @param {?number} value
   * @param {number} secondsAgo
   */
  function add(value, secondsAgo) {
    samples.push({ second: performance.now() / 1000 - secondsAgo, value });
  }

  function draw() {
    samples.sort((one, other) => one.second - other.second);
    const latest = samples.at(-1);
    if (!latest) return;
    samples = samples.filter(({ second }) => second > latest.second - KEPT_SECONDS);
    const span = latest.second - samples[0].second;
    const peak = Math.max(...samples.map(({ value }) => value ?? 0));
    const points = samples.map(({ second, value }) => {
      const x = WIDTH * (1 - (latest.second - second) / (span || 1));
      const y = HEIGHT - MARGIN - ((HEIGHT - 2 * MARGIN) * (value ?? 0)) / (peak || 1);
      return `${x},${y}`;
    });
    line.setAttribute("points", points.join(" "));
    area.setAttribute("points", `0,${HEIGHT} ${points.join(" ")} ${WIDTH},${HEIGHT}`);
    const time = span < 120 ? count(Math.round(span), "second") : count(Math.round(span / 60), "minute");
    fill(figure, latest.value === null ? "–" : rounded(latest.value));
    fill(caption, `peak ${rounded(peak)} in ${time}`);
  }
  return { card: card(title, figure, picture, caption), add, draw };
}

/**
 * @param {GamesAnswer} answer
 * @returns {Content}
 */
function games({ games, total }) {
  if (total === 0) return note("No game has been created yet.");
  const all = link({ view: "games" }, `All ${count(total, "game")}`);
  return [gamesTable(games), total > games.length && note(all)];
}

/** @param {Status["workers"]} workers */
function workersTable(workers) {
  if (workers.length === 0) return note("No worker answers.");
  return table("wide", workers, {
    Name: (worker) => worker.name,
    State: (worker) => worker.problem ?? badge("good", "ready"),
    Role: (worker) => (worker.is_referee ? "referee" : "standby"),
    "In flight": (worker) => whole(worker.in_flight),
    Scored: (worker) => whole(worker.scored),
    Duplicates: (worker) => whole(worker.duplicates),
    Rejected: (worker) => whole(worker.rejected),
  });
}

/** @param {Status["streams"]} streams */
function streamsTable(streams) {
  return table("wide", streams, {
    Name: (stream) => stream.name,
    Messages: (stream) => whole(stream.messages),
    MiB: (stream) => rounded(stream.bytes / 2 ** 20),
    Replicas: (stream) => whole(stream.replicas),
    "Of limit": (stream) => stream.fill > 0 && `${rounded(stream.fill * 100)}%`,
  });
}

/** @returns {View} */
export function overview() {
  const handled = chart("Handled a second");
  const backlog = chart("Backlog");
  const latency = chart("Mean latency, ms");
  const [workers, streams, rejections] = [1, 2, 3].map(() => element("div", {}, note("Loading…")));

  /** @param {Sample[]} samples */
  function showRates(samples) {
    for (const { seconds_ago: ago = 0, mean_latency_seconds: seconds, ...sample } of samples) {
      handled.add(sample.handled_per_second, ago);
      backlog.add(sample.backlog, ago);
      latency.add(seconds === null ? null : seconds * 1000, ago);
    }
    for (const each of [handled, backlog, latency]) each.draw();
  }
  // If the worker does not answer, the warnings say so.
  void load("rates", {}).then((past) => showRates(/** @type {Sample[]} */ (past)), console.warn);

  /** @param {Status} status */
  function showStatus(status) {
    const recent = status.recent_rejections;
    showRates([status]);
    fill(workers, workersTable(status.workers));
    fill(streams, streamsTable(status.streams));
    fill(rejections, recent.length ? rejectionsTable(recent) : note("None."));
  }
  const content = [
    element("h1", { class: "unseen" }, "Overview"),
    element("div", { class: "charts" }, handled.card, backlog.card, latency.card),
    part("money", {}, moneyCards, "live"),
    card("Games, held first", part("list", { limit: SHOWN_GAMES }, games, "live")),
    card("Recent rejections", rejections),
    element("div", { class: "columns" }, card("Workers", workers), card("Streams", streams)),
  ];
  return { title: "Overview", tab: "overview", content, showStatus };
}
