// The AI SDK's tool approvals. The SDK runs an approved call itself, just before it sends the next request.

import type { Message, Part } from "../types.js";
import { warn } from "../warn.js";
import { carriedBy, type Fields, partsOfType } from "./carried.js";
import { longer } from "./marks.js";

const REQUEST = "tool-approval-request";
const RESPONSE = "tool-approval-response";

export const isApproval = ({ type }: Fields) => type === REQUEST || type === RESPONSE;

/** Whether the messages end with a person's answer about this call, on which the SDK has yet to act. */
export function isBeingResumed(callId: string, messages: Fields[]): boolean {
  const last = messages.slice(-1);
  const isOfCall = ({ toolCallId }: Fields) => toolCallId === callId;
  const answered = new Set(partsOfType(RESPONSE, last).map(({ approvalId }) => approvalId));
  if (answered.size === 0 || partsOfType("tool-result", last).some(isOfCall)) return false;
  return partsOfType(REQUEST, messages).some((asked) => isOfCall(asked) && answered.has(asked.approvalId));
}

/**
 * The calls of the last reply that asked for approval and have no result yet. The core must not see them as calls:
 * it would give them a failed result, and a budget could cut the arguments that the SDK is about to run.
 */
export function callsAwaitingApproval(messages: Fields[]): Set<Fields> {
  const lastStep = messages.slice(messages.findLastIndex(({ role }) => role !== "tool"));
  const ids = (type: string) => new Set(partsOfType(type, lastStep).map(({ toolCallId }) => toolCallId));
  const [asked, answered] = [ids(REQUEST), ids("tool-result")];
  const calls = partsOfType("tool-call", lastStep);
  return new Set(calls.filter(({ toolCallId }) => asked.has(toolCallId) && !answered.has(toolCallId)));
}

/**
 * Joins each message of approval responses to the tool message after it. Otherwise the core would take the results
 * for late ones and move them ahead, and the SDK runs a call again if its approval ends the messages.
 */
export function joinResponses(history: Message[]): Message[] {
  const joined: Message[] = [];
  for (const message of history) {
    const last = joined.at(-1);
    if (message.role === "tool" && last?.role === "tool" && last.content.every(carriedBy)) {
      joined[joined.length - 1] = { ...message, content: [...last.content, ...message.content] };
    } else {
      joined.push(message);
    }
  }
  return joined;
}

/** The SDK acts on an approval only in the last message, and puts the call's result after that. */
export function endAtApprovals(messages: Message[]): Message[] {
  const isAwaited = (part: Part) => carriedBy(part)?.awaitsApproval;
  const reply = messages.findLastIndex(({ content }) => content.some(isAwaited));
  const end = reply < 0 ? -1 : messages.findIndex(({ role }, index) => index > reply && role !== "tool");
  if (end < 0) return messages;
  warn("the AI SDK takes nothing after a tool approval, so one request lacks what follows the history");
  return messages.slice(0, end);
}

/** The SDK leaves approvals out of a request, so a mark on one moves to the part before it. */
export function moveMarksOffApprovals(messages: Message[]): void {
  let sent: Part | undefined;
  for (const part of messages.flatMap(({ content }) => content)) {
    if (!isApproval(carriedBy(part)?.part ?? {})) {
      sent = part;
    } else if (sent && part.cache) {
      sent.cache = longer(sent.cache, part.cache) ?? part.cache;
      delete part.cache;
    }
  }
}
