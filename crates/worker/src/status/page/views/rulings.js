// Settling, cancelling and disqualifying, each after a look at what would then be paid.

import { banner, card, element, facts, fill, note, table, textField } from "../parts/dom.js";
import { isolated, moment, spelledOut, whole } from "../parts/format.js";
import { playerLink } from "../parts/links.js";
import { load, messageOf, send } from "../parts/load.js";
import { sumsOf } from "./money.js";

const me = /** @type {Me} */ (await load("me", {}).catch(() => ({ may_rule: false })));

/**
 * @typedef {object} Proposal
 * @property {"settle" | "cancel" | "disqualify"} action
 * @property {string} button
 * @property {Content} question
 * @property {Content} effect
 * @property {{game: string, player?: string, force?: boolean}} body
 */

/**
 * @param {Details} game
 * @returns {Content}
 */
export function pastRulings(game) {
  if (!game.rulings?.length) return null;
  const rows = table("wide", game.rulings, {
    Ruling: (ruling) => ruling.action,
    Player: (ruling) => playerLink(game.id, ruling.player),
    By: (ruling) => ruling.by && isolated(ruling.by),
    When: (ruling) => moment(ruling.at),
    Reason: (ruling) => ruling.reason && isolated(ruling.reason),
  });
  return card("Rulings", rows);
}

/**
 * The rulings that can be made on a game, or on one of its players.
 * @param {Details} game
 * @param {string} [player]
 * @returns {Content}
 */
export function rulingButtons(game, player) {
  if (game.state === "settled") return null;
  if (!me.may_rule) return game.held && note("To rule on this game, log in with a rule key.");
  const proposals = player === undefined ? [settling(game), cancelling(game)] : [disqualifying(game, player)];
  const buttons = proposals.map((proposal) => proposal && buttonFor(proposal));
  return buttons.some(Boolean) && element("div", { class: "buttons" }, buttons);
}

/**
 * @param {Details} game
 * @returns {?Proposal}
 */
function settling({ id, held, state }) {
  if (!held || state === "open") return null;
  const force = held.code !== "review";
  return {
    action: "settle",
    button: force ? "Force it to settle" : "Settle",
    question: `Settle ${id}?`,
    effect: force ? "Guesses may be missing, so it is marked as incomplete. It pays:" : "It pays:",
    body: { game: id, force },
  };
}

/**
 * @param {Details} game
 * @returns {?Proposal}
 */
function cancelling({ id, held }) {
  if (held?.decided) return null;
  const effect = "It ends with no winner, and pays:";
  return { action: "cancel", button: "Cancel the game", question: `Cancel ${id}?`, effect, body: { game: id } };
}

/**
 * @param {Details} game
 * @param {string} player
 * @returns {?Proposal}
 */
function disqualifying({ id, held, disqualified }, player) {
  if (held?.decided || disqualified?.includes(player)) return null;
  return {
    action: "disqualify",
    button: "Disqualify",
    question: ["Disqualify ", isolated(spelledOut(player)), ` from ${id}?`],
    effect: "They leave the board. As things stand, the game would then pay:",
    body: { game: id, player },
  };
}

/** @param {Proposal} proposal */
function buttonFor(proposal) {
  const button = element("button", { type: "button" }, proposal.button);
  button.addEventListener("click", () => confirmRuling(proposal));
  return button;
}

/**
 * @param {?Preview} preview
 * @returns {Content}
 */
function whatIsPaid(preview) {
  if (!preview) return note("The game is blind, so that stays hidden until it ends.");
  const { totals, transfers } = preview;
  if (totals.count === 0) return note("Nothing.");
  const rows = table("narrow", transfers, {
    Player: (transfer) => isolated(spelledOut(transfer.player)),
    Kind: (transfer) => transfer.kind,
    Amount: (transfer) => whole(transfer.amount),
    Guesses: (transfer) => whole(transfer.guesses),
  });
  const others = totals.count - transfers.length;
  return [facts(sumsOf(totals)), rows, others > 0 && note(`${whole(others)} transfers are not listed.`)];
}

/** @param {Proposal} proposal */
async function confirmRuling({ action, button, question, effect, body }) {
  const payment = element("div", { class: "stack" }, note("Loading…"));
  const problem = element("div", { role: "alert" });
  const reason = textField("Reason, which players may see", "reason", null);
  const yes = element("button", { type: "button", disabled: "" }, button);
  const no = element("button", { type: "button", class: "quiet", autofocus: "" }, "Go back");
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-label", "Confirm the ruling");
  fill(dialog, [
    element("h1", {}, question),
    element("p", {}, effect),
    payment,
    action !== "settle" && reason,
    problem,
    note("This cannot be undone."),
    element("div", { class: "buttons" }, yes, no),
  ]);
  dialog.addEventListener("close", () => dialog.remove());
  no.addEventListener("click", () => dialog.close());
  document.body.append(dialog);
  dialog.showModal();

  const lookAhead = () => load("preview", { game: body.game, player: body.player, cancel: `${action === "cancel"}` });
  /** @type {unknown} */
  let shown;
  /** @param {unknown} preview */
  function show(preview) {
    shown = preview;
    fill(payment, whatIsPaid(/** @type {?Preview} */ (preview)));
  }

  /** @param {() => Promise<void>} step */
  async function attempt(step) {
    yes.toggleAttribute("disabled", true);
    try {
      await step();
    } catch (error) {
      fill(problem, banner("bad", "That has not worked", messageOf(error)));
    }
    yes.toggleAttribute("disabled", shown === undefined);
  }

  async function rule() {
    // Somebody else may have disqualified a winner while this was open.
    const now = action === "settle" ? await lookAhead() : shown;
    if (JSON.stringify(now) !== JSON.stringify(shown)) {
      show(now);
      throw new Error("What it pays has changed. Look again, and then confirm.");
    }
    await send(`game.${action}`, { ...body, reason: reason.querySelector("input")?.value || undefined });
    location.reload();
  }

  yes.addEventListener("click", () => attempt(rule));
  await attempt(async () => show(await lookAhead()));
}
