// OpenTelemetry spans, through the host's own `@opentelemetry/api` if it is installed.

import type * as otel from "@opentelemetry/api";

/** @internal */
export type Attributes = otel.Attributes;

/** @internal The span that some work runs in. */
export interface Span {
  traceId: string | undefined;
  /** Sets attributes, which are made only if they will be kept. */
  describe(attributes: () => Attributes): void;
}

const NO_SPAN: Span = { traceId: undefined, describe() {} };

/** @internal Makes the spans of one engine. */
export class Tracer {
  readonly #api: typeof otel | undefined;
  readonly withText: boolean;

  private constructor(api: typeof otel | undefined, withText: boolean) {
    this.#api = api;
    this.withText = withText;
  }

  static async load(withText: boolean): Promise<Tracer> {
    // Bundlers leave an import alone that fails inside `try`.
    try {
      return new Tracer(await import("@opentelemetry/api"), withText);
    } catch {
      return new Tracer(undefined, withText);
    }
  }

  /** Runs `work` in a span, which is the current one for the host's functions too. `work` starts at once. */
  span<Result>(name: string, work: (span: Span) => Promise<Result>): Promise<Result> {
    return this.#inSpan(name, {}, work);
  }

  /** The same for a model's call, whose span is named as the GenAI conventions ask. */
  callSpan<Result>(attributes: Attributes, work: (span: Span) => Promise<Result>): Promise<Result> {
    const name = [attributes["gen_ai.operation.name"], attributes["gen_ai.request.model"] ?? []]
      .flat()
      .join(" ");
    return this.#inSpan(name, { attributes, ...(this.#api && { kind: this.#api.SpanKind.CLIENT }) }, work);
  }

  #inSpan<Result>(
    name: string,
    options: otel.SpanOptions,
    work: (span: Span) => Promise<Result>,
  ): Promise<Result> {
    const api = this.#api;
    const span = api?.trace.getTracer("promptplan").startSpan(name, options);
    if (!api || !span || !api.isSpanContextValid(span.spanContext())) return work(NO_SPAN);
    const describe = (attributes: () => Attributes) => span.isRecording() && span.setAttributes(attributes());
    return api.context.with(api.trace.setSpan(api.context.active(), span), async () => {
      try {
        return await work({ traceId: span.spanContext().traceId, describe });
      } catch (error) {
        // The message may quote data, so only the class is recorded.
        span.setAttribute("error.type", error instanceof Error ? error.name : "_OTHER");
        span.setStatus({ code: api.SpanStatusCode.ERROR });
        throw error;
      } finally {
        span.end();
      }
    });
  }
}
