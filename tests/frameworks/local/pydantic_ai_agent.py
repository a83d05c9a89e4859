"""Asks the local model one question through pydantic-ai. The argument is its base URL."""

import asyncio
import os
import sys
from pathlib import Path

import promptplan
from promptplan.pydantic_ai import PromptPlan
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider


async def main(base_url: str) -> None:
    prompts = promptplan.load(Path(__file__).with_name("main.kdl"))
    provider = OpenAIProvider(base_url=base_url, api_key=os.environ["LOCAL_MODEL_KEY"])
    model = OpenAIChatModel(
        "smollm2", provider=provider, settings={"temperature": 0, "max_tokens": 40}
    )
    async with Agent(model, capabilities=[PromptPlan(prompts, "ask")]) as agent:
        result = await agent.run("What is the capital of France?")
    print(result.output)
    usage = prompts.cache_report()["total"]["usage"]
    print(usage["input"] + usage["cache_read"], "input tokens")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
