"""Converts one `ModelRequest` to a step, and the library's request back."""

from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain_core.messages import AIMessage

from .._agent_loop import Origins, Step, StepRequest
from ._models import Target, reporting_usage
from ._reader import MessageReader
from ._tools import Tools
from ._writer import MessageWriter

# The `model_provider` of an answer from each API.
_PROVIDERS = {
    "anthropic": "anthropic",
    "bedrock": "bedrock_converse",
    "openai-chat": "openai",
    "openai-responses": "openai",
}


class ModelCall:
    def __init__(self, request: ModelRequest[Any], log: Callable[[str], None]) -> None:
        self._given, self._log = request, log
        self._target = Target.of(request)
        self._tools = Tools(request.tools, self._target.api, log)
        self._origins = Origins()

    def step(self) -> Step:
        target, own = self._target, self._given.system_message
        reader = MessageReader(self._origins, target.api)
        return Step(
            api=target.api,
            model_id=target.id,
            parameters=target.parameters,
            later_system=target.later_system,
            instructions=target.instructions + ([str(own.text)] if own else []),
            messages=[reader.read(message) for message in self._given.messages],
            tools=self._tools.runnable,
        )

    def request(self, assembled: StepRequest) -> ModelRequest[Any]:
        given, choice = self._given, assembled["tool_choice"]
        writer = MessageWriter(assembled, self._origins, self._target.api, self._log)
        return given.override(
            model=reporting_usage(given.model),
            system_message=writer.system(given.system_message),
            messages=writer.messages(),
            tools=self._tools.offered(assembled["tools"]),
            tool_choice=self._tools.choice(choice) if choice else given.tool_choice,
            model_settings=given.model_settings | self._target.settings_for(assembled),
        )

    def usage(self, response: ModelResponse[Any]) -> object:
        answer = next((it for it in response.result if isinstance(it, AIMessage)), None)
        if answer is None or not answer.usage_metadata:
            self._log("the model reported no usage, so the request is not recorded")
            return None
        provider = answer.response_metadata.get("model_provider")
        expected = _PROVIDERS.get(self._target.api or "")
        if expected and provider != expected and provider in _PROVIDERS.values():
            self._log(
                f"a request for {expected} was answered by {provider};"
                " list PromptPlan after the middleware that chooses the model"
            )
        return answer.usage_metadata
