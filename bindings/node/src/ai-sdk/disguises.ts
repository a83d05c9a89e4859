// The SDK checks a history before any model sees it. What it would refuse and the core takes passes in disguise.

import { type Fields, isObject, objectAt, partsOfType } from "./carried.js";
import { isOurs } from "./history.js";

const disguiseOf = (part: Fields) => objectAt(part.providerOptions, "promptplan");

/** Gives each unanswered call a placeholder for a result, and each part of ours the shape of a text. */
export function disguised(messages: Fields[]): Fields[] {
  const passed: Fields[] = [];
  let open: Fields[] = [];
  const answerOpen = () => open.length > 0 && passed.push({ role: "tool", content: open.map(placeholder) });
  for (const message of messages) {
    if (message.role === "tool") {
      const answered = new Set(partsOfType("tool-result", [message]).map(({ toolCallId }) => toolCallId));
      open = open.filter(({ toolCallId }) => !answered.has(toolCallId));
    } else {
      answerOpen();
      open = partsOfType("tool-call", [message]).filter(({ providerExecuted }) => !providerExecuted);
    }
    passed.push(withOursAsText(message));
  }
  answerOpen();
  return passed;
}

function placeholder({ toolCallId, toolName }: Fields): Fields {
  const output = { type: "error-text", value: "The call has no result." };
  const providerOptions = { promptplan: { isPlaceholder: true } };
  return { type: "tool-result", toolCallId, toolName, output, providerOptions };
}

function withOursAsText(message: Fields): Fields {
  const { content } = message;
  if (!Array.isArray(content) || !content.some(isOurs)) return message;
  const asText = (part: Fields) => ({
    type: "text",
    text: part.type,
    providerOptions: { promptplan: { part } },
  });
  return { ...message, content: content.map((part) => (isOurs(part) ? asText(part) : part)) };
}

/** A client can write a disguise too, and gains nothing: the core checks the signatures of stored parts. */
export function undisguised(prompt: Fields[]): Fields[] {
  return prompt.flatMap((message) => {
    if (!Array.isArray(message.content)) return [message];
    const real = message.content.filter((part) => !disguiseOf(part).isPlaceholder);
    const content = real.map((given) => {
      const { part } = disguiseOf(given);
      return isObject(part) && isOurs(part) ? part : given;
    });
    return content.length === 0 && message.role === "tool" ? [] : [{ ...message, content }];
  });
}
