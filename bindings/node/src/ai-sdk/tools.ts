// A turn's tools as the AI SDK's.

import { jsonSchema, type Tool, type ToolChoice, type ToolSet } from "ai";
import type * as ours from "../types.js";
import { warn } from "../warn.js";
import { defined, type Fields, isObject } from "./carried.js";
import { longer, type Marks, marked } from "./marks.js";

export function toolSet(offered: ours.Tool[], own: Map<string, Partial<Tool>>, marks: Marks): ToolSet {
  const kept: { name: string; tool: Fields; cache: string | undefined }[] = [];
  for (const { name, description, schema, cache, strict, defer_loading, provider } of offered) {
    const tool: Fields = {
      ...own.get(name),
      ...defined({ description, inputSchema: schema && jsonSchema(schema), strict }),
    };
    const last = kept.at(-1);
    if (tool.inputSchema) {
      if (provider) warn(`tool \`${name}\` is sent as the host gives it, without its \`provider\` fields`);
      kept.push({ name, tool: defer_loading ? deferred(tool) : tool, cache });
      continue;
    }
    warn(`tool \`${name}\` is left out: the host must supply it, with an \`inputSchema\`, in \`tools\``);
    if (last) last.cache = longer(last.cache, cache);
  }
  return Object.fromEntries(
    kept.map(({ name, tool, cache }) => [name, marked(tool, cache, marks)]),
  ) as ToolSet;
}

function deferred(tool: Fields): Fields {
  const options = isObject(tool.providerOptions) ? tool.providerOptions : {};
  const deferring = ["anthropic", "openai"].map((name) => [
    name,
    { ...(options[name] as Fields), deferLoading: true },
  ]);
  return { ...tool, providerOptions: { ...options, ...Object.fromEntries(deferring) } };
}

export function toolChoiceOf(choice: ours.ToolChoice): ToolChoice<ToolSet> {
  return typeof choice === "string" ? choice : { type: "tool", toolName: choice.tool };
}
