"""Renders random templates with Jinja2 and with promptplan. `.ci/jinja2` runs this.

promptplan may refuse a template or fail a render, but must never give another text.
"""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jinja2
from generate import DECLARATIONS, Case, generate

# Below this share of equal texts, so much is refused that the comparison shows little.
LEAST_EQUAL = 0.75


def by_jinja2(case: Case) -> str | None:
    environment = jinja2.Environment(
        loader=jinja2.DictLoader(case.files),
        extensions=["jinja2.ext.loopcontrols"],
        trim_blocks="trim-blocks" in case.whitespace,
        lstrip_blocks="lstrip-blocks" in case.whitespace,
        keep_trailing_newline="keep-trailing-newline" in case.whitespace,
    )
    try:
        return str(environment.get_template("t.j2").render(case.data))
    except (
        jinja2.TemplateError,
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        TypeError,
        ValueError,
    ):
        return None


def by_promptplan(binary: str, case: Case) -> subprocess.CompletedProcess[str]:
    options = "".join(f"whitespace {option}; " for option in case.whitespace)
    prompt = f'prompt p {{ user template="t.j2" dialect=jinja2 {{ {options}}} }}'
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {**case.files, "main.kdl": DECLARATIONS + prompt}.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())
        return subprocess.run(
            [binary, "render", folder, "p", "--data", "-", "--format", "json"],
            input=json.dumps(case.data),
            capture_output=True,
            text=True,
            check=False,
        )


def outcome(binary: str, seed: int) -> str:
    case = generate(seed)
    expected = by_jinja2(case)
    ran = by_promptplan(binary, case)
    if ran.returncode == 0:
        messages = json.loads(ran.stdout)["messages"]
        text = "".join(part["text"] for it in messages for part in it["content"])
    elif ran.returncode == 1:
        if expected is None:
            return "Jinja2 fails"
        return "refused" if "error[" in ran.stderr else "failed to render"
    else:
        text = ran.stderr
    if ran.returncode == 0 and expected is None:
        return "Jinja2 fails"
    if text == expected:
        return "equal"
    print(
        f"seed {seed}: {case.whitespace} {case.files}\n  Jinja2:     {expected!r}\n  promptplan: {text!r}"
    )
    return "different"


def main(binary: str, cases: int, first: int) -> int:
    with ThreadPoolExecutor(2) as pool:
        seeds = range(first, first + cases)
        counts = Counter(pool.map(lambda seed: outcome(binary, seed), seeds))
    print(f"jinja2: {dict(counts.most_common())}")
    compared = cases - counts["Jinja2 fails"]
    return int(counts["different"] > 0 or counts["equal"] < LEAST_EQUAL * compared)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))
