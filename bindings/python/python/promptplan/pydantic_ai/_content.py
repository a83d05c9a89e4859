"""Text, files and cache marks, to promptplan's parts and back."""

import base64
import json
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    DocumentUrl,
    FileUrl,
    ImageUrl,
    TextContent,
    UserContent,
)

from .._agent_loop import Json, Origins
from .._errors import TargetError

Lifetime = Literal["5m", "1h"]

STORED_PART = "promptplan"
"""The key, in a `TextContent`'s metadata, of the `rendered` or `block` part that it stands for."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def plain_text(text: str) -> Json:
    return {"type": "text", "text": text}


def quoted_text(text: str) -> Json:
    """Text in the user's turn that is not the user's. As a document, it vouches for no argument."""
    return {"type": "media", "media_type": "text/plain", "text": text}


def metadata_of(item: object, key: str) -> Json:
    metadata = item.metadata if isinstance(item, TextContent) else None
    found = metadata.get(key) if isinstance(metadata, dict) else None
    return found if isinstance(found, dict) else {}


def items_of(content: str | TextContent | Sequence[UserContent]) -> list[UserContent]:
    return [content] if isinstance(content, str | TextContent) else list(content)


def to_part(
    item: UserContent, origins: Origins, as_text: Callable[[str], Json] = plain_text
) -> Json:
    stored = metadata_of(item, STORED_PART)
    if stored.get("type") in ("rendered", "block"):
        return origins.tag(stored, item)
    if (text := _text_of_item(item)) is not None:
        return origins.tag(as_text(text), item)
    if isinstance(item, BinaryContent):
        media = {"data": item.base64, "media_type": item.media_type}
    elif isinstance(item, FileUrl):
        media = {"url": item.url, **_media_type_of(item)}
    else:
        return origins.opaque(item)
    return origins.tag({"type": "media", **media}, item)


def _text_of_item(item: object) -> str | None:
    if isinstance(item, TextContent):
        return item.content
    return item if isinstance(item, str) else None


def _media_type_of(file: FileUrl) -> dict[str, str]:
    try:
        return {"media_type": file.media_type}
    except ValueError:
        # The URL does not tell, and a provider that fetches it may not need to know.
        return {}


def to_content(parts: Sequence[Json], origins: Origins) -> list[UserContent]:
    return [it for part in parts for it in (to_item(part, origins), *mark_after(part))]


def to_item(part: Json, origins: Origins) -> UserContent:
    """The agent's own object, unless the part was edited or added."""
    original: UserContent | None = origins.of(part)
    if part["type"] == "media":
        return _to_file(part, original)
    if part["type"] == "provider":
        if original is None:
            raise TargetError("pydantic-ai cannot take a provider's part from a prompt")
        return original
    text = text_of(part)
    return original if original and _text_of_item(original) == text else text


def text_of(part: Json) -> str:
    if part["type"] == "json":
        return json.dumps(part["value"], ensure_ascii=False, separators=(",", ":"))
    text: str = part["text"]
    return text


def _to_file(part: Json, original: Any) -> UserContent:
    media_type = part["media_type"]
    if "text" in part and (data := part["text"].encode()) != getattr(
        original, "data", None
    ):
        return BinaryContent(
            data,
            media_type=media_type,
            identifier=original and original.identifier,
            vendor_metadata=original and original.vendor_metadata,
        )
    if isinstance(original, BinaryContent | FileUrl):
        return original  # type: ignore[return-value]
    if "url" in part:
        kind = ImageUrl if media_type.startswith("image/") else DocumentUrl
        return kind(part["url"], media_type=media_type)
    # The data may lack its padding, or be in the alphabet for URLs.
    data = base64.b64decode(part["data"] + "==", altchars="-_")
    return BinaryContent(data, media_type=media_type)


def mark_after(part: Json) -> list[CachePoint]:
    return [CachePoint(ttl=nearest(part["cache"]))] if "cache" in part else []


def nearest(lifetime: str) -> Lifetime:
    """The nearer by ratio of the two lifetimes that pydantic-ai can name."""
    seconds = int(lifetime[:-1]) * _SECONDS[lifetime[-1]]
    return "5m" if seconds < math.sqrt(300 * 3600) else "1h"
