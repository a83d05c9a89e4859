"""Finds which API a request's model speaks, and sets that API's fields."""

from dataclasses import dataclass, field
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.runnables import RunnableWithFallbacks
from langchain_core.runnables.base import RunnableBindingBase

from .._agent_loop import Json, StepRequest
from .._errors import SetupError
from .._shapes import Api

_BEDROCK_FIELDS = "additional_model_request_fields"
_PARAMETERS = (
    "thinking",
    "context_management",
    "cache_control",
    "prompt_cache_options",
    "prompt_cache_retention",
)
_SERVER_HISTORY = ("use_previous_response_id", "previous_response_id", "conversation")


@dataclass(frozen=True)
class Target:
    """The chat model under a request's wrappers."""

    model: Any
    api: Api | None
    settings: Json = field(repr=False)
    """The arguments of this call, which override the model's own."""

    @classmethod
    def of(cls, request: ModelRequest[Any]) -> "Target":
        model: Any = request.model
        settings = dict(request.model_settings)
        while True:
            if isinstance(model, RunnableBindingBase):
                # `bind_tools` starts again from the bare model, and so forgets what was bound.
                settings = settings if request.tools else {**model.kwargs, **settings}
                model = model.bound
            elif _is(model, "_ConfigurableModel"):
                # `init_chat_model` has no public way to the model that a run has configured.
                model = model._model(None)
            elif isinstance(model, RunnableWithFallbacks):
                raise SetupError(
                    "`with_fallbacks` would send one model's request to another; list"
                    " `ModelFallbackMiddleware` before PromptPlan instead"
                )
            else:
                break
        target = cls(model, _api(model, settings, request.tools), settings)
        target._refuse_hidden_history()
        return target

    @property
    def id(self) -> str | None:
        names = (
            getattr(self.model, it, None) for it in ("model_name", "model_id", "model")
        )
        return next((name for name in names if isinstance(name, str)), None)

    @property
    def later_system(self) -> bool:
        if self.api in ("openai-chat", "openai-responses"):
            return True
        profile = getattr(self.model, "profile", None) or {}
        return bool(self.api and profile.get("mid_conversation_system_messages"))

    @property
    def instructions(self) -> list[str]:
        """The system text that a Bedrock model has of its own."""
        own = (self.model.system if self.api == "bedrock" else None) or []
        return [it if isinstance(it, str) else it.get("text", "") for it in own]

    @property
    def parameters(self) -> Json:
        if self.api == "bedrock":
            own = self.model.additional_model_request_fields or {}
            fields = {**own, **(self.settings.get(_BEDROCK_FIELDS) or {})}
            return {"additionalModelRequestFields": fields} if fields else {}
        values = {name: self._field(name) for name in _PARAMETERS if self.api}
        return {name: value for name, value in values.items() if value is not None}

    def settings_for(self, request: StepRequest) -> Json:
        """The call's arguments that put the library's fields and betas on the wire."""
        fields, settings = request["parameters"], {}
        if fields and self.api == "bedrock":
            settings[_BEDROCK_FIELDS] = fields["additionalModelRequestFields"]
        elif fields and self.api:
            # A plain `thinking` argument would lose to the model's own.
            settings["extra_body"] = {**(self._argument("extra_body") or {}), **fields}
        if request["betas"] and self.api == "anthropic":
            betas = [*(self._argument("betas") or []), *request["betas"]]
            settings["betas"] = list(dict.fromkeys(betas))
        return settings

    def _argument(self, name: str) -> Any:
        for given in (self.settings, getattr(self.model, "model_kwargs", None) or {}):
            if given.get(name) is not None:
                return given[name]
        return getattr(self.model, name, None)

    def _field(self, name: str) -> Any:
        return (self._argument("extra_body") or {}).get(name, self._argument(name))

    def _refuse_hidden_history(self) -> None:
        for name in (*_SERVER_HISTORY, "raw_blocks"):
            if self._field(name):
                raise SetupError(
                    f"`{name}` hides the history from the prompt's guard and budget;"
                    " remove it, and keep the history with a checkpointer"
                )


def reporting_usage(model: Any) -> Any:
    """The model, asking for usage in streams. Away from OpenAI's own server, `ChatOpenAI` does not."""
    if isinstance(model, RunnableBindingBase):
        return model.model_copy(update={"bound": reporting_usage(model.bound)})
    if _is(model, "BaseChatOpenAI") and model.stream_usage is None:
        return model.model_copy(update={"stream_usage": True})
    return model


def _api(model: Any, settings: Json, tools: list[Any]) -> Api | None:
    if _is(model, "ChatAnthropic"):
        return "anthropic"
    if _is(model, "ChatBedrockConverse"):
        return "bedrock"
    if not _is(model, "BaseChatOpenAI"):
        return None
    # The model chooses between its two APIs by each call's arguments, and only privately.
    written = [it if isinstance(it, dict) else {"type": _tool_type(it)} for it in tools]
    payload = {**model._default_params, **settings, "tools": written}
    return "openai-responses" if model._use_responses_api(payload) else "openai-chat"


def _tool_type(tool: Any) -> str:
    return (
        "custom" if (tool.metadata or {}).get("type") == "custom_tool" else "function"
    )


def _is(model: object, class_name: str) -> bool:
    """Goes by name, since each provider's package is optional."""
    return any(base.__name__ == class_name for base in type(model).__mro__)
