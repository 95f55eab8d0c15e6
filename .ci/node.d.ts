// As much of Node as the example uses, for the type checker. Debian's own types are older than node:sqlite.

declare const process: { env: Record<string, string | undefined> };

declare module "node:timers/promises" {
  export function setTimeout(milliseconds: number): Promise<void>;
}

declare module "node:sqlite" {
  export class DatabaseSync {
    constructor(path: string, options?: { timeout: number });
    exec(sql: string): void;
    prepare(sql: string): { run(...values: (string | number)[]): unknown; all(): object[] };
  }
}

interface ReadableStream<R> {
  [Symbol.asyncIterator](): AsyncIterableIterator<R>;
}
