"""A stand-in for four providers' APIs on loopback, which gives scripted replies and keeps what it was sent.

Python's tests use `Provider`. Node's run `provider.py BINARY`, which prints its address and ends with its standard input:

    POST /reset          forgets the requests. The body may be a list of replies, to give in place of the scenario's
    GET  /requests       the requests, each with its `path`, `headers` and `body`
    GET  /faults/MODEL   what is wrong with them, as a run of the scenario on that model
"""

import json
import sys
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import replies
import scenario
from replies import Json, Reply

_APIS = {
    "messages": "anthropic",
    "responses": "openai-responses",
    "completions": "openai-chat",
}


class Provider(ThreadingHTTPServer):
    def __init__(self, binary: str, script: Sequence[Reply] = scenario.REPLIES) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.binary, self.script = binary, script
        self.requests: list[Json] = []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def bodies(self) -> list[Json]:
        return [request["body"] for request in self.requests]

    def faults(self, model: str) -> list[str]:
        return scenario.faults(self.binary, model, self.bodies)

    def server_close(self) -> None:
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Provider

    def do_GET(self) -> None:
        model = self.path.removeprefix("/faults/")
        self._send_json(
            self.server.requests
            if self.path == "/requests"
            else self.server.faults(model)
        )

    def do_POST(self) -> None:
        provider = self.server
        body = json.loads(
            self.rfile.read(int(self.headers["content-length"])) or "null"
        )
        if self.path == "/reset":
            provider.requests = []
            provider.script = [
                Reply(number, **it) for number, it in enumerate(body or [], start=1)
            ] or scenario.REPLIES
            return self._send_json(None)
        headers = {name.lower(): value for name, value in self.headers.items()}
        provider.requests.append({"path": self.path, "headers": headers, "body": body})
        if len(provider.requests) > len(provider.script):
            return self.send_error(400, "the script has no more replies")
        action = self.path.partition("?")[0].rpartition("/")[2]
        api = _APIS.get(action, "bedrock")
        whole = replies.WRITERS[api](
            provider.script[len(provider.requests) - 1], body.get("model", "")
        )
        if body.get("stream") or action == "converse-stream":
            return self._send(*replies.stream(api, whole))
        return self._send_json(whole)

    def _send_json(self, value: object) -> None:
        self._send("application/json", json.dumps(value).encode())

    def _send(self, content_type: str, content: bytes) -> None:
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: Any) -> None:
        pass


if __name__ == "__main__":
    with Provider(sys.argv[1]) as served:
        print(served.url, flush=True)
        sys.stdin.read()
