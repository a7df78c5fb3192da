import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rig import REPOSITORY, Daemon

EXAMPLES = REPOSITORY / "examples"

WISHES = [
    ("fs_write", '{"path": "by-agent.txt", "data": "one\\ntwo\\n"}'),
    ("proc_run", '{"language": "sh", "code": "wc -l < by-agent.txt"}'),
    ("fs_delete", '{"path": "by-agent.txt"}'),
    ("fs_read", "{not json"),
    ("lab_numbers", '{"tag": "endless"}'),
]


def test_the_agent_uses_the_tools_of_its_grant(daemon):
    requests = []

    class Model(BaseHTTPRequestHandler):
        """It follows a script."""

        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            message = {"role": "assistant", "content": "2 lines\x1b[2J"}
            if len(requests) <= len(WISHES):
                name, arguments = WISHES[len(requests) - 1]
                wish = {"id": name, "function": {"name": name, "arguments": arguments}}
                message = {"role": "assistant", "content": None, "tool_calls": [wish]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())

    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"MODEL": "m", "MODEL_URL": f"http://127.0.0.1:{model.server_port}/v1"}
        variables |= {"AGENTSD_HOME": str(daemon.home), "no_proxy": "*", "MODEL_KEY": ""}
        command = [sys.executable, EXAMPLES / "agent.py", "Count the lines"]
        answer = subprocess.check_output(command, env=os.environ | variables, encoding="utf-8")
        model.shutdown()

    assert answer == "2 lines\ufffd[2J\n"
    assert (daemon.workspace / "by-agent.txt").read_text() == "one\ntwo\n"
    tools = [tool["function"]["name"] for tool in requests[0]["tools"]]
    assert "fs_write" in tools and "fs_delete" not in tools
    outcomes = {m["tool_call_id"]: m["content"] for m in requests[-1]["messages"][3::2]}
    assert '"stdout": "2\\n"' in outcomes["proc_run"]
    assert outcomes["fs_delete"].startswith("error: ") and outcomes["fs_read"].startswith("error: ")
    assert outcomes["lab_numbers"].endswith("[cut off]")


def test_the_plugin_keeps_each_agents_notes_through_a_crash():
    config = f"""
drivers:
  notes: {{command: ["{sys.executable}", "{EXAMPLES / "notes.py"}"], agent: archive}}
agents:
  archive: {{allow: [memory.*]}}
  default: {{allow: [notes.*]}}
  other: {{allow: [notes.*]}}
"""
    titles = [f"{number:02}" for number in range(50)]
    with Daemon(config) as daemon, daemon.start().connect() as kernel:
        for title in titles:
            kernel.call("notes.put", title=title, text="Buy milk")
        kernel.call("notes.put", title="work", text="Write tests")
        with pytest.raises(ValueError, match="`title` is empty"):
            kernel.call("notes.put", title="", text="")
        found = kernel.with_options(window=1).stream("notes.find", word="MILK")
        first = next(found)
        daemon.kill_driver("notes")
        assert [note.title for note in [first, *found]] == titles
        with daemon.connect("other") as other:
            assert list(other.stream("notes.find")) == []
