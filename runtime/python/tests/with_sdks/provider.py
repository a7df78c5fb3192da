"""Plays a model's provider on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from rig import PATIENCE


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # The tool calls that it asks for, in turn.
        self.wishes = []
        # A stream waits for this after its first words.
        self.go_on = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.go_on.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        self.server.requests.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body)
        )
        is_anthropic = "messages" in self.path
        if self.path.endswith("tokens"):
            self.answer(200, {"input_tokens": 7})
        elif body.get("model") == "echo":
            key = self.headers["Authorization"] or self.headers["x-api-key"]
            self.answer(401, {"error": {"message": f"bad key {key}"}}, Echo=key)
        elif body.get("model") == "moved":
            self.answer(307, {}, Location=f"{self.server.url}/elsewhere")
        elif body.get("stream"):
            self.stream(anthropic_events() if is_anthropic else openai_events())
        elif is_anthropic:
            self.answer(200, MESSAGE | {"content": [{"type": "text", "text": "whole"}]})
        else:
            self.answer(200, {"choices": [{"index": 0, "message": self.reply()}]})

    def reply(self):
        if not self.server.wishes:
            return {"role": "assistant", "content": "whole"}
        name, arguments = self.server.wishes.pop(0)
        function = {"name": name, "arguments": json.dumps(arguments)}
        wish = {"id": name, "type": "function", "function": function}
        return {"role": "assistant", "content": None, "tool_calls": [wish]}

    def answer(self, status, value, kind="application/json", **headers):
        self.send_response(status)
        for name, text in (headers | {"Content-Type": kind}).items():
            self.send_header(name, text)
        self.end_headers()
        if value is not None:
            self.wfile.write(json.dumps(value).encode())

    def stream(self, events):
        self.answer(200, None, "text/event-stream")
        for event in events:
            self.wfile.write(f"{event}\n\n".encode())
            if "first" in event:
                assert self.server.go_on.wait(PATIENCE), "the first words never came through"

    def log_message(self, *_):
        pass


MESSAGE = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
MESSAGE["usage"] = {"input_tokens": 1, "output_tokens": 1}


def openai_events():
    for text in ("first", "second"):
        yield "data: " + json.dumps({"choices": [{"index": 0, "delta": {"content": text}}]})
    yield "data: [DONE]"


def anthropic_events():
    deltas = [{"type": "text_delta", "text": text} for text in ("first", "second")]
    for kind, fields in [
        ("message_start", {"message": MESSAGE}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(("content_block_delta", {"index": 0, "delta": delta}) for delta in deltas),
        ("content_block_stop", {"index": 0}),
        ("message_stop", {}),
    ]:
        yield f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}"
