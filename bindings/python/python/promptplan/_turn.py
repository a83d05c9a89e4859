"""What an assembly and a model's call give back."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, NoReturn, TypeVar

from . import _native
from ._errors import RequestWarning
from ._review import Review, arguments_text
from ._shapes import (
    Api,
    BlockReport,
    BudgetReport,
    Edit,
    Message,
    PrefixReport,
    SourceReport,
    Tool,
    ToolChange,
    ToolChoice,
    Usage,
)

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """A request in a provider's format."""

    body: dict[str, Any]
    headers: dict[str, str]
    """Those that it needs, beside the content type and the API key."""
    warnings: list[str]
    """What the provider could not take, and what was done about it."""
    tool_names: dict[str, str] = field(default_factory=dict)
    """For each tool whose name the provider rejects, its own name by the one that is sent."""


@dataclass(frozen=True)
class Answer:
    """A model's answer."""

    text: str
    value: Any
    """The text as a checked value, if the prompt has an `output` and no tool was called."""
    messages: list[dict[str, Any]]
    """The model's turn, tool calls included, to add to a history."""
    usage: Usage | None
    cut_short: bool
    """Whether the model had not finished, or the provider did not say that it had."""
    warnings: list[str]
    finish_reason: str | None = None
    """The provider's word for why the model stopped."""
    state: dict[str, Any] | None = None
    """The conversation's next state, if one was given."""
    durable: list[Message] = field(default_factory=list)
    """The prompt's `durable` messages, to add to the history before `messages`."""
    version: str = ""
    """The version of the prompt that was sent."""


@dataclass(frozen=True)
class RecalledCall:
    """A call and its result, as the history has them."""

    name: str
    arguments: Any
    """A dict; or the text that the model wrote, for providers that send text; or none."""
    text: str
    """The result's text, which is empty if the call was interrupted."""
    content: list[dict[str, Any]]
    """The result's parts, images included."""
    is_error: bool
    """Whether the tool failed or was interrupted."""


class _Field(Generic[T]):
    """A key of the assembly's JSON, converted when it is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, turn: "Turn", owner: type) -> T:
        if turn is None:
            return self
        value: T = turn._assembly.field(self._name)
        vars(turn)[self._name] = value
        return value


class Turn:
    """An assembled prompt, and an account of what went into it.

    Its attributes are your own copies: changing one does not change `body()`.
    """

    messages = _Field[list[Message]]()
    tools = _Field[list[Tool]]()
    tool_choice = _Field[ToolChoice | None]()
    """Whether the model must call a tool, if the prompt says."""
    tool_changes = _Field[list[ToolChange]]()
    """In a conversation, the changes to its first tools, which a request appends."""
    durable = _Field[list[Message]]()
    """The messages marked `durable`, to add to the stored history."""
    trust = _Field[str]()
    """The lowest trust level whose text is in the prompt."""
    receipts = _Field[dict[str, list[Any]]]()
    """By block, the receipts of the bodies that went in whole."""
    warnings = _Field[list[str]]()
    """What went wrong without failing the assembly, with each cut and repair."""
    blocks = _Field[list[BlockReport]]()
    edits = _Field[list[Edit]]()
    """Each escape, enclosure and repair, and each cut in a history."""
    sources = _Field[list[SourceReport]]()
    budget = _Field[BudgetReport | None]()
    output = _Field[dict[str, Any] | None]()
    """The JSON Schema of the answer, if the prompt asks for a typed one."""
    context_management = _Field[dict[str, Any] | None]()
    """Set if Anthropic is to clear old results. A request's body has it already."""
    plan = _Field[str]()
    """The hash of the plan that it came from."""
    version = _Field[str]()
    """A hash of the prompt's own text and settings, for traces and comparisons."""
    model = _Field[str | None]()
    """The name of the declared model that it is for."""
    state = _Field[dict[str, Any] | None]()
    """The conversation's next state, if one was given. Store it as JSON."""
    prefix = _Field[PrefixReport | None]()
    """How this request stands to the one before, if a state was given."""
    declares_effects = _Field[bool]()
    """Whether any tool of the project states its `effect`."""

    def __init__(self, assembly: _native.Assembly) -> None:
        self._assembly = assembly

    def request(self, api: Api) -> Request:
        """The request for a provider. Raises `TargetError` where that is known to refuse."""
        request = self._assembly.request(api)
        return Request(**{**request, "headers": dict(request["headers"])})

    def body(self, api: Api) -> dict[str, Any]:
        """The request's body. Its warnings, and headers that no SDK adds, are `RequestWarning`s."""
        request = self.request(api)
        # Only the names are shown, since a header may hold a credential.
        needs = [
            f"this body needs the header `{name}`; send `turn.request(…).headers` with it"
            for name in request.headers
            if name != "anthropic-version"
        ]
        for warning in request.warnings + needs:
            warnings.warn(warning, RequestWarning, stacklevel=2)
        return request.body

    def recall(self, id: str) -> RecalledCall | None:
        """The call with this id and its result, whole. A stand-in for cut text shows the id."""
        fields = self._assembly.recall(id)
        return None if fields is None else RecalledCall(**fields)

    def review(self, name: str, arguments: Mapping[str, Any] | str | None) -> Review:
        """Judges a call that the model made in answer to this turn.

        `arguments` is a dict or the model's JSON text. Malformed ones are denied, and never raise.
        """
        return Review(**self._assembly.review(name, arguments_text(arguments)))

    def to_dict(self) -> dict[str, Any]:
        """All of it, as `promptplan render --format json` gives it."""
        return self._assembly.to_dict()

    def to_json(self) -> str:
        """The text that `promptplan render --format json` prints, less the last newline."""
        return self._assembly.to_json()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a turn cannot be pickled; store its `state`, its `request(…)` or its `to_dict()`"
        )

    def __copy__(self) -> "Turn":
        return Turn(self._assembly)

    def __deepcopy__(self, memo: object) -> "Turn":
        return Turn(self._assembly)

    def __repr__(self) -> str:
        return f"<Turn of {len(self.messages)} messages, trust {self.trust}>"
