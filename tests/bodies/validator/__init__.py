"""Finds what a provider would reject in a request body."""

from typing import Any

from . import caching, calls, images, messages, schemas, shapes, tools
from .faults import Fault
from .request import APIS, Node, Request

__all__ = ["APIS", "Fault", "Node", "Request", "validate"]


def validate(api: str, body: Any, model: str | None = None) -> list[Fault]:
    root = Node(body)
    request = Request(api, root, model or root["model"].text or root["modelId"].text)
    checks = (shapes, tools, calls, messages, images, caching, schemas)
    return [fault for module in checks for fault in module.check(request)]
