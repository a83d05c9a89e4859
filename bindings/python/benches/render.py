"""The render of `benches/goals/workload/feed.rs`, with conditions, beside jinja2.

The posts are untrusted, so we also check their types and guard them. jinja2 does neither.
"""

import asyncio
from collections.abc import Callable, Iterator
from itertools import repeat
from random import Random

import jinja2
from harness import Data, load, race, words

BLOCKS, RECORDS, TEXT_BYTES = 25, 8, 66
MESSAGES = {"system": range(BLOCKS // 2), "user": range(BLOCKS // 2, BLOCKS)}
BODY = """These are the latest posts, with the newest last.
{% for p in postsN %}
{% if loop.index * 2 > 1 and p.author != '' %}- @{{ p.author }}{% endif %} on \
{% set topic = p.topic %}{{ topic }}: {{ p.text }}
{% endfor %}"""


def body(block: int) -> str:
    return BODY.replace("postsN", f"posts{block}")


def project() -> str:
    lines = ["type Post { author string; topic string; text string }"]
    for n in range(BLOCKS):
        lines.append(f"input posts{n} list<Post> trust=untrusted")
        lines.append(f'block feed{n} header="FEED {n}" text="""\n{body(n)}\n"""')
    uses = (
        f"{role} {{ use {' '.join(f'feed{n}' for n in blocks)} }}"
        for role, blocks in MESSAGES.items()
    )
    return "\n".join([*lines, f"prompt p {{ {'; '.join(uses)} }}"])


def feeds() -> Iterator[Data]:
    """Data in which every post is new."""
    prose, random = words(), Random(0)

    def post() -> dict[str, str]:
        start = random.randrange(len(prose) - TEXT_BYTES)
        return {
            "author": f"member{random.randrange(1_000, 10_000)}",
            "topic": random.choice(prose),
            "text": " ".join(prose[start : start + TEXT_BYTES])[:TEXT_BYTES] + ".",
        }

    while True:
        yield {f"posts{n}": [post() for _ in range(RECORDS)] for n in range(BLOCKS)}


async def main() -> None:
    # One template for each message is the fastest way to use jinja2.
    environment = jinja2.Environment(trim_blocks=True, lstrip_blocks=True)
    templates = [
        environment.from_string("\n\n".join(f"[FEED {n}]\n{body(n)}" for n in blocks))
        for blocks in MESSAGES.values()
    ]

    def peer(data: Data) -> Callable[[], list[str]]:
        return lambda: [template.render(data).rstrip() for template in templates]

    prompts, new = load(project()), feeds()
    for what, supply, goal in (
        ("new", new, 0.4),
        ("the same", repeat(next(new)), None),
    ):
        name = f"render {what} data, beside jinja2"
        await race(name, peer, prompts, supply, calls=(20, 20), goal=goal)


if __name__ == "__main__":
    asyncio.run(main())
