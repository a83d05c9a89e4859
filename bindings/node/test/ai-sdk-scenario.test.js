// The scenario of `tests/frameworks`, in the AI SDK's own loop.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { load } from "promptplan";
import { fromAiSdk, promptPlan, toAiSdk } from "promptplan/ai-sdk";
import { FRAMEWORKS, runLoop, SDKS, startProvider, toolOf } from "./ai-sdk-support.js";
import { warningsOf } from "./support.js";

const provider = await startProvider();
const scenario = JSON.parse(readFileSync(join(FRAMEWORKS, "scenario.json"), "utf8"));
const { path, line, lines } = scenario.long_file;
const FILES = { ...scenario.files, [path]: line.repeat(lines) };
/** OpenAI would otherwise be sent only the ids of the model's earlier items. */
const providerOptions = { openai: { store: false } };

const opening = () =>
  scenario.history.map(({ user, call }) =>
    user
      ? { role: "user", content: user }
      : {
          role: "assistant",
          content: [{ type: "tool-call", toolCallId: call.id, toolName: call.name, input: call.arguments }],
        },
  );
const toolsOf = (sdk) => ({
  clock: toolOf(sdk, [], async () => "Noon."),
  read: toolOf(sdk, ["path"], async ({ path }) => FILES[path]),
});

for (const sdk of SDKS) {
  for (const name of ["claude", "bound", "responses", "chat", "bedrock"]) {
    for (const isStreamed of [false, true]) {
      test(`version ${sdk.version} runs the scenario on ${name}${isStreamed ? ", streamed" : ""}`, async () => {
        await provider.reset();
        const [prompts, messages] = [await load(join(FRAMEWORKS, "main.kdl")), opening()];
        const data = ({ stepNumber }) => ({ mode: scenario.steps[stepNumber].mode });
        const plan = promptPlan(prompts, "turn", data, { tools: toolsOf(sdk) });
        const model = sdk.models(provider.url)[name];
        let result;
        await warningsOf(async () => {
          result = await runLoop(sdk, { model, messages, providerOptions, ...plan }, isStreamed);
        });
        assert.deepEqual(await provider.faults(name), []);

        const outputs = result.messages
          .filter(({ role }) => role === "tool")
          .map(({ content }) => content[0].output.value);
        assert.deepEqual(
          outputs,
          scenario.steps.slice(0, -1).map(({ call }) => FILES[call]),
        );
        assert.deepEqual([messages, result.text], [opening(), "Three files."]);
        assert.doesNotMatch(JSON.stringify(result.messages), /cacheControl|cachePoint|promptplan/);
        const { runs } = await prompts.cacheReport();
        assert.deepEqual(
          runs.map(({ requests }) =>
            requests.map(({ model, usage }) => [model, usage.cache_read, usage.output]),
          ),
          [scenario.steps.map(() => [model.modelId, 700, 9])],
        );
        if (name !== "bound") return;
        assert.match((await provider.requests()).at(-1).headers["anthropic-beta"], /context-management/);
      });
    }
  }

  test(`version ${sdk.version} runs the scenario on bedrock in a loop of the host's`, async () => {
    await provider.reset();
    const [prompts, messages] = [await load(join(FRAMEWORKS, "main.kdl")), opening()];
    const { clock, read } = toolsOf(sdk);
    let state = {};
    for (const { mode } of scenario.steps) {
      const data = { mode, conversation: fromAiSdk(messages) };
      const turn = await prompts.assemble("turn", data, { state, model: "bedrock" });
      const { tools, ...given } = toAiSdk(turn, { tools: { read } });
      const model = sdk.models(provider.url).bedrock;
      const settings = { model, ...given, tools: { ...tools, clock }, stopWhen: sdk.ai.stepCountIs(1) };
      messages.push(...(await runLoop(sdk, settings)).messages);
      state = turn.state;
    }
    assert.deepEqual(await provider.faults("bedrock"), []);
  });
}
