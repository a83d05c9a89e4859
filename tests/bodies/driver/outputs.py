"""Output types at and past the providers' limits."""

from collections.abc import Iterator

from validator import APIS

from .cases import Case, holds, inline_case


def fields(count: int, kind: str) -> str:
    return "".join(f"field{index} {kind}; " for index in range(count))


TYPES = {
    "16_optionals": f"type Answer {{ {fields(16, 'string?')} verdict string }}",
    "17_optionals": f"type Answer {{ {fields(17, 'string?')} verdict string }}",
    "25_optionals": f"type Answer {{ {fields(25, 'string?')} verdict string }}",
    "recursive": "type Answer { verdict string; parts list<Answer> }",
    "long_enum": f"enum Code {' '.join(f'c{it}' for it in range(1200))}\ntype Answer {{ verdict Code }}",
}


def cases() -> Iterator[Case]:
    for name, types in TYPES.items():
        kdl = f'{types}\nprompt p model=m output=Answer {{ user text="Go." }}\n'
        for api in APIS:
            yield inline_case(f"outputs/{name}", api, kdl, {}, holds("verdict"))
