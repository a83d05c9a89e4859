// Stands between the SDK's loop and a model. `wrapLanguageModel` would give it the specification of the `ai` package
// that we import, which need not be the one that runs the loop.

import { AsyncResource } from "node:async_hooks";
import { gateway } from "ai";
import { SetupError } from "../errors.js";
import type { Fields } from "./carried.js";
import type { CallSettings } from "./settings.js";
import type { ModelUsage } from "./usage.js";

/** What the SDK gives a model, as far as we read it. */
export interface ModelCall extends CallSettings {
  prompt: Fields[];
  tools?: Fields[] | undefined;
  toolChoice?: Fields | undefined;
  abortSignal?: AbortSignal | undefined;
}

/** What versions 3 and 4 of the SDK's specification share. */
export interface Model {
  specificationVersion: "v3" | "v4";
  provider: string;
  modelId: string;
  supportedUrls: unknown;
  doGenerate(call: ModelCall): PromiseLike<{ content: Fields[]; usage: ModelUsage }>;
  doStream(call: ModelCall): PromiseLike<{ stream: ReadableStream<Fields> }>;
}

/** The call to make instead, and what is to be told of its answer. */
export interface Exchange {
  call: ModelCall;
  /** The provider has accepted the request. */
  onAccepted(): void;
  /** Takes each part of the answer, before the SDK does. */
  onPart(part: Fields): void;
  onUsage(usage: ModelUsage): Promise<void>;
}

/** The SDK has resolved the call's model, but not one that the host's `prepareStep` gives. */
export function resolveModel(given: unknown): Model {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  const model = (typeof given === "string" ? provider.languageModel(given) : given) as Model;
  if (model.specificationVersion === "v3" || model.specificationVersion === "v4") return model;
  throw new SetupError(
    `\`promptPlan\` takes no model of the specification \`${model.specificationVersion}\` from \`prepareStep\`; update its provider`,
  );
}

export function intercepted(model: Model, start: (call: ModelCall) => Promise<Exchange>): Model {
  const { specificationVersion, provider, modelId, supportedUrls } = model;
  return {
    specificationVersion,
    provider,
    modelId,
    supportedUrls,
    async doGenerate(given) {
      const exchange = await start(given);
      const result = await model.doGenerate(exchange.call);
      exchange.onAccepted();
      for (const part of result.content) exchange.onPart(part);
      await exchange.onUsage(result.usage);
      return result;
    },
    async doStream(given) {
      const exchange = await start(given);
      const result = await model.doStream(exchange.call);
      exchange.onAccepted();
      return { ...result, stream: result.stream.pipeThrough(watching(exchange)) };
    },
  };
}

function watching(exchange: Exchange): TransformStream<Fields, Fields> {
  // Whoever reads the stream may be outside the call's trace.
  const onUsage = AsyncResource.bind(exchange.onUsage);
  return new TransformStream({
    async transform(part, controller) {
      if (part.type === "finish") await onUsage(part.usage as ModelUsage);
      else exchange.onPart(part);
      controller.enqueue(part);
    },
  });
}
