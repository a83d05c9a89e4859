"""Checks a request body against its API's types and rules. Nothing is sent."""

import argparse
import json
import sys
from pathlib import Path

from validator import APIS, validate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("api", choices=APIS)
    parser.add_argument("file", type=Path)
    parser.add_argument("--model", help="the model's id, if the body does not name it")
    arguments = parser.parse_args()
    try:
        body = json.loads(arguments.file.read_bytes())
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.file}: {error}")
    faults = validate(arguments.api, body, arguments.model)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
