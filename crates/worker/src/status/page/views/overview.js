// The first view: the games that need attention, the rates, the workers and the streams.

import { badge, card, element, fill, note, table } from "../parts/dom.js";
import { count, rounded, whole } from "../parts/format.js";
import { link } from "../parts/links.js";
import { part } from "../parts/load.js";
import { gamesTable } from "./games.js";
import { rejectionsTable } from "./rejections.js";

const SHOWN_GAMES = 8;
const KEPT_SAMPLES = 180;
const [WIDTH, HEIGHT, MARGIN] = [300, 50, 2];

/** @param {string} tag */
function svg(tag) {
  return document.createElementNS("http://www.w3.org/2000/svg", tag);
}

/**
 * A figure, with its course since the page was opened.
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
  /** @type {number[]} */
  let samples = [];

  /** @param {?number} value */
  function add(value) {
    samples = [...samples, value ?? 0].slice(-KEPT_SAMPLES);
    const peak = Math.max(...samples);
    const step = WIDTH / Math.max(samples.length - 1, 1);
    const scale = (HEIGHT - 2 * MARGIN) / (peak || 1);
    const points = samples.map((y, x) => `${x * step},${HEIGHT - MARGIN - y * scale}`).join(" ");
    line.setAttribute("points", points);
    area.setAttribute("points", `0,${HEIGHT} ${points} ${WIDTH},${HEIGHT}`);
    fill(figure, value === null ? "–" : rounded(value));
    fill(caption, `peak ${rounded(peak)} in ${count(samples.length, "sample")}`);
  }
  return { card: card(title, figure, picture, caption), add };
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

  /** @param {Status} status */
  function showStatus(status) {
    const seconds = status.mean_latency_seconds;
    const recent = status.recent_rejections;
    handled.add(status.handled_per_second);
    backlog.add(status.backlog);
    latency.add(seconds === null ? null : seconds * 1000);
    fill(workers, workersTable(status.workers));
    fill(streams, streamsTable(status.streams));
    fill(rejections, recent.length ? rejectionsTable(recent) : note("None."));
  }
  const content = [
    element("h1", { class: "unseen" }, "Overview"),
    element("div", { class: "charts" }, handled.card, backlog.card, latency.card),
    card("Games, held first", part("list", { limit: SHOWN_GAMES }, games, "live")),
    card("Recent rejections", rejections),
    element("div", { class: "columns" }, card("Workers", workers), card("Streams", streams)),
  ];
  return { title: "Overview", tab: "overview", content, showStatus };
}
