// Images and documents, in each of the AI SDK's spellings.

import { Buffer } from "node:buffer";
import { types } from "node:util";
import { base64 } from "../encode.js";
import { TargetError } from "../errors.js";
import type { Media, Part } from "../types.js";
import { defined, type Fields, isObject, keeping } from "./carried.js";

/** The messages that a host gives the SDK, or the prompt that the SDK gives a model of this specification. */
export type Dialect = "messages" | "v3" | "v4";

/** OpenAI's provider takes the id of an upload in place of base64. */
const UPLOAD_ID = /^(file|assistant)-[\w-]+$/;

/** Nothing, unless it is an image or a file whose content or URL is given. */
export function readFile(part: Fields): Part | undefined {
  const { type, data, image, url, originalUrl, mediaType, filename: name, ...more } = part;
  const [, kind, spelling] = /^(image|file)(-data|-url)?$/.exec(String(type)) ?? [];
  const source = kind && sourceOf(originalUrl ?? data ?? image ?? url);
  if (!source || (UPLOAD_ID.test(source.data ?? "") && !`${mediaType}`.startsWith("text"))) return undefined;
  const stated = mediaType ?? (kind === "image" ? "image" : undefined);
  const media_type = typeof stated === "string" && !stated.includes("/") ? `${stated}/*` : stated;
  // Version 6 of the SDK takes no other spelling in a result.
  return keeping({ type: "media", ...source, media_type, name }, spelling ? { ...more, type } : more);
}

function sourceOf(given: unknown): Omit<Media, "media_type"> | undefined {
  if (given instanceof URL) return { url: given.href };
  if (typeof given === "string") return given.includes(":") ? { url: given } : { data: given };
  if (ArrayBuffer.isView(given) || types.isAnyArrayBuffer(given)) return { data: base64(given) };
  if (!isObject(given)) return undefined;
  if (given.type === "text") return { text: given.text as string };
  if (given.type === "url") return sourceOf(given.originalUrl ?? given.url);
  return given.type === "data" ? sourceOf(given.data) : undefined;
}

/** For a host, this uses the spelling that versions 6 and 7 of the SDK share, where there is one. */
export function writeFile(media: Media, more: Fields, dialect: Dialect, isInResult: boolean): Fields {
  const { url, text, media_type: mediaType, name: filename } = media;
  const data = text === undefined ? media.data : Buffer.from(text).toString("base64");
  const common = { ...more, type: "file", ...defined({ mediaType, filename }) };
  if (isInResult && (more.type || dialect === "v3")) {
    const kind = `${more.type ?? mediaType}`.startsWith("image") ? "image" : "file";
    return { ...common, ...defined({ url, data }), type: `${kind}-${url ? "url" : "data"}` };
  }
  const isTagged = isInResult || dialect === "v4";
  if (url !== undefined) {
    const parsed = urlOf(url);
    // Parsing changes some addresses, such as a `gs:` one with a space.
    const original = dialect !== "messages" && parsed.href !== url && { originalUrl: url };
    return isTagged
      ? { ...common, data: { type: "url", url: parsed, ...original } }
      : { ...common, data: parsed, ...original };
  }
  if (text !== undefined && mediaType !== "text/plain" && !isInResult && dialect !== "v3") {
    return { ...common, data: { type: "text", text } };
  }
  return { ...common, data: isTagged ? { type: "data", data } : data };
}

/** A carried part, whose URL crossed the assembly as text. */
export function revived(part: Fields): Fields {
  const { data } = part;
  return isObject(data) && typeof data.url === "string"
    ? { ...part, data: { ...data, url: urlOf(data.url) } }
    : part;
}

function urlOf(text: string): URL {
  if (!URL.canParse(text)) throw new TargetError("the AI SDK takes no media whose URL is invalid");
  return new URL(text);
}
