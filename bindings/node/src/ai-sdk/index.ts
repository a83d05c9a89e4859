// The Vercel AI SDK. Only this entry point needs the `ai` package.

export { fromAiSdk } from "./history.js";
export { type AgentStep, type PromptPlan, type PromptPlanOptions, promptPlan } from "./prompt-plan.js";
export { type AiSdkOptions, type AiSdkPrompt, toAiSdk } from "./to-ai-sdk.js";
