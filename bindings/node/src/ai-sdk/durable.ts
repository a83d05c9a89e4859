// Tells the stored parts that this process made from those that may have come from a client.

import type { Message } from "../types.js";

const handedOut = new WeakSet<object>();

export function rememberDurable(messages: Message[]): void {
  for (const { content } of messages) for (const part of content) handedOut.add(part);
}

export function isOwnDurable(part: object): boolean {
  return handedOut.has(part);
}
