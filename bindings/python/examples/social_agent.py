"""The social agent of prompts/social-agent, on pydantic-ai.

It answers two batches of notifications. A fixture stands in for the network, and nothing is
posted anywhere. With ANTHROPIC_API_KEY set it calls Anthropic, and otherwise a stand-in.
"""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import promptplan
from promptplan.pydantic_ai import PromptPlan
from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    Tool,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from ranking import Embedder
from stand_in import Json, StandIn

PROJECT = Path(__file__).resolve().parents[3] / "prompts/social-agent"
FIXTURE = json.loads((PROJECT / "fixtures/busy.json").read_text(encoding="utf-8"))
NOW = "2026-07-25T14:00:00Z"
QUESTIONS = [
    "How would I measure the sea level at our harbour?",
    "My compiler's diagnostics confuse everyone. Any advice?",
]


@dataclass
class Deps:
    batch: list[Json]
    seen_incidents: list[str] = field(default_factory=list)


class World:
    """What would be live clients. Each method named in `sources` serves the source of its name."""

    def __init__(self) -> None:
        self.embedder = Embedder()
        self.incidents: list[Json] = list(FIXTURE["pending_incidents"])

    def sources(self) -> dict[str, Callable[..., object]]:
        served = (self.ranked_strangers, self.memory, self.pending_incidents)
        return {function.__name__: function for function in served}

    def ranked_strangers(self, pool: list[Json], query: str) -> list[Json]:
        """A plain function, so it computes on a thread and leaves the loop free."""
        texts = ["\n".join(lead["samples"]) for lead in pool]
        return [pool[index] for index in self.embedder.nearest_first(query, texts)]

    async def memory(self, did: str, handle: str) -> object:
        return FIXTURE["memory"][handle]

    async def pending_incidents(self) -> list[Json]:
        return self.incidents


def create_agent(
    provider: AnthropicProvider, world: World
) -> tuple[Agent[Deps], promptplan.Engine]:
    small = AnthropicModel("claude-haiku-5-5", provider=provider)

    async def ask_small(turn: promptplan.Turn) -> str:
        """Makes the calls of the `ask` sources, through the same client as the agent's."""
        request = turn.request("anthropic")
        reply = await small.client.messages.create(
            **request.body, extra_headers=request.headers
        )
        prompts.record(turn, reply)
        return "".join(block.text for block in reply.content if block.type == "text")

    prompts = promptplan.load(
        PROJECT, sources=world.sources(), models={"small": ask_small}, watch=True
    )

    # A source whose value is in the data does not run, so none of the `http` ones does.
    live = {*world.sources(), "recollection"}
    given = {name: value for name, value in FIXTURE.items() if name not in live}

    def note(ctx: RunContext[Deps], run: promptplan.Run, turn: promptplan.Turn) -> None:
        """Called at each step of a run."""
        ctx.deps.seen_incidents += turn.receipts.get("incident", [])
        if ctx.run_step == 1:
            show(turn)

    def post(ctx: RunContext[Deps], text: str, reply_to: str | None = None) -> str:
        print(f"  posts: {text}")
        world.incidents = [
            it for it in world.incidents if it["id"] not in ctx.deps.seen_incidents
        ]
        prompts.invalidate("posted", {"did": FIXTURE["me"]["did"]})
        return "Posted."

    plan = PromptPlan[Deps](
        prompts,
        "notifications",
        lambda ctx: given | {"batch": ctx.deps.batch},
        on_turn=note,
        now=NOW,
    )
    model = AnthropicModel(
        "claude-sonnet-5-5", provider=provider, settings={"max_tokens": 8192}
    )
    return Agent(
        model,
        deps_type=Deps,
        capabilities=[plan, HandleDeferredToolCalls(judge)],
        tools=[post, *idle_tools()],
    ), prompts


def judge(ctx: RunContext[Deps], doubtful: DeferredToolRequests) -> DeferredToolResults:
    """Decides the calls that a stranger's text may have prompted.

    Nothing leaves this example, so it approves them all. A live agent asks a person or a model.
    """
    for call in doubtful.approvals:
        print(f"  approves `{call.tool_name}`")
    return doubtful.build_results(approve_all=True)


def idle_tools() -> list[Tool[Deps]]:
    """The rest of the toolbox. The project gives each its description and its schema."""

    def idle(**args: Any) -> str:
        return "This tool does nothing in the example."

    names = [
        "like",
        "repost",
        "manage_mentionable",
        "propose_goal_change",
        "update_goal_progress",
        "check_relays",
        "inspect_atlas",
        "get_record",
    ]
    return [Tool(idle, name=name) for name in names]


def show(turn: promptplan.Turn) -> None:
    system = "".join(part["text"] for part in turn.messages[0]["content"])
    pool = system.partition("[DISCOVERY POOL]")[2].partition("\n\n[")[0]
    print(
        "  nearest strangers:",
        *(line for line in pool.splitlines() if line.startswith("@")),
    )
    print("  incidents shown:", *turn.receipts.get("incident", ["none"]))
    print(
        "  fetched:", *(it["name"] for it in turn.sources if it["status"] == "fetched")
    )


def scripted(body: Json) -> Json:
    if "tools" not in body:
        return {"type": "text", "text": "The harbour's table ran early yesterday."}
    if len(body["messages"]) == 1:
        reply = {"text": "A good question. Let me look in my notebook."}
        return {"type": "tool_use", "id": "call_1", "name": "post", "input": reply}
    return {"type": "text", "text": "I have replied."}


async def main() -> None:
    async with AsyncExitStack() as stack:
        if os.environ.get("ANTHROPIC_API_KEY"):
            provider = AnthropicProvider()
        else:
            stand_in = stack.enter_context(StandIn(scripted))
            provider = AnthropicProvider(base_url=stand_in.url, api_key="none")
        agent, prompts = create_agent(
            await stack.enter_async_context(provider), World()
        )

        for question in QUESTIONS:
            print(question)
            batch = [FIXTURE["batch"][0] | {"text": question, "images": None}]
            result = await agent.run(deps=Deps(batch))
            print(f"  concludes: {result.output}")

    report = prompts.cache_report()
    total = report["total"]
    print(
        f"{total['requests']} requests read {total['usage']['cache_read']} tokens from the cache"
    )
    print(
        f"${total['cost']:.4f}, against ${total['cost_without_cache']:.4f} with no cache"
    )
    for block in report["blocks"]:
        print(f"`{block['block']}` changed, and cost {block['tokens']} tokens")


if __name__ == "__main__":
    asyncio.run(main())
