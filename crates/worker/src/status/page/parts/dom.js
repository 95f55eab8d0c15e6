// Builds elements. Text goes in as text nodes alone, so that nobody's name can become markup.

/** Characters that would reorder the text around them, or that cannot be seen. */
const CONTROLS = /(?!\n)[\p{Bidi_Control}\p{Cc}]/gu;

/** @param {string} character */
export function codePoint(character) {
  return `\\u{${character.codePointAt(0)?.toString(16)}}`;
}

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
function nodes(content) {
  if (Array.isArray(content)) return content.flatMap(nodes);
  if (typeof content === "string") return [content.replace(CONTROLS, codePoint)];
  return content ? [content] : [];
}

/**
 * @param {string} selector
 * @returns {HTMLElement}
 */
export function find(selector) {
  const found = document.querySelector(selector);
  if (!(found instanceof HTMLElement)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {Content[]} content
 */
export function element(tag, attributes, ...content) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...nodes(content));
  return made;
}

/**
 * Replaces an element's content if that has changed, and keeps the keyboard on the same link.
 * @param {Element} parent
 * @param {Content} content
 */
export function fill(parent, content) {
  const next = element("div", {}, content);
  const [before, after] = [[...parent.childNodes], [...next.childNodes]];
  if (before.length === after.length && before.every((it, at) => it.isEqualNode(after[at]))) return;

  const focused = document.activeElement;
  const target = parent.contains(focused) && focused?.getAttribute("href");
  // Several links may lead to one place, as a player's do from the settlement and from the board.
  const linksToTarget = () => [...parent.querySelectorAll("a")].filter((link) => link.getAttribute("href") === target);
  const position = linksToTarget().findIndex((link) => link.matches(":focus"));
  parent.replaceChildren(...after);
  const links = linksToTarget();
  (links[position] ?? links[0])?.focus({ preventScroll: true });
}

/**
 * @param {string} title
 * @param {Content[]} content
 */
export function card(title, ...content) {
  return element("section", { "aria-label": title }, element("h2", {}, title), content);
}

/** @param {Content[]} content */
export function note(...content) {
  return element("p", { class: "note" }, content);
}

/** @typedef {"good" | "bad" | "waiting" | "plain"} Tone */

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return element("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {Content} headline
 * @param {Content[]} details
 */
export function banner(tone, headline, ...details) {
  const lines = details.filter(Boolean).map((line) => element("p", {}, line));
  return element("div", { class: `banner ${tone}` }, element("strong", {}, headline), lines);
}

/**
 * Names with their values. One with no value is left out.
 * @param {[string, Content][]} pairs
 */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  const pair = (/** @type {[string, Content]} */ [name, value]) => [
    element("dt", {}, name),
    element("dd", {}, value),
  ];
  return element("dl", {}, known.map(pair));
}

/**
 * A table without the columns that are empty in every row.
 * @template Item
 * @param {"narrow" | "wide"} shape On a phone, each row of a wide table becomes a block.
 * @param {Item[]} items
 * @param {Record<string, (item: Item) => Content>} columns
 */
export function table(shape, items, columns) {
  const filled = Object.entries(columns)
    .map(([name, cell]) => ({ name, cells: items.map(cell) }))
    .filter((column) => column.cells.some(Boolean));
  const head = filled.map(({ name }) => element("th", { scope: "col" }, name));
  const rows = items.map((_, at) => {
    const cells = filled.map(({ name, cells }) => element("td", { "data-name": name }, cells[at]));
    return element("tr", {}, cells);
  });
  const parts = [element("thead", {}, element("tr", {}, head)), element("tbody", {}, rows)];
  return element("table", { class: shape }, parts);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {?string} value
 */
export function textField(label, name, value) {
  const literal = { autocapitalize: "off", autocomplete: "off", spellcheck: "false" };
  const input = element("input", { name, value: value ?? "", ...literal });
  return element("label", {}, label, input);
}

/**
 * @param {string} label
 * @param {string} name
 * @param {?string} chosen
 * @param {string[]} values
 */
export function choiceField(label, name, chosen, values) {
  const options = ["", ...values].map((value) => {
    const option = element("option", { value }, value || "any");
    option.toggleAttribute("selected", value === chosen);
    return option;
  });
  return element("label", {}, label, element("select", { name }, options));
}

/**
 * A form that leads to the address made of `fixed` and its fields.
 * @param {Record<string, string>} fixed
 * @param {string} button
 * @param {Content[]} fields
 */
export function form(fixed, button, ...fields) {
  const hidden = Object.entries(fixed).map(([name, value]) =>
    element("input", { type: "hidden", name, value }),
  );
  return element("form", { action: "." }, hidden, fields, element("button", {}, button));
}
