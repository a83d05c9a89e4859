// A turn's typed output as the AI SDK's.

import { jsonSchema, Output } from "ai";
import { defined, type Fields, isObject } from "./carried.js";

/** Providers want an object at the root, so any other type is asked for as `{"value": …}`, as in our own bodies. */
export function outputOf(schema: Fields): Output.Output {
  if (schema.type === "object") return Output.object({ schema: jsonSchema(schema) });
  const { $defs, ...value } = schema;
  const wrapped: Fields = {
    type: "object",
    properties: { value },
    required: ["value"],
    additionalProperties: false,
    ...defined({ $defs }),
  };
  const validate = (answer: unknown) =>
    isObject(answer) && "value" in answer
      ? { success: true as const, value: answer.value }
      : { success: false as const, error: new Error("the answer has no `value`") };
  return Output.object({ schema: jsonSchema(wrapped, { validate }) });
}
