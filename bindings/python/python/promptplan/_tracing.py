"""OpenTelemetry spans, through the host's own `opentelemetry-api` if it is installed."""

from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

from . import _native


class Tracer:
    """Makes the spans of one engine."""

    def __init__(self, *, with_text: bool) -> None:
        self.with_text = with_text
        try:
            from opentelemetry import context, trace
        except ImportError:
            self.tracer = None
        else:
            self.context, self.trace = context, trace
            self.tracer = trace.get_tracer("promptplan", _native.VERSION)

    def span(self, name: str) -> "Span":
        return Span(self, name, {})

    def call_span(self, assembly: _native.Assembly) -> "Span":
        """A span for a model's call, named as the GenAI conventions ask."""
        attributes = assembly.call_attributes() if self.tracer else {}
        keys = ("gen_ai.operation.name", "gen_ai.request.model")
        name = " ".join(attributes[key] for key in keys if key in attributes)
        return Span(self, name, attributes, is_client=True)


class Span:
    """The current span inside its `with` block."""

    __slots__ = ("_owner", "_span", "_token", "trace_id")

    def __init__(
        self,
        owner: Tracer,
        name: str,
        attributes: Mapping[str, Any],
        *,
        is_client: bool = False,
    ) -> None:
        self._owner = owner
        self._token: Any = None
        self._span: Any = None
        self.trace_id: str | None = None
        if owner.tracer:
            kinds = owner.trace.SpanKind
            kind = kinds.CLIENT if is_client else kinds.INTERNAL
            span = owner.tracer.start_span(name, kind=kind, attributes=attributes)
            if (ids := span.get_span_context()).is_valid:
                self._span, self.trace_id = span, f"{ids.trace_id:032x}"

    def describe(self, attributes: Callable[[], Mapping[str, Any]]) -> None:
        """Sets attributes, which are made only if they will be kept."""
        if self._span and self._span.is_recording():
            self._span.set_attributes(attributes())

    def __enter__(self) -> "Span":  # noqa: PYI034 - `Self` needs Python 3.11
        if self._span:
            current = self._owner.trace.set_span_in_context(self._span)
            self._token = self._owner.context.attach(current)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        _: TracebackType | None,
    ) -> None:
        if self._token is None:
            return
        if kind and isinstance(error, Exception):
            # The message may quote data, so only the class is recorded.
            self._span.set_attribute("error.type", kind.__name__)
            self._span.set_status(self._owner.trace.StatusCode.ERROR)
        self._owner.context.detach(self._token)
        self._span.end()
