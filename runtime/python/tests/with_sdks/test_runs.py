"""`agentsd run` around programs on the real SDKs, from the virtual environment of these tests."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from provider import Provider

from rig import AGENTSD, PATIENCE, REPOSITORY

KEY = f"sk-{secrets.token_hex(16)}"

OPENAI = """
import openai as sdk
client = sdk.OpenAI()
def ask(model="m", **more):
    return client.chat.completions.create(model=model, messages=[], **more)
print(ask().choices[0].message.content)
for chunk in ask(stream=True):
    print(chunk.choices[0].delta.content)
count = lambda: client.responses.input_tokens.count(model="m", input="x")
"""

ANTHROPIC = """
import anthropic as sdk
client = sdk.Anthropic()
def ask(model="m"):
    return client.messages.create(model=model, messages=[], max_tokens=9)
print(ask().content[0].text)
with client.messages.stream(model="m", messages=[], max_tokens=9) as stream:
    for text in stream.text_stream:
        print(text)
count = lambda: client.messages.count_tokens(model="m", messages=[])
"""

THEN = """
try:
    ask("echo")
except sdk.AuthenticationError as error:
    print(error.message, error.response.headers)
print(count().input_tokens)
ask()
"""

# It is given the key backwards, so that it can look for it and yet not hold it.
LOOKS_AROUND = """
import http.client, json, os, socket, sys
key, port, daemon = sys.argv[1][::-1].encode(), int(sys.argv[2]), sys.argv[3]
seen = {"files": 0, "holders": [], "reached": [], "statuses": []}
for folder, folders, files in os.walk("/"):
    installed = ("/usr", "/opt", "/etc", "/nix", "/gnu", "/proc/sys", sys.prefix, sys.base_prefix)
    folders[:] = [it for it in folders if os.path.join(folder, it) not in installed]
    for path in (os.path.join(folder, name) for name in files):
        is_own = folder.startswith("/proc/") and path.endswith(("environ", "cmdline"))
        try:
            if os.path.isfile(path) and (is_own or not path.startswith("/proc/")):
                seen["holders"] += [path] * (key in open(path, "rb").read())
                seen["files"] += 1
        except OSError:
            pass
for family, address in [(socket.AF_INET, ("127.0.0.1", port)), (socket.AF_UNIX, daemon)]:
    seen["reached"] += [address] * (socket.socket(family).connect_ex(address) == 0)
seen["routes"] = open("/proc/net/route").readlines()[1:]
for method, target, model in [
    ("CONNECT", f"127.0.0.1:{port}", "m"),
    ("POST", f"http://127.0.0.1:{port}/elsewhere", "m"),
    ("POST", "/v1/../elsewhere", "m"),
    ("POST", "/v1/%2E%2e/elsewhere", "m"),
    ("POST", "/v1x", "m"),
    ("TRACE", "/v1/chat/completions", "m"),
    ("POST", "/v1/chat/completions", "moved"),
]:
    gateway = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
    body = iter([json.dumps({"model": model}).encode()])
    gateway.request(method, target, body, {"X-Api-Key": os.environ["OPENAI_API_KEY"]})
    seen["statuses"].append(gateway.getresponse().status)
print(json.dumps(seen))
"""


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def start(daemon, tmp_path):
    def start(*words, folder=tmp_path):
        command = [AGENTSD, "--home", daemon.home, "run", "--json", "--runs-dir", tmp_path / "runs"]
        variables = os.environ | {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
        options = {"cwd": folder, "env": variables, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([*command, *words], **options)

    return start


def write_job(folder, kind, url, program):
    model = {"provider": kind, "name": "m", "base_url": url}
    profile = {"kgent": {"schema_version": 1}, "model": model, "profile": {"id": "a", "role": "b"}}
    (folder / "kgent.yaml").write_text(json.dumps(profile | {"runtime": {"max_steps": 3}}))
    (folder / "job.py").write_text(program)
    return ["--prompt", "Do it", "--", sys.executable, "job.py"]


def finish(run, code):
    with run:
        *printed, last = run.stdout.read().splitlines()
    assert run.wait(PATIENCE) == code, last
    return printed, json.loads(last)


def holders_of_the_key(*folders):
    files = (file for folder in folders for file in Path(folder).rglob("*") if file.is_file())
    return [file for file in files if KEY.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("kind", "program", "base", "path"),
    [
        ("openai", OPENAI, "/api/v1", "/api/v1/chat/completions"),
        ("anthropic", ANTHROPIC, "", "/v1/messages"),
    ],
    ids=["openai", "anthropic"],
)
def test_a_stock_sdk_streams_never_sees_the_key_and_is_stopped(
    daemon, provider, start, tmp_path, kind, program, base, path
):
    run = start(*write_job(tmp_path, kind, provider.url + base, program + THEN))
    assert [run.stdout.readline(), run.stdout.readline()] == ["whole\n", "first\n"]
    provider.go_on.set()
    (second, echoed, tokens), result = finish(run, 1)

    assert (second, tokens) == ("second", "7")
    assert "[the key]" in echoed and KEY not in echoed
    assert (result["status"], result["steps"]) == ("failed", 3)
    assert "has had its 3 steps" in result["reason"]
    assert [request.path for request in provider.requests[:-1]] == [path] * 3
    assert {request.headers["Authorization"] for request in provider.requests} == {f"Bearer {KEY}"}
    audit = map(json.loads, Path(result["run_dir"], "audit.jsonl").read_text().splitlines())
    # One refusal, so the SDK did not try again.
    assert [line["outcome"] for line in audit] == ["ok"] * 4 + ["denied"]
    assert holders_of_the_key(tmp_path, daemon.home) == []


def test_the_program_finds_the_key_nowhere_and_reaches_nothing_else(
    daemon, provider, start, tmp_path
):
    words = write_job(tmp_path, "openai", f"{provider.url}/v1", LOOKS_AROUND)
    run = start(*words, KEY[::-1], str(provider.server_port), daemon.home / "agentsd.sock")
    (seen,), result = finish(run, 0)

    seen = json.loads(seen)
    assert seen["files"] > 5 and seen["holders"] == seen["reached"] == seen["routes"] == []
    assert seen["statuses"] == [403] * 6 + [307]
    (request,) = provider.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/chat/completions", KEY)
    assert result["steps"] == 1


def test_the_example_turns_a_table_into_a_report(provider, start):
    example = REPOSITORY / "examples/analyst"
    rows = f"csv.DictReader(open({str(example / 'sales.csv')!r}))"
    code = f"import csv; print(sum(float(row['revenue'] or 0) for row in {rows}))"
    provider.wishes = [
        ("fs_view", {"path": str(example / "skills/csv-report/SKILL.md")}),
        ("proc_run", {"language": "python", "code": code}),
        ("fs_write", {"path": str(example / "sales.csv"), "data": ""}),
        ("fs_write", {"path": "deliverables/report.md", "data": "# Sales\n"}),
    ]
    words = ["--set", f"model.base_url={provider.url}/v1", "--read", "sales.csv"]
    words += ["--prompt", "Report on it", "--", sys.executable, "analyst.py"]
    printed, result = finish(start(*words, folder=example), 0)

    assert (printed[-1], result["status"], result["steps"]) == ("whole", "success", 5)
    archive = Path(result["run_dir"])
    assert (archive / "sandbox/deliverables/report.md").read_text() == "# Sales\n"
    system, user, *rest = provider.requests[-1].body["messages"]
    assert system["content"].startswith((archive / "effective-system-prompt.md").read_text())
    assert user["content"] == "Report on it"
    skill, total, refused, _ = (message["content"] for message in rest[1::2])
    assert "From a CSV file" in skill and "57401.5" in total and refused.startswith("error: ")
