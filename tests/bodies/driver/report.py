"""Prints a line for each rule that a case breaks, and the totals."""

from collections import Counter, defaultdict
from pathlib import Path

from validator import APIS, Fault

from .cases import Case


def report(results: list[tuple[Case, list[Fault]]], folder: Path) -> None:
    found = [(case, fault) for case, faults in results for fault in faults]
    (folder / "faults.txt").write_text(
        "".join(f"{case.name}/{case.api}: {fault}\n" for case, fault in found)
    )
    groups: dict[tuple[str, str], list[tuple[str, Fault]]] = defaultdict(list)
    for case, fault in found:
        groups[case.name, fault.rule].append((case.api, fault))
    for (name, _), group in groups.items():
        apis = list(dict.fromkeys(api.removeprefix("openai-") for api, _ in group))
        where = "all" if len(apis) == len(APIS) else ", ".join(apis)
        more = f" (+{len(group) - 1})" if len(group) > 1 else ""
        print(f"{name} ({where}): {group[0][1]}{more}")

    totals = Counter(case.name.split("/")[0] for case, _ in results)
    failed = Counter(case.name.split("/")[0] for case, faults in results if faults)
    counts = (f"{it} {total - failed[it]}/{total}" for it, total in totals.items())
    print(f"bodies: passed: {', '.join(counts)}")
    if found:
        rules = Counter(
            rule for _, faults in results for rule in sorted({it.rule for it in faults})
        )
        print(
            "bodies: by rule:",
            ", ".join(f"{rule} {n}" for rule, n in rules.most_common()),
        )
        print(
            f"bodies: {failed.total()} of {len(results)} FAIL; see {folder}/faults.txt"
        )
