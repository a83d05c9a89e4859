"""Random templates that are mostly well typed, with data that is awkward to print."""

import re
from dataclasses import dataclass
from random import Random
from typing import Any

DECLARATIONS = """
type Row { name string; size int; note string? }
input s string trust=operator
input t string trust=operator
input n int trust=operator
input x float trust=operator
input on bool trust=operator
input words list<string> trust=operator
input ns list<int> trust=operator
input m map<int> trust=operator
input rows list<Row> trust=operator
input maybe string? trust=operator
input j json trust=operator
"""

TEXTS = [
    *[
        "",
        "a",
        "B",
        "Ab cd",
        "it's a-b - c",
        'say "hi"',
        "'\"",
        "<b>&",
        "a,b,,c",
        "a\\b",
    ],
    *[
        " x\t",
        "\x1fx\x1c y\x85",
        "a\nb\r\n\nc\n",
        "a\u2028b\x0bc",
        "one two three four five six",
    ],
    *[
        "12",
        " -7 ",
        "1_000",
        "2.5",
        "1e3",
        "n/a",
        "é ß",
        "ßa",
        "ǆa ΑΣ",
        "नमस्ते 中文",
        "e\u0301😀",
        "\x7f\xa0\u200b",
    ],
]
INTS = [0, 1, 2, 3, -1, -7, 10, 255]
FLOATS = [0.5, 1.0, 2.5, -0.25, 1e-5, 0.0001, 1e16, 123456.789, 2.675]

# For each kind of expression: its leaves, and then its forms, in which `$K` is an expression of the kind K.
GRAMMAR = {
    "S": (
        ["s", "t", "'a'", "' '", "','", "'x\\ny'", '"é"', "(maybe | default('none'))"],
        """
        $S | upper; $S | lower; $S | capitalize; $S | title; $S | trim; $S | trim($S); $S | replace($S, $S)
        $S | indent; $S | indent(2, true); $S | indent(1, blank=true); $S | truncate(9); $S | truncate(5, true, '…', 0)
        $A | e; $S | reverse; $S | first; $S | last; $S[1:]; $S[::-1]; $S[-3:2]; $S ~ $A; $S + $S; $S * $I; $I * $S
        $S.strip(); $S.lstrip(); $S.rstrip($S); $S.upper(); $S.title(); $S.capitalize(); $S.replace($S, $S)
        $S.removeprefix($S); $S.removesuffix($S); $S.join($L); $L | join($S); $N | join(', '); $J | join('-')
        $L | first; $L | last; $L | max; $L | min; $A | string; $D | tojson; $D | tojson(2); $D | tojson(indent=0)
        '%-4.2s%% and %5s' % ($A, $A); '%.1f' % $F; '%03d|%-4x|' % ($I, $I); '%s: %g' | format($A, $F); '%e' % $F
        $S if $B else $S; $S or $S; $S and $S; $S | default('d', true); $J | upper; $J | trim; $J + 'a'
        rows | map(attribute='name') | join; rows | join(',', attribute='size'); m | dictsort | map('first') | join
        rows | selectattr('note') | map(attribute='name') | join; rows | selectattr('note', 'defined') | join('', 'name')
        rows | sort(attribute='name') | join('', 'size'); $J | map(attribute='a') | join('|')
        $J | selectattr('a', 'defined') | list | length | string; $J | map('upper') | join
        """,
    ),
    "I": (
        ["n", "0", "2", "-3", "7"],
        """
        $I + $I; $I - $I; $I * $I; $I // $I; $I % $I; $I ** 2; -$I; $I | abs; $S | length; $L | length; $J | length
        $S | int; $S | int(5); $F | int; $B | int; $J | int; $N | sum; $N | max; $S | wordcount; $S.count($S)
        $S.find($S); m.get($S, 9); m | length; $I | round; $I | round(-1); $N[0]; $N[-1]; -2 ** 2; 2 ** 3 ** 2
        """,
    ),
    "F": (
        ["x", "0.1", "2.0", "1e3"],
        """
        $F + $F; $F - $I; $F * $F; $I / $I; $F // $I; $F % $F; $F | round; $F | round(1); $F | round(0, 'ceil')
        $I | round(1, 'floor'); $F | round(2, 'floor'); $S | float; $I | float; $J | float; $F | abs; $J + 1; $J * 2
        """,
    ),
    "B": (
        ["on", "true", "False", "(maybe is defined)", "(maybe is undefined)"],
        """
        not $A; $B and $B; $B or $B; $I < $F; $I <= $I < $I; $S < $S; $S == $S; $J == $A; $J != 1; $J > 1; $L == $L
        $S in $S; $S not in $L; $S in m; $I in m; $S in $J; $J in $N; $I is odd; $I is divisibleby 3; $S.startswith($S)
        $S.endswith($S); $J is defined; $J is undefined; $J is none; $J is string; $A is number; $J is mapping
        $A is sequence; $J is iterable; $J is integer; $J is float; $J is boolean; $J is sameas true; $J is sameas none
        """,
    ),
    "L": (
        ["words", "['b', 'A', 'a']"],
        """
        $L | sort; $L | sort(true); $L | sort(case_sensitive=true); $L | unique | list; $L | reverse | list; $L + $L
        $L[1:]; $S.split(); $S.split(','); $S.split(none, 1); $S.split(' ', 1); $S.splitlines(); $S | list; m | list
        m.keys() | list; m | sort; $L | map('trim') | list; $L | select | list; $L | reject('in', $L) | list; $L | select
        """,
    ),
    "N": (
        ["ns", "[3, 1, 2]"],
        "range($I) | list; m.values() | list; $N | select('odd') | list; $N | sort; $L | map('length') | list; range(3)",
    ),
    "J": (
        ["j", "j.a", "j.b", "j['c']", "j.gone"],
        """
        $J.a; $J[0]; $J[-1]; $J[$S]; $J[1:]; $J.get('a'); $J.get('gone', $A); $J | default($A); $J | first; $J | last
        $A if $B; $J or $A; $J | list; $J | sort; $J.keys() | list; m.get($S); m[$S] | default(0); $J | max
        """,
    ),
}
# Anything, and any data.
UNIONS = {"A": "SSIFBJJLN", "D": "SIFBJJLN"}

STATEMENTS = [
    "<% if $A %>@<% endif %>",
    "<% if $B %>@<% elif $A %>@<% else %>@<% endif %>",
    "<% for s in $L %>@<< loop.index >><< loop.previtem | default('-') >><% else %>@<% endfor %>",
    "<% for n in $N if $B %>@<% if loop.nextitem is defined %>,<% endif %><% endfor %>",
    "<% for j in $J %><< j >>@<% if $B %><% break %><% endif %><% endfor %>",
    "<% for s, n in m.items() %>@<< s >>=<< n >><% endfor %>",
    "<% for s, j in j | dictsort %><< s >><< j >><% endfor %>",
    "<% for row in rows %><< row.get('note', 'no') >><< row.size >>@<% endfor %>",
    "<% set s = $S %>",
    "<% set j = $J %>",
    "<% with s = $S, t = s %><< s >><< t >>@<% endwith %>",
    "<% raw %> {{ s }}\n <% endraw %>",
    "<# note #>",
    "<% include 'parts/a.j2' %>",
]
SPACES = [
    "",
    "",
    " ",
    "\n",
    "\n  ",
    " \n",
    "\n\n",
    "\t",
    "\r\n",
    "text",
    "line\n",
    "é\xa0",
]
DELIMITERS = {"<%": "{%", "<<": "{{", "<#": "{#", "%>": "%}", ">>": "}}", "#>": "#}"}


@dataclass
class Case:
    files: dict[str, str]
    whitespace: list[str]
    data: dict[str, Any]


def expression(rng: Random, kind: str, depth: int) -> str:
    leaves, forms = GRAMMAR[rng.choice(UNIONS.get(kind, kind))]
    if depth == 0:
        return rng.choice(leaves)
    form = rng.choice(re.split(r"\s*[;\n]\s*", forms.strip()))
    return f"({filled(rng, form, depth - 1)})"


def filled(rng: Random, form: str, depth: int) -> str:
    return re.sub(
        r"\$(\w)", lambda hole: expression(rng, hole[1], rng.randint(0, depth)), form
    )


def delimiter(rng: Random, found: str) -> str:
    """A tag's start or end, with white space around it and perhaps a sign to control that."""
    sign = rng.choice(["", "", "", "-", "" if found in ("<<", ">>") else "+"])
    if found.startswith("<"):
        return rng.choice(SPACES) + DELIMITERS[found] + sign
    return sign + DELIMITERS[found] + rng.choice(SPACES)


def body(rng: Random, depth: int, includes: bool = True) -> str:
    if depth == 0:
        return rng.choice(["", "x", f"<< {expression(rng, 'A', 1)} >>"])
    statement = filled(rng, rng.choice(STATEMENTS if includes else STATEMENTS[:-1]), 1)
    return re.sub("@", lambda _: body(rng, depth - 1, includes), statement)


def json_value(rng: Random, depth: int) -> Any:
    scalars = [
        None,
        True,
        False,
        rng.choice(INTS),
        rng.choice(FLOATS),
        rng.choice(TEXTS),
    ]
    if depth == 0 or rng.random() < 0.3:
        return rng.choice(scalars)
    if rng.random() < 0.5:
        return [json_value(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return {
        key: json_value(rng, depth - 1)
        for key in rng.sample("abcZé", rng.randint(0, 4))
    }


def data(rng: Random) -> dict[str, Any]:
    def some(pool: list[Any]) -> list[Any]:
        return rng.choices(pool, k=rng.randint(0, 4))

    def optional(key: str) -> dict[str, str]:
        return {key: rng.choice(TEXTS)} if rng.random() < 0.5 else {}

    return {
        "s": rng.choice(TEXTS),
        "t": rng.choice(TEXTS),
        "n": rng.choice(INTS),
        "x": rng.choice(FLOATS),
        "on": rng.random() < 0.5,
        "words": some(TEXTS),
        "ns": some(INTS),
        "m": {key: rng.choice(INTS) for key in some(["a", "B", "c", "2", "é"])},
        "rows": [
            {"name": name, "size": rng.choice(INTS), **optional("note")}
            for name in some(TEXTS)
        ],
        "j": {key: json_value(rng, 2) for key in "cab"},
        **optional("maybe"),
    }


def generate(seed: int) -> Case:
    rng = Random(seed)
    files = {
        "parts/a.j2": "<% include 'parts/b.j2' %>",
        "parts/b.j2": body(rng, 1, includes=False),
    }
    match seed % 8:
        case 0:
            files["t.j2"] = (
                f"<% extends 'base.j2' %><% set t = {expression(rng, 'S', 1)} %>"
                f"<% block one %>{body(rng, 1)}<< super() >><< s >><% endblock %>"
                f"<% block inner %><< s >><< t >><% endblock %>"
            )
            files["base.j2"] = (
                f"{body(rng, 1)}<% block one %><< s >><% endblock %>"
                f"<% block two %>{body(rng, 1)}<% block inner %><% endblock %><% endblock %>"
            )
        case 1 | 2:
            files["t.j2"] = body(rng, 2) + body(rng, 1)
        case _:
            files["t.j2"] = f"<< {expression(rng, 'A', 3)} >>"
    tags = re.compile("|".join(DELIMITERS))
    files = {
        name: tags.sub(lambda found: delimiter(rng, found[0]), text)
        for name, text in files.items()
    }
    options = ["trim-blocks", "lstrip-blocks", "keep-trailing-newline"]
    return Case(files, [option for option in options if rng.random() < 0.3], data(rng))
