// A paid room with a SQLite wallet, for Node 22.13 or later. Try it with: worker dev -- node paid_room.mjs
// Every step is safe to repeat, so after a crash the program is simply run again.

import { DatabaseSync } from "node:sqlite";
import { setTimeout as sleep } from "node:timers/promises";

const API = `${process.env.SCORING_URL ?? "http://127.0.0.1:9464"}/v1/`;
const headers = { Authorization: `Bearer ${process.env.SCORING_KEY ?? "none"}` };
const ROOM = { type: "golden", secret: "🍎🍌🍇🍓🍒🍑", pool: 100, weights: [3, 1], fee: 10, pool_per_guess: 5 };
// A real service stores each turn as it comes in, and so has the same ids after a crash.
const TURNS = [["ada", "🍑🍒🍓🍇🍌🍎"], ["bob", "🍌🍎🍓🍇🍒🍑"], ["ada", "🍌🍎🍇🍓🍒🍑"], ["eve", "🍑🍌🍓🍇🍒🍎"]];

const wallet = new DatabaseSync(process.env.WALLET ?? ":memory:", { timeout: 5000 });
wallet.exec("CREATE TABLE IF NOT EXISTS ledger (key TEXT PRIMARY KEY, player TEXT, currency TEXT, amount INT)");
// Moves money once per key.
const book = wallet.prepare("INSERT OR IGNORE INTO ledger VALUES (?, ?, ?, ?)");

// Sends a request until it is answered.
/** @type {(endpoint: string, body: object) => Promise<any>} */
async function call(endpoint, body) {
  for (; ; await sleep(100)) {
    const reply = await fetch(API + endpoint, { method: "POST", headers, body: JSON.stringify(body) }).catch(() => null);
    const answer = await reply?.text().catch(() => null);
    if (reply?.ok && answer) return JSON.parse(answer);
    if (reply && !reply.ok && reply.status < 502) throw new Error(`${reply.status} ${answer}`);
  }
}

// Prints the board whenever it changes, until the game has settled.
/** @param {string} game */
async function showBoard(game) {
  for (; ; await sleep(100)) {
    try {
      const feed = await fetch(`${API}watch?game=${game}`, { headers });
      let unread = "";
      for await (const text of feed.body?.pipeThrough(new TextDecoderStream()) ?? []) {
        const events = (unread + text).split("\n\n");
        unread = events.pop() ?? "";
        for (const event of events.filter((it) => it.startsWith("event: board"))) {
          /** @type {{state: string, rows: {player: string, score: number}[]}} */
          const board = JSON.parse(event.slice(event.indexOf("{")));
          console.log(game, "board:", board.rows.map((row) => `${row.player} ${row.score}`).join(", "));
          if (board.state === "settled") return;
        }
      }
    } catch {} // The feed has broken. A new one starts with the board as it is.
  }
}

/** @type {(game: string, isSpoiled: boolean) => Promise<void>} */
async function play(game, isSpoiled) {
  const { fee } = await call("game.create", { id: game, ...ROOM });
  const liveBoard = showBoard(game);
  for (const [id, [player, guess]] of TURNS.entries()) {
    const { charged } = await call("guess", { game, id, player, guess });
    if (charged) book.run(`${game}.fee.${id}`, player, "coins", -fee);
  }
  if (isSpoiled) await call("game.disqualify", { game, player: "eve", reason: "a bot" });
  await call(isSpoiled ? "game.cancel" : "game.close", { game });
  await liveBoard;
}

// Prizes, clips and refunds are one list.
/** @type {(game: string, offset?: number) => Promise<void>} */
async function pay(game, offset = 0) {
  const { transfers } = await call("transfers", { game, offset });
  for (const { key, kind, player, amount } of transfers) book.run(key, player, kind === "clips" ? kind : "coins", amount);
  if (transfers.length > 0) await pay(game, offset + transfers.length);
}

for (const [room, isSpoiled] of Object.entries({ saturday: false, sunday: true })) {
  await play(room, isSpoiled);
  await pay(room);
}
const balances = wallet.prepare("SELECT player, sum(amount), currency FROM ledger GROUP BY player, currency");
for (const balance of balances.all()) console.log(...Object.values(balance));
