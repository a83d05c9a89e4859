// Writes the host's values as JSON. Unlike `JSON.stringify`, it keeps maps and bytes, and says where a fault is.

import { Buffer } from "node:buffer";
import { types } from "node:util";
import { DataError } from "./errors.js";
import { describe } from "./failure.js";
import { plainJson } from "./plain.js";

/** The core's limit on one value. It makes the exact check; ours only has to protect the stack. */
const NESTING = 64;
const DEEPEST = 100;
const LONGEST = 128 * 1024 * 1024;
const SHOWN_STEPS = 12;
const INTEGER_BOUND = 10n ** 1000n;
const PLAIN = /^[\w .:/-]*$/;

const isRawJson = (JSON as { isRawJSON?: (value: unknown) => boolean }).isRawJSON ?? (() => false);

/** Data, whose keys name its values. Nothing stands for an empty object. */
export function encodeData(what: string, data: unknown): string {
  return plainJson(data) ?? new Encoder(what, []).encode(data);
}

/** One value, which errors call `name`. */
export function encodeValue(name: string, value: unknown): string {
  return plainJson(value) ?? new Encoder(`\`${name}\``, [name]).encode(value);
}

export function base64(bytes: ArrayBufferLike | ArrayBufferView): string {
  const view = ArrayBuffer.isView(bytes) ? bytes : new Uint8Array(bytes);
  return Buffer.from(view.buffer, view.byteOffset, view.byteLength).toString("base64");
}

class Encoder {
  readonly #what: string;
  readonly #path: (string | number)[];
  readonly #ancestors: object[] = [];
  #refusal: DataError | undefined;
  #out = "";

  constructor(what: string, path: string[]) {
    this.#what = what;
    this.#path = path;
  }

  encode(value: unknown): string {
    try {
      this.#value(value);
      return this.#out;
    } catch (cause) {
      throw this.#refusal ?? new DataError(`${this.#place()} cannot be read: ${describe(cause)}`, { cause });
    }
  }

  #place(): string {
    if (this.#path.length === 0) return this.#what;
    const steps = this.#path.slice(0, SHOWN_STEPS).map((step, index) => {
      if (typeof step === "number") return `[${step}]`;
      if (/^[\w-]{1,60}$/.test(step)) return index === 0 ? step : `.${step}`;
      return `[${JSON.stringify(step.slice(0, 60))}]`;
    });
    return `\`${steps.join("")}${this.#path.length > SHOWN_STEPS ? "…" : ""}\``;
  }

  #refuse(predicate: string, subject = this.#place()): never {
    this.#refusal = new DataError(`${subject} ${predicate}`);
    throw this.#refusal;
  }

  #value(value: unknown): void {
    if (value === null || value === undefined) this.#out += "null";
    else if (typeof value === "string") this.#string(value);
    else if (typeof value === "object") this.#nested(value);
    else if (typeof value === "number") this.#number(value);
    else if (typeof value === "boolean") this.#out += value;
    else if (typeof value === "bigint") this.#bigint(value);
    else this.#refuse(`is a ${typeof value}, which is not data`);
    // Shared references and sparse arrays can be far larger as text than in memory.
    if (this.#out.length > LONGEST) this.#refuse("is larger than the limit of 128 MiB", this.#what);
  }

  /** A lone surrogate becomes U+FFFD, as on any wire. An error would let a stranger's text stop the agent. */
  #string(text: string): void {
    this.#out += text.length < 32 && PLAIN.test(text) ? `"${text}"` : JSON.stringify(text.toWellFormed());
  }

  #number(value: number): void {
    if (!Number.isFinite(value)) this.#refuse(`is \`${value}\`, which is not a finite number`);
    // Past 2^53 its digits may be wrong already, so it goes as a float, which no `int` takes.
    this.#out += Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : value;
  }

  #bigint(value: bigint): void {
    if (value <= -INTEGER_BOUND || value >= INTEGER_BOUND)
      this.#refuse("is an integer of more than 1,000 digits");
    this.#out += value;
  }

  #nested(value: object): void {
    if (this.#ancestors.includes(value)) this.#refuse("refers to a value that holds it, which is a cycle");
    if (this.#ancestors.push(value) > DEEPEST) this.#refuse(`is nested deeper than the limit of ${NESTING}`);
    const { toJSON } = value as { toJSON?: unknown };
    if (typeof toJSON !== "function" || types.isDate(value) || ArrayBuffer.isView(value)) {
      this.#object(value);
    } else {
      const stated: unknown = toJSON.call(value, String(this.#path.at(-1) ?? ""));
      if (stated === value) this.#object(value);
      else this.#value(stated);
    }
    this.#ancestors.pop();
  }

  #object(value: object): void {
    if (Array.isArray(value)) this.#list(value);
    else if (Object.getPrototypeOf(value) === Object.prototype) this.#record(value);
    else if (types.isDate(value)) this.#date(value);
    else if (types.isMap(value)) this.#map(value);
    else if (types.isSet(value)) this.#list(value);
    else if (isBytes(value)) this.#out += `"${base64(value)}"`;
    else if (types.isTypedArray(value)) this.#list(value);
    else if (types.isBoxedPrimitive(value)) this.#value(value.valueOf());
    else if (isRawJson(value)) this.#out += JSON.stringify(value);
    else this.#instance(value);
  }

  #date(value: Date): void {
    if (Number.isNaN(value.getTime())) this.#refuse("is an invalid `Date`");
    this.#out += `"${value.toISOString()}"`;
  }

  #list(items: Iterable<unknown>): void {
    let index = 0;
    this.#out += "[";
    for (const item of items) {
      if (index > 0) this.#out += ",";
      this.#path.push(index++);
      this.#value(item);
      this.#path.pop();
    }
    this.#out += "]";
  }

  /** Such things as a `RegExp`, a `Blob` or an iterator keep their content where it cannot be listed. */
  #instance(value: object): void {
    const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
    if (typeof (value as { then?: unknown }).then === "function") this.#refuse("is a promise; `await` it");
    if (kind !== "Object" && Object.keys(value).length === 0)
      this.#refuse(`is not data, but of type \`${kind}\``);
    this.#record(value);
  }

  #record(value: object): void {
    const start = this.#open();
    for (const key of Object.keys(value)) {
      this.#path.push(key);
      this.#member(start, key, (value as Record<string, unknown>)[key]);
      this.#path.pop();
    }
    this.#out += "}";
  }

  #map(map: Map<unknown, unknown>): void {
    const [start, seen] = [this.#open(), new Set<string>()];
    for (const [given, item] of map) {
      if (!["string", "number", "bigint"].includes(typeof given)) {
        this.#refuse("has a key that is not a string or a number");
      }
      const key = String(given);
      this.#path.push(key);
      if (seen.has(key)) this.#refuse("is given twice, by keys of different types");
      seen.add(key);
      this.#member(start, key, item);
      this.#path.pop();
    }
    this.#out += "}";
  }

  #open(): number {
    this.#out += "{";
    return this.#out.length;
  }

  /** A method is no part of its object's data, but a function given as an input is a mistake. */
  #member(start: number, key: string, item: unknown): void {
    if (item === undefined || (typeof item === "function" && this.#path.length > 1)) return;
    if (this.#out.length > start) this.#out += ",";
    this.#string(key);
    this.#out += ":";
    this.#value(item);
  }
}

function isBytes(value: object): value is ArrayBufferLike | ArrayBufferView {
  return types.isUint8Array(value) || types.isAnyArrayBuffer(value) || types.isDataView(value);
}
