// Numbers, times and names, for people to read.

import { codePoint, element } from "./dom.js";

// A whole emoji, whose joiners and tags hide nothing, or else a character that may need escaping.
const EMOJI = String.raw`\p{RGI_Emoji}`;
const HIDDEN = String.raw`(?<= ) |(?! )[\p{White_Space}\p{Default_Ignorable_Code_Point}\p{Cc}\u2800]`;
const NAME_PARTS = new RegExp(String.raw`${EMOJI}|(${HIDDEN})|(["\\])`, "gv");

/**
 * An integer with all of its digits.
 * @param {Whole | null | undefined} value
 */
export function whole(value) {
  return value === null || value === undefined ? null : BigInt(value).toLocaleString("en");
}

/**
 * A measurement, rounded.
 * @param {number} value
 */
export function rounded(value) {
  return value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });
}

/**
 * Such as "1 game" or "2 games".
 * @param {number} amount
 * @param {string} one
 */
export function count(amount, one, many = `${one}s`) {
  return `${whole(amount)} ${amount === 1 ? one : many}`;
}

/**
 * In UTC, as the commands and the logs have it.
 * @param {string | null | undefined} time
 */
export function moment(time) {
  if (!time) return null;
  const toTheSecond = new Date(time).toISOString().slice(0, 19).replace("T", " ");
  return element("time", { datetime: time, title: time }, `${toTheSecond} UTC`);
}

/**
 * A player's name as the commands show it: in quotes, and spelled out, if it hides anything.
 * @param {string} name
 */
export function spelledOut(name) {
  let needsQuotes = /^$|^[ "]| $/.test(name);
  const spelled = name.replace(NAME_PARTS, (part, hidden, special) => {
    if (!hidden) return special ? `\\${part}` : part;
    needsQuotes = true;
    return /[\t\n\r]/.test(part) ? JSON.stringify(part).slice(1, -1) : codePoint(part);
  });
  return needsQuotes ? `"${spelled}"` : name;
}

/**
 * A message of the worker's, in which commands are between backticks.
 * @param {string} message
 */
export function withCommands(message) {
  const pieces = message.split(/`([^`]+)`/);
  return pieces.map((piece, at) => (at % 2 === 1 ? element("code", {}, piece) : piece));
}

/**
 * A user's text, which may run from right to left without moving its neighbours.
 * @param {string} text
 */
export function isolated(text) {
  return element("bdi", {}, text);
}
