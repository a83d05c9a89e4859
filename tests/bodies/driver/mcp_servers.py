"""The tool lists of real MCP servers. No tool is called."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from .cases import Case
from .offers import Offer, cases_for
from .samples import samples

PATIENCE_SECONDS = 60
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "promptplan-bodies", "version": "0"},
}
# Arguments that `samples` would not find, such as keys of open objects.
EXAMPLES: dict[str, list[dict[str, Any]]] = {
    "edit_file": [{"path": "a.txt", "edits": [{"oldText": "a", "newText": "b"}]}],
    "git_log": [{"repo_path": ".", "start_timestamp": "yesterday"}],
    "API-post-page": [
        {
            "parent": {"page_id": "a"},
            "properties": {"Due": {"date": {"start": "2026-01-01"}}},
        }
    ],
    "API-query-data-source": [
        {
            "data_source_id": "a",
            "filter": {"property": "Done", "checkbox": {"equals": True}},
        }
    ],
}


def cases(work: Path) -> Iterator[Case]:
    programs = work / "node_modules" / ".bin"
    commands = {
        "filesystem": [str(programs / "mcp-server-filesystem"), "."],
        "git": [sys.executable, "-m", "mcp_server_git"],
        "notion": [str(programs / "notion-mcp-server"), "--transport", "stdio"],
    }
    with ThreadPoolExecutor() as pool:
        lists = list(pool.map(list_tools, commands.values()))
    unknown = EXAMPLES.keys() - {tool["name"] for tools in lists for tool in tools}
    assert not unknown, f"no server has {unknown}"
    for name, tools in zip(commands, lists, strict=True):
        assert tools, f"{name} lists no tools"
        yield from cases_for(f"mcp/{name}", [as_offer(tool) for tool in tools])


def as_offer(tool: dict[str, Any]) -> Offer:
    examples = samples(tool["inputSchema"]) + EXAMPLES.get(tool["name"], [])
    return Offer(tool["name"], tool.get("description"), tool["inputSchema"], examples)


def list_tools(command: list[str]) -> list[dict[str, Any]]:
    # A server gets an empty folder, and none of the caller's tokens.
    environment = {
        "PATH": os.environ["PATH"],
        "DO_NOT_TRACK": "1",
        "OTEL_SDK_DISABLED": "true",
    }
    with (
        tempfile.TemporaryDirectory() as home,
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            command,
            cwd=home,
            env=environment | {"HOME": home},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            encoding="utf-8",
        ) as server,
    ):
        watchdog = threading.Timer(PATIENCE_SECONDS, server.kill)
        watchdog.start()
        try:
            ask(server, "initialize", HELLO)
            send(server, method="notifications/initialized")
            listing = ask(server, "tools/list", {})
        except (EOFError, BrokenPipeError):
            log.seek(0)
            sys.exit(f"bodies: {command} did not answer:\n{log.read()}")
        finally:
            watchdog.cancel()
            server.kill()
    assert not listing.get("nextCursor"), f"{command} lists its tools in pages"
    return list(listing["tools"])


def send(server: subprocess.Popen[str], **message: Any) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)


def ask(server: subprocess.Popen[str], method: str, params: dict[str, Any]) -> Any:
    send(server, id=method, method=method, params=params)
    for line in server.stdout or ():
        message = json.loads(line)
        if message.get("id") == method:
            assert "result" in message, message
            return message["result"]
    raise EOFError
