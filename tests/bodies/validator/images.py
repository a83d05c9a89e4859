"""Checks that an image's bytes are of the type that it states."""

import re
from collections.abc import Iterator

from .faults import Fault
from .python_types import decode_base64
from .request import Node, Request

SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF.{4}WEBP",
}


def check(request: Request) -> Iterator[Fault]:
    for part in request.parts():
        stated, data = inline_media(part)
        if not stated.startswith("image/"):
            continue
        actual = type_of(decode_base64(data) or b"")
        if actual != stated and (actual or stated in SIGNATURES):
            cause = f"the bytes are {actual or 'no known image'}, not {stated}"
            yield part.fault("image-type", cause)


def type_of(data: bytes) -> str | None:
    found = (it for it, start in SIGNATURES.items() if re.match(start, data, re.DOTALL))
    return next(found, None)


def inline_media(part: Node) -> tuple[str, str]:
    """A part's stated type and base64, in any API's spelling."""
    if part["source"].kind == "base64":
        return part["source"]["media_type"].text, part["source"]["data"].text
    if blob := part["inlineData"]:
        return blob["mimeType"].text, blob["data"].text
    if data := part["image"]["source"]["bytes"]:
        return f"image/{part['image']['format'].text}", data.text
    url = part["image_url"]["url"] or part["image_url"]
    found = re.fullmatch(r"data:([^;,]+)[^,]*;base64,(.*)", url.text, re.DOTALL)
    return (found[1], found[2]) if found else ("", "")
