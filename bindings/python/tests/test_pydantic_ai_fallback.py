"""Where pydantic-ai could send a request on to another model than it was made for."""

import promptplan
import pytest
from adapter_support import project, script
from promptplan.pydantic_ai import PromptPlan
from pydantic_ai import Agent, ModelHTTPError
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

pytestmark = pytest.mark.anyio
REFUSER = 'model outside api=openai-chat id="gpt-5.5" refuse-private=#true'


class Down(AnthropicModel):
    async def request(self, *_):
        raise ModelHTTPError(529, self.model_name)


async def test_a_mark_for_one_api_is_no_empty_message_in_another(provider, load):
    provider.script = script(("clock", {}), "Noon.")
    settings = {"base_url": provider.url, "api_key": "test"}
    down = Down("claude-sonnet-4-5", provider=AnthropicProvider(**settings))
    backup = OpenAIResponsesModel("gpt-5.5", provider=OpenAIProvider(**settings))

    def clock() -> str:
        return "12:00"

    plan = PromptPlan(load(project(after='cache "5m"')), "turn")
    async with Agent(
        FallbackModel(down, backup), tools=[clock], capabilities=[plan]
    ) as agent:
        await agent.run("The time?")
    assert provider.bodies[-1]["input"][-1]["type"] == "function_call_output"


async def test_no_request_goes_to_a_model_that_was_not_asked_if_it_refuses(load):
    plan = PromptPlan(load(project(REFUSER)), "turn")
    with pytest.raises(promptplan.SetupError, match="none could refuse private text"):
        await Agent(FallbackModel(TestModel(), TestModel()), capabilities=[plan]).run(
            "Hi."
        )


async def test_no_copy_takes_private_text_to_a_model_that_refuses_it(load):
    declared = f"{REFUSER}\ninput note string trust=user private=#true"
    prompts = load(project(declared, after='user text="{{ note }}"'))

    def agent(**options):
        return Agent(
            TestModel(),
            capabilities=[PromptPlan(prompts, "turn", {"note": "Secret."}, **options)],
        )

    with pytest.raises(promptplan.SetupError, match="give `PromptPlan` a `state`"):
        await agent().run("Hi.")
    assert (
        b"Secret."
        not in (await agent(state=lambda _: {}).run("Hi.")).all_messages_json()
    )
