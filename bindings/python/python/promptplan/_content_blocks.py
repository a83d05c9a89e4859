"""Converts content blocks, in a provider's format or LangChain's, to parts and back.

A part takes a block's payload, and carries its other strings as labels, so the guard sees all of them.
"""

import base64
import mimetypes
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ._agent_loop import Json, Origins, origin_of
from ._shapes import Api

_Path = tuple[str, ...]
_Encoding = Literal["text", "data", "url", "bytes"]

HOSTED_CALLS = (
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "mcp_call",
    "mcp_list_tools",
)
"""The Responses items that hold what a tool run by the provider gave."""

_TEXT_TYPES = (None, "text", "input_text", "output_text", "guard_content")
_MARKERS = {"cache_control": "5m", "prompt_cache_breakpoint": "30m"}
# Where the formats keep an attachment's content.
_PAYLOADS: tuple[_Path, ...] = (
    ("text",),
    ("base64",),
    ("data",),
    ("url",),
    ("source", "data"),
    ("source", "url"),
    ("image_url",),
    ("image_url", "url"),
    ("file_data",),
    ("file_url",),
    ("file", "file_data"),
    ("input_audio", "data"),
    ("document", "source", "text"),
    ("document", "source", "bytes"),
    ("image", "source", "bytes"),
    ("video", "source", "bytes"),
)
# The kinds of attachment, each with the media type of one that states none.
_ATTACHMENTS = {
    **dict.fromkeys(("image", "image_url", "input_image"), "image/*"),
    **dict.fromkeys(("file", "input_file", "document"), "application/pdf"),
    **dict.fromkeys(("audio", "input_audio"), "audio/*"),
    "video": "video/*",
    "text-plain": "text/plain",
}


@dataclass(frozen=True)
class _Source:
    """A block, and where in it the payload is."""

    block: Json
    path: _Path = ()
    encoding: _Encoding = "text"


def to_part(block: str | Json, origins: Origins, *, in_result: bool) -> Json:
    """Outside a tool's result, a stored block goes through as it is, for the library to check."""
    if isinstance(block, str):
        return {"type": "text", "text": block}
    if not in_result and block.get("type") in ("rendered", "block"):
        part: Json = {
            key: block[key] for key in ("type", "name", "text", "args") if key in block
        }
        signature = _at(block, ("native", "signature"))
        return {**part, "native": {"signature": signature}} if signature else part
    cache = own_mark(block)
    block = {key: value for key, value in block.items() if key not in _MARKERS}
    if block.get("type") == "non_standard" and isinstance(block.get("value"), dict):
        return to_part(block["value"], origins, in_result=in_result)
    if in_result and block.keys() - {"type"} == {"json"}:
        part, source = {"type": "json", "value": block["json"]}, _Source(block)
    else:
        part, source = _read(block)
    if source.path:
        labels = _plain(_with(block, source.path, None))
        part["native"] = {"fields": {"block": labels}}
    return origins.tag({**part, "cache": cache} if cache else part, source)


def to_block(part: Json, origins: Origins, new: Callable[[Json], Json]) -> Json:
    """The part's block with the library's edits. `new` writes a part that had none."""
    source = origins.of(part)
    is_rewritten = (
        part["type"] == "text" and isinstance(source, _Source) and not source.path
    )
    if is_rewritten or not isinstance(source, _Source):
        return new(part)
    if part["type"] == "json":
        return {**source.block, "json": part["value"]}
    if part["type"] == "provider":
        edited: Json = _edited(source.block, part["value"]["block"])
        return edited
    labels = _at(part, ("native", "fields", "block"))
    block = _edited(source.block, labels) if labels else source.block
    return _with(block, source.path, _payload(part, source))


def opaque(block: Json, *, thinking: bool = False, is_result: bool = False) -> Json:
    """A part that only the framework can send. The library counts and guards its strings."""
    kind = {"kind": "result"} if is_result else {}
    value = {"type": "framework", "block": _plain(block), **kind}
    return {"type": "provider", "thinking": thinking, "value": value}


def own_mark(block: Json) -> str | None:
    """The lifetime of a cache mark that the host has put on a block."""
    for key, default in {**_MARKERS, "cachePoint": "5m"}.items():
        if isinstance(marker := block.get(key), dict):
            return str(marker.get("ttl", default))
    return None


def marker(api: Api, lifetime: str) -> Json:
    """The field that marks a block, or for Bedrock the block that follows it."""
    if api == "bedrock":
        # Some of its models reject `ttl` even at the default.
        ttl = {"ttl": lifetime} if lifetime == "1h" else {}
        return {"cachePoint": {"type": "default", **ttl}}
    if api == "openai-responses":
        return {"prompt_cache_breakpoint": {"mode": "explicit", "ttl": lifetime}}
    if api == "openai-chat" and lifetime not in ("5m", "1h"):
        return {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return {"cache_control": {"type": "ephemeral", "ttl": lifetime}}


def has_marks(parts: list[Json]) -> bool:
    return any("cache" in it or has_marks(it.get("content", [])) for it in parts)


def joined(parts: list[Json]) -> list[Json]:
    """Joins the prompt's own text where cache marks would have split it, for a model that takes none."""
    merged: list[Json] = []
    for part in parts:
        if merged and _is_own_text(part) and _is_own_text(merged[-1]):
            part = {"type": "text", "text": merged.pop()["text"] + part["text"]}
        merged.append(part)
    return merged


def data_url(media: Json) -> str:
    return media.get("url") or f"data:{media['media_type']};base64,{base64_of(media)}"


def base64_of(media: Json) -> str:
    if "text" in media:
        return base64.b64encode(media["text"].encode()).decode()
    return str(media["data"])


def _is_own_text(part: Json) -> bool:
    return part["type"] in ("text", "rendered") and origin_of(part) is None


def _read(block: Json) -> tuple[Json, _Source]:
    kind = block.get("type")
    if kind in _TEXT_TYPES and isinstance(block.get("text"), str):
        return {"type": "text", "text": block["text"]}, _Source(block, ("text",))
    # Bedrock's blocks have no `type`, but one key that names their kind.
    kind = kind or next(iter(block), None)
    if kind in _ATTACHMENTS:
        for path in _PAYLOADS:
            if isinstance(payload := _at(block, path), str | bytes) and payload:
                source = _Source(block, path, _encoding(block, path, payload))
                return _media(source, payload, kind), source
    return opaque(block), _Source(block)


def _encoding(block: Json, path: _Path, payload: str | bytes) -> _Encoding:
    if isinstance(payload, bytes):
        return "bytes"
    if path[-1] == "text" or _at(block, ("source", "type")) == "text":
        return "text"
    return "url" if path[-1].endswith("url") or payload.startswith("data:") else "data"


def _media(source: _Source, payload: str | bytes, kind: str) -> Json:
    if source.encoding == "text":
        return {"type": "media", "text": payload}
    if isinstance(payload, bytes):
        payload = base64.b64encode(payload).decode()
    key = "url" if source.encoding == "url" else "data"
    return {
        "type": "media",
        key: payload,
        "media_type": _media_type(source.block, kind),
    }


def _media_type(block: Json, kind: str) -> str:
    if stated := block.get("mime_type") or _at(block, ("source", "media_type")):
        return str(stated)
    name = block.get("filename") or _at(block, (kind, "filename"))
    name = str(name or f"file.{_at(block, (kind, 'format'))}")
    # Python knows Markdown only from 3.12.
    guessed = "text/markdown" if name.endswith(".md") else mimetypes.guess_type(name)[0]
    return guessed or _ATTACHMENTS[kind]


def _payload(part: Json, source: _Source) -> object:
    if "text" not in part:
        return _at(source.block, source.path)
    if source.encoding == "text":
        return part["text"]
    if source.encoding == "bytes":
        return part["text"].encode()
    return data_url(part) if source.encoding == "url" else base64_of(part)


def _at(value: Any, path: _Path) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def _with(block: Json, path: _Path, value: object) -> Json:
    key, rest = path[0], path[1:]
    return {**block, key: _with(block[key], rest, value) if rest else value}


def _plain(value: object) -> Any:
    """A copy with only the strings, since blocks may hold bytes."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str) else None


def _edited(value: Any, strings: Any) -> Any:
    """A copy with the strings of its `_plain` form, after the library has edited that."""
    if isinstance(value, Mapping):
        return {key: _edited(item, strings[str(key)]) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_edited(*pair) for pair in zip(value, strings, strict=True)]
    return strings if isinstance(value, str) else value
