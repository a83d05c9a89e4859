"""Asks the model at the given OpenAI-compatible URL through the LangChain middleware."""

import os
import sys
from pathlib import Path

import promptplan
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from promptplan.langchain import PromptPlan

os.environ["LANGSMITH_TRACING"] = "false"

prompts = promptplan.load(Path(__file__).with_name("main.kdl"))
model = ChatOpenAI(
    model="smollm2",
    base_url=sys.argv[1],
    api_key=os.environ["LOCAL_MODEL_KEY"],
    temperature=0,
)
agent = create_agent(model, middleware=[PromptPlan(prompts, "ask")])

result = agent.invoke({"messages": "What is the capital of France?"})
usage = prompts.cache_report()["total"]["usage"]
print(result["messages"][-1].text)
print("input tokens:", usage["input"] + usage["cache_read"])
