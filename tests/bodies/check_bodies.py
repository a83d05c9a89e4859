"""Renders request bodies with promptplan and validates them. `.ci/bodies` runs this."""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from driver import fixtures, histories, mcp_servers, model_tools, outputs, written_tools
from driver.cases import Case, Renderer, judge
from driver.report import report


def all_cases(work: Path) -> list[Case]:
    return [
        *fixtures.cases(),
        *written_tools.cases(),
        *model_tools.cases(),
        *outputs.cases(),
        *histories.cases(),
        *mcp_servers.cases(work),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("work", type=Path, help="where the MCP servers are installed")
    parser.add_argument("only", nargs="?", default="", help="a part of a case's name")
    arguments = parser.parse_args()
    work = arguments.work.resolve()
    cases = [case for case in all_cases(work) if arguments.only in case.name]
    if not cases:
        parser.error(f"no case's name holds {arguments.only}")
    renderer = Renderer(arguments.binary.resolve(), work / "out")
    shutil.rmtree(renderer.folder, ignore_errors=True)
    with ThreadPoolExecutor(2) as pool:
        rendered = zip(cases, pool.map(renderer.render, cases), strict=True)
        results = [(case, judge(case, outcome)) for case, outcome in rendered]
    report(results, renderer.folder)
    return 1 if any(faults for _, faults in results) else 0


if __name__ == "__main__":
    sys.exit(main())
