// A turn's tools, over the host's own.

import type * as ours from "../types.js";
import { warn } from "../warn.js";
import { defined, type Fields, withOptions } from "./carried.js";
import { longer, type MarkStyle, marked } from "./marks.js";

/**
 * The tools on offer by name, in order. `own` gives the host's side of each, and `asSchema` gives a JSON Schema the
 * form that the SDK wants there.
 */
export function writeTools(
  offered: ours.Tool[],
  own: Map<string, Fields>,
  asSchema: (schema: Fields) => unknown,
  style: MarkStyle,
): [string, Fields][] {
  const kept: { name: string; tool: Fields; cache?: string | undefined }[] = [];
  for (const { name, cache, ...definition } of offered) {
    const tool = defining(name, definition, own.get(name), asSchema);
    if (tool) kept.push({ name, tool });
    // The SDK puts no marker on a provider's own tool.
    const holder = kept.findLast((it) => it.tool.type !== "provider");
    if (holder) holder.cache = longer(holder.cache, cache);
    if (cache && (style.marks === "bedrock" || (tool && !holder))) {
      warn(`the AI SDK cannot mark tool \`${name}\` for this provider, so the cache mark is left out`);
    }
  }
  return kept.map(({ name, tool, cache }) => [name, marked(tool, cache, style)]);
}

function defining(
  name: string,
  { description, schema, strict, defer_loading, provider }: Omit<ours.Tool, "name">,
  own: Fields | undefined,
  asSchema: (schema: Fields) => unknown,
): Fields | undefined {
  if (own?.type === "provider") return own;
  const tool = { ...own, ...defined({ description, inputSchema: schema && asSchema(schema), strict }) };
  if (!tool.inputSchema) {
    warn(`tool \`${name}\` is left out: the host must supply it, with an \`inputSchema\`, in \`tools\``);
    return undefined;
  }
  if (provider) warn(`tool \`${name}\` is sent as the host gives it, without its \`provider\` fields`);
  const defer = (fields: Fields, key: string) => withOptions(fields, key, { deferLoading: true });
  return defer_loading ? ["anthropic", "openai"].reduce(defer, tool) : tool;
}
