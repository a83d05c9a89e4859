"""A run whose prompt has a history: it is assembled for each request, and judges each call."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn, cast

from pydantic_ai import ApprovalRequired, RunContext, ToolFailed
from pydantic_ai.capabilities import CapabilityOrdering, ModelFallback
from pydantic_ai.messages import (
    InstructionPart,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
)
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import AgentDepsT, ToolDefinition

from .._agent_loop import Step, StepRequest
from .._errors import SetupError
from .._turn import Turn
from . import _request
from ._agent_run import AgentRun, usage_of
from ._history import History, with_author
from ._messages import to_messages
from ._prompt_copies import Additions, PromptCopies, signed_durable

_UNKNOWN_CALL = (
    "Approve only if you want `{}` to run: an earlier run made this call, "
    "so what prompted it is not known."
)
_ONE_REQUEST = (
    "a `FallbackModel`'s models all get the request that is made for its first"
)
_USE_CAPABILITY = "use the capability `ModelFallback` to give each its own"
_EXTERNAL_CALL = (
    "a call of `{}` is refused: it needs approval, which pydantic-ai cannot ask for an "
    "external tool; make it a function that raises `CallDeferred`"
)


class _Assembled(NamedTuple):
    step: Step
    turn: Turn
    request: StepRequest
    history: History
    copies: PromptCopies

    def withholds(self, name: str) -> bool:
        runnable, offered = self.step["tools"], self.request["tools"]
        return name in {it["name"] for it in runnable} - {it["name"] for it in offered}


@dataclass
class EachStep(AgentRun[AgentDepsT]):
    host_keeps_state: bool
    _sent: _Assembled | None = field(default=None, init=False, repr=False)
    _sent_at: int | None = field(default=None, init=False)
    _first_step: int | None = field(default=None, init=False)
    _additions: Additions = field(default=Additions(), init=False, repr=False)
    _added_at: int | None = field(default=None, init=False)

    def get_ordering(self) -> CapabilityOrdering:
        """Last, to guard what other capabilities add, and to record rejected answers."""
        return CapabilityOrdering(position="innermost", wrapped_by=[ModelFallback])

    def with_authority(self, authority: object) -> NoReturn:
        raise SetupError(
            f"prompt `{self.loop.prompt}` has a `history`, so it writes the whole request, "
            "and its authority cannot be lowered"
        )

    def get_instructions(self) -> InstructionPart:
        """It is never sent. Without it, pydantic-ai would refuse a run with no user prompt."""
        return InstructionPart(self._stand_in)

    @property
    def _stand_in(self) -> str:
        return f"The prompt `{self.loop.prompt}`, as promptplan assembles it."

    async def prepare_model_request(
        self, ctx: RunContext[AgentDepsT], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        sent = await self._assemble(ctx, request_context)
        self._sent, self._sent_at = sent, ctx.run_step
        if self._first_step is None:
            self._first_step = ctx.run_step
        await self.announce(ctx, sent.turn)

        arranged = self._arrange(sent, is_first_step=ctx.run_step == self._first_step)
        messages = to_messages(arranged, sent.history)
        if isinstance(request_context.messages[-1], ModelRequest) and not (
            messages and isinstance(messages[-1], ModelRequest)
        ):
            messages.append(ModelRequest([]))
        system = sent.request["system"]
        for warning in sent.history.warnings + _request.system_warnings(system):
            self.loop.log(warning)
        own = _request.own_settings(request_context)
        ours = _request.step_settings(own, sent.request, dict(sent.step["parameters"]))
        settings = {**(request_context.model_settings or {}), **ours}
        return replace(
            request_context,
            messages=messages,
            model_settings=cast(ModelSettings, settings),
            model_request_parameters=self._parameters(request_context, sent),
        )

    async def _assemble(
        self, ctx: RunContext[AgentDepsT], given: ModelRequestContext
    ) -> _Assembled:
        own = _request.own_settings(given)
        _request.refuse_server_history(own)
        model, *fallbacks = _request.models_in(given.model)
        if fallbacks and self.loop.refuses_private:
            raise SetupError(
                f"{_ONE_REQUEST}, so none could refuse private text; {_USE_CAPABILITY}"
            )
        if fallbacks:
            self.loop.log(f"{_ONE_REQUEST}; {_USE_CAPABILITY}")
        history = History(given.messages)
        copies = PromptCopies(history, self.loop.run.id)
        api, parameters = _request.api_of(model), given.model_request_parameters
        instructions = _request.own_instructions(given, self._stand_in)
        tools = [*parameters.function_tools, *parameters.output_tools]
        is_inline = model.profile.get("supports_inline_system_prompts", False)
        step = Step(
            api=api,
            model_id=model.model_name,
            parameters=_request.to_parameters(api, own),
            later_system=is_inline and not fallbacks,
            instructions=[
                *history.system_prompts,
                *(it.content for it in instructions),
            ],
            messages=copies.replayed,
            tools=list(map(_request.to_tool, tools)),
        )
        turn, request = await self.loop.step(await self.data_for(ctx), step)
        if any(_request.api_of(fallback) != api for fallback in fallbacks):
            # Another API would get an empty message where a mark follows a tool's result.
            _request.remove_marks(request["messages"])
        return _Assembled(step, turn, request, history, copies)

    def _arrange(
        self, sent: _Assembled, *, is_first_step: bool
    ) -> list[dict[str, Any]]:
        """The messages to send. Notes what the history is to keep once they are answered."""
        messages, copies = sent.request["messages"], Additions()
        if not self.host_keeps_state:
            messages, copies = sent.copies.arrange(
                messages, sent.turn, is_first_step=is_first_step
            )
        if (copies.before or copies.after) and self.loop.refuses_private:
            raise SetupError(
                f"prompt `{self.loop.prompt}` has user messages, and their copies in the agent's history "
                "could reach a model that refuses private text; give `PromptPlan` a `state`"
            )
        durable = signed_durable(sent.turn)
        if len(durable) < len(sent.turn.durable):
            self.loop.log(
                "a `durable` message is stored as a block in the agent's history only if it "
                "is the user's, and signed; load the project with a `signing_key`"
            )
        self._additions = replace(copies, after=[*copies.after, *durable])
        return messages

    def _parameters(
        self, given: ModelRequestContext, sent: _Assembled
    ) -> ModelRequestParameters:
        parameters = given.model_request_parameters
        own = {tool.name: tool for tool in parameters.function_tools}
        offered = (tool for tool in sent.request["tools"] if tool["name"] in own)
        return replace(
            parameters,
            function_tools=[
                _request.to_definition(it, own[it["name"]]) for it in offered
            ],
            instruction_parts=_request.with_system(
                _request.own_instructions(given, self._stand_in),
                sent.request["system"],
                keeps_separators=sent.step["api"] not in (None, "gemini"),
            ),
        )

    async def after_model_request(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        request_context: ModelRequestContext,
        response: ModelResponse,
    ) -> ModelResponse:
        if self._sent is not None:
            await self.loop.answered(self._sent.turn, usage_of(response))
        # A step has several answers if a fallback rejects one.
        if self._added_at != ctx.run_step:
            self._added_at = ctx.run_step
            self._additions.add_to(ctx.messages)
        return response

    async def after_tool_validate(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        """This hook also sees the calls that the host runs or approves itself."""
        known = self._sent if self._sent_at == ctx.run_step else None
        sent = known or await self._assemble_again(ctx)
        if sent.withholds(call.tool_name):
            raise ToolFailed(f"The tool `{call.tool_name}` is not on offer.")
        if not sent.turn.declares_effects:
            return args
        review = sent.turn.review(call.tool_name, call.args)
        if review.verdict == "deny":
            raise ToolFailed(review.reason)
        if ctx.tool_call_approved or known and review.verdict == "allow":
            return args
        if tool_def.kind == "external":
            self.loop.log(_EXTERNAL_CALL.format(call.tool_name))
            raise ToolFailed(
                "This call needs a person's approval, and none can be asked."
            )
        is_asked = review.verdict == "ask"
        reason = review.reason if is_asked else _UNKNOWN_CALL.format(call.tool_name)
        raise ApprovalRequired(metadata={"reason": reason})

    async def after_tool_execute(
        self,
        ctx: RunContext[AgentDepsT],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        result: Any,
    ) -> Any:
        return with_author(result, call.tool_name)

    async def _assemble_again(self, ctx: RunContext[AgentDepsT]) -> _Assembled:
        """The request behind the last response, for a run that resumes at its calls."""
        messages = ctx.messages
        ends = [at for at, it in enumerate(messages) if isinstance(it, ModelResponse)]
        request = ModelRequestContext(
            model=cast(Model, ctx.model),
            messages=messages[: ends[-1]] if ends else messages,
            model_settings=None,
            model_request_parameters=ModelRequestParameters(
                function_tools=list(ctx.tools.values())
            ),
        )
        return await self._assemble(ctx, request)
