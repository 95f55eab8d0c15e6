// Asks the worker, and keeps parts of the page filled with its answers.

import { banner, element, fill, note } from "./dom.js";
import { queryString } from "./links.js";

/** How often, in milliseconds, a live part asks again. */
const REFRESH = 3000;

/**
 * @param {string} path
 * @param {RequestInit} [options]
 */
function ask(path, options) {
  // The page's own address may have a login in it, and `fetch` refuses such an address.
  const address = new URL(path, location.origin + location.pathname);
  return fetch(address, options).catch(() => {
    throw new Error("the worker that serves this page does not answer");
  });
}

/**
 * @param {string} route
 * @param {Query} query
 * @returns {Promise<unknown>}
 */
export async function load(route, query) {
  const reply = await ask(`page/${route}${queryString(query)}`);
  if (reply.ok) return reply.json();
  const problem = await reply.text();
  throw new Error(problem.replace("Failed to deserialize query string: ", ""));
}

/**
 * Calls an endpoint of the API.
 * @param {string} endpoint
 * @param {object} body
 */
export async function send(endpoint, body) {
  const reply = await ask(`v1/${endpoint}`, { method: "POST", body: JSON.stringify(body) });
  if (!reply.ok) throw new Error((await reply.json()).error.message);
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * Waits so long, and then for as long as the tab is hidden.
 * @param {number} milliseconds
 */
export async function pause(milliseconds) {
  await new Promise((resume) => setTimeout(resume, milliseconds));
  if (!document.hidden) return;
  await new Promise((resume) => addEventListener("visibilitychange", resume, { once: true }));
}

/**
 * A part of the page that shows a route's answer, or why there is none.
 * @template Answer
 * @param {string} route
 * @param {Query} query
 * @param {(answer: Answer) => Content} show
 * @param {"once" | "live"} pace
 */
export function part(route, query, show, pace = "once") {
  const problem = element("div", { role: "alert" });
  const body = element("div", { class: "stack", "aria-busy": "true" }, note("Loading…"));
  let hasAnswer = false;

  async function refresh() {
    try {
      fill(body, show(/** @type {Answer} */ (await load(route, query))));
      fill(problem, null);
      hasAnswer = true;
    } catch (error) {
      const headline = hasAnswer ? "What follows may be out of date" : "This cannot be shown";
      fill(problem, banner("bad", headline, messageOf(error)));
      if (!hasAnswer) fill(body, null);
    }
    body.removeAttribute("aria-busy");
    if (pace === "live") void pause(REFRESH).then(refresh);
  }

  void refresh();
  return element("div", { class: "stack" }, problem, body);
}
