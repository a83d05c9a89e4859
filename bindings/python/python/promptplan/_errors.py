"""The exceptions, one for each kind of error in the core."""

from collections.abc import Sequence

from ._shapes import Diagnostic


class Error(Exception):
    """Any failure of promptplan's. If your code caused it, `__cause__` is what that raised."""

    diagnostics: Sequence[Diagnostic] = ()
    """The project's errors and warnings, if it did not compile."""


class CompileError(Error):
    """The project does not compile."""


class PlanError(Error):
    """A built plan is unreadable, damaged or too new."""


class IncompatibleError(Error):
    """A new plan would break the running host, so the old one stays."""


class SetupError(Error):
    """The prompts were set up wrongly, or cannot be used here."""


class NotFoundError(Error):
    """There is no such prompt, source, event or API."""


class DataError(Error):
    """The data is missing something, or does not match its types."""


class SourceError(Error):
    """A source failed, and its `on-error` is `fail`."""


class RenderError(Error):
    """A template failed on this data."""


class BudgetError(Error):
    """Text that must be included does not fit its size or the budget."""


class TargetError(Error):
    """The provider would not accept this request."""


class ModelError(Error):
    """A model could not be reached, refused, or gave an unusable answer."""


class CacheError(Error):
    """The shared cache could not be reached."""


class LedgerError(Error):
    """The ledger's file is damaged, too new, not a ledger, or cannot be written."""


class RequestWarning(UserWarning):
    """A request differs from its prompt, or needs more than its body."""


_CLASSES = {cls.__name__: cls for cls in Error.__subclasses__()}

# Tracebacks and pickles then use the public name.
for _class in (Error, RequestWarning, *_CLASSES.values()):
    _class.__module__ = "promptplan"


def create(kind: str, message: str, diagnostics: list[Diagnostic]) -> Error:
    error = _CLASSES.get(f"{kind}Error", Error)(message)
    error.diagnostics = diagnostics
    return error


def summarise(error: BaseException) -> str:
    """Words an exception for a message of ours."""
    name, text = type(error).__name__, str(error).encode(errors="replace").decode()
    if isinstance(error, Error | Unreadable):
        return text
    return f"{name}: {text}" if text else name


class Unreadable(TypeError):
    """An object that has no form as data."""
