"""Asks the model at the given OpenAI-compatible URL through the Agents SDK's adapter."""

import os
import sys
from pathlib import Path

import promptplan
from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    Runner,
    set_tracing_disabled,
)
from openai import AsyncOpenAI
from promptplan.openai_agents import PromptPlan

set_tracing_disabled(True)

prompts = promptplan.load(Path(__file__).with_name("main.kdl"))
client = AsyncOpenAI(base_url=sys.argv[1], api_key=os.environ["LOCAL_MODEL_KEY"])
agent = Agent(
    name="local",
    model=OpenAIChatCompletionsModel("smollm2", client),
    model_settings=ModelSettings(temperature=0),
)
agent = PromptPlan(prompts, "ask").apply(agent)

result = Runner.run_sync(agent, "What is the capital of France?")
usage = prompts.cache_report()["total"]["usage"]
print(result.final_output)
print("input tokens:", usage["input"] + usage["cache_read"])
