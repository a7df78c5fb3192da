"""What users keep: a home, its backup, an export, and a database."""

import gzip
import io
import json
import tarfile
import time

import msgpack

from rig import AGENTSD, until

from . import load_rows, questions, save, save_rows, settings
from .postgres import Postgres
from .programs import Driver, Site
from .questions import call, command

AGENTS = {name: {"allow": ["memory.*", "timer.*"], "scopes": ["team"]} for name in ("ada", "bob")}
ON_POSTGRES = {"postgres_url_env": "MEMORY_URL"}
# The longest ttl is a century.
NINETY_YEARS = 90 * 365 * 86_400
# The index takes up a write after a quarter of a second.
BEFORE_INDEXING, AFTER_INDEXING = 0.2, 2

VALUES = {
    "bytes": b"\x00\xff",
    "kinds": [None, True, -1, 2**64 - 1, 0.5, {"nested": {"é": "日本語"}}],
    "odd": [float("inf"), {1: "not text"}, msgpack.ExtType(5, b"x")],
    "note/cat": "The cats were running through the Café",
    "note/dog": "A dog sleeps",
}
JOB = """
mkdir -p deliverables; echo Done >deliverables/report.md
"$1" call memory.write key=staged value=waiting
"$1" call memory.write key=staged value=shared scope=team
"$1" call memory.delete key=note/dog
"""


def write(folder):
    folder = folder / "stored"
    with site_on(None).give_tokens(*AGENTS).start() as site:
        run = _fill_memory(site, folder)
        _fill_timers(site)
        site.kill_driver("timer")
        site.output("memory", "export", "--agent", "ada", folder / "export.jsonl")
        site.output("backup", "backup.tar")
        save(folder / "backup.tar.gz", _packed((site.home / "backup.tar").read_bytes()))
        site.stop()
        _crash_after_a_write(site, {}, folder / "home.repeat.jsonl")
        save(folder / "home.tar.gz", _archive(site.home, "state", "runs", "skills"))

    with open_home(folder) as site:
        records = [_records(site, kind) for kind in ("audit", "events", "logs")]
        asked = [*records, *_of_memory(run), *OF_TIMERS, *_of_runs(run), _search("pending")]
        questions.record(folder / "home.jsonl", site.start(), asked)
    with open_backup(folder) as site:
        records = [_records(site, kind) for kind in ("audit", "events")]
        asked = [*records, *_of_memory(run), *OF_TIMERS]
        questions.record(folder / "backup.jsonl", site.start(), asked)

    with Postgres() as server, site_on(server).give_tokens(*AGENTS).start() as site:
        run = _fill_memory(site, folder)
        site.stop()
        _crash_after_a_write(site, ON_POSTGRES, folder / "postgres.repeat.jsonl")
        save(folder / "postgres.sql", server.dump())
        accept = call("memory.accept", {"candidate": run}, "operator")
        asked = [*_of_memory(run), accept, call("memory.read", {"key": "staged"})]
        questions.record(folder / "postgres.jsonl", site.start(), [*asked, _search("pending")])


def site_on(server):
    drivers = {"memory": {"settings": ON_POSTGRES}} if server else {}
    variables = {"MEMORY_URL": server.url} if server else {}
    return Site({"agents": AGENTS, "drivers": drivers}, MODEL_KEY="sample-key", **variables)


def open_home(folder):
    site = site_on(None)
    with tarfile.open(folder / "home.tar.gz") as archive:
        # Python 3.11 has no filters before its fifth release.
        archive.extraction_filter = getattr(tarfile, "tar_filter", None)
        archive.extractall(site.home)
    return site


def open_backup(folder):
    site = Site()
    (site.home / "backup.tar").write_bytes(gzip.decompress((folder / "backup.tar.gz").read_bytes()))
    site.output("restore", "backup.tar")
    return site


def _fill_memory(site, folder):
    """Gives the id of a run whose changes wait."""
    folder.mkdir(exist_ok=True)
    with site.connect("ada") as ada, site.connect("bob") as bob:
        for key, value in VALUES.items():
            ada.memory.write(key, value)
        for key in ("rewritten", "deleted") * 2:
            ada.memory.write(key, "an obsolete draft")
        ada.memory.write("lease", 1, ttl=NINETY_YEARS)
        ada.memory.write("expired", "obsolete", ttl=0.01)
        bob.memory.write("note/cat", "Bob's own")
        bob.memory.write("news", "shared cats", scope="team")
        # So that these take back what a segment holds.
        time.sleep(AFTER_INDEXING)
        ada.memory.write("rewritten", "the final text")
        ada.memory.delete("deleted")
        time.sleep(AFTER_INDEXING)
    settings.furnish(site, folder.parent / "settings")
    (site.home / "job.sh").write_text(JOB)
    line = ["run", "--json", "--prompt", "Do it", "--", "sh", "job.sh", AGENTSD]
    rejected, waiting = (json.loads(site.output(*line).splitlines()[-1])["run_id"] for _ in "12")
    site.output("runs", "reject", rejected)
    return waiting


def _fill_timers(site):
    with site.connect("ada") as ada:
        ada.timer.once(at="2199-01-01T00:00:00Z", callback="once", payload=b"\xff")
        ada.timer.cron("0 0 9 1 6 * 2199", "cron", payload={"a": 1}, zone="Europe/Paris")
        with ada.timer.events() as events:
            for callback in ("acknowledged", "unread"):
                ada.timer.once(delay=0, callback=callback, payload=[callback])
            ada.timer.ack(next(events).seq)
        until(lambda: len(ada.timer.list().timers) == 2)


def _crash_after_a_write(site, driver_settings, file):
    """Leaves a store that was not closed, with a receipt, and a write that is not yet indexed."""
    args, context = {"key": "last", "value": "pending words"}, {"key": "the-last-call"}
    with Driver(site, "memory") as driver:
        driver.start(**driver_settings)
        time.sleep(AFTER_INDEXING)
        began = time.monotonic()
        result = driver.call("memory.write", args, context)
    assert time.monotonic() - began < BEFORE_INDEXING, "the machine is too busy; try again"
    save_rows(file, [{"args": args, "context": context | {"attempt": 2}, "result": result}])


def repeat_the_last_write(site, driver_settings, file):
    [repeat] = load_rows(file)
    with Driver(site, "memory") as driver:
        assert driver.start(**driver_settings)[0] == "ok"
        return driver.call("memory.write", repeat["args"], repeat["context"]), repeat["result"]


def _of_memory(run):
    return [
        command("memory export --agent ada"),
        command("memory export --agent bob"),
        command("memory export --agent ada --scope team"),
        call("memory.read", {"key": "rewritten"}),
        *map(_search, ("cat runs cafe", "日本語", "final", "obsolete")),
        call("memory.candidates", {"candidate": run}, "operator"),
        # Its versions go on from where they were.
        call("memory.write", {"key": "deleted", "value": 1}),
    ]


def _search(query):
    return call("memory.search", {"query": query}, only=["results", "key"])


OF_TIMERS = [
    call("timer.list"),
    call("timer.events", first=1),
    call("timer.count", agent="operator"),
]


def _of_runs(run):
    return [
        command("runs list --json"),
        command(f"runs show {run} --json"),
        command(
            f"run --config runs/{run}/config.yaml --prompt x --dry-run --json "
            "--set skills.paths=[skills] --sandbox work",
            only=["status", "fingerprint"],
        ),
        command(f"runs accept {run} --json"),
        call("memory.read", {"key": "staged", "scope": "team"}),
    ]


def _records(site, kind):
    files = [file for file in (site.home / "state" / kind).rglob("*") if file.is_file()]
    count = sum(len(file.read_bytes().splitlines()) for file in files)
    assert count, f"there are no {kind}"
    return command(f"{kind} --json --since 2020-01-01", first=count)


def _archive(home, *names):
    def nobodys(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        # The links name a daemon that is gone.
        return None if entry.issym() else entry

    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as file:
        for name in names:
            file.add(home / name, name, filter=nobodys)
    return _packed(data.getvalue())


def _packed(data):
    return gzip.compress(data, mtime=0)
