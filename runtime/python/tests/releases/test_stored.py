import json

import pytest

from . import assert_holds, each_release, questions, stored
from .postgres import Postgres


@each_release
def test_its_home_opens_whole(release):
    folder = release / "stored"
    with stored.open_home(folder) as site:
        assert_holds(
            *stored.repeat_the_last_write(site, {}, folder / "home.repeat.jsonl"), "repeat"
        )
        questions.check(folder / "home.jsonl", site.start())


@each_release
def test_its_backup_is_restored_whole(release):
    with stored.open_backup(release / "stored") as site:
        questions.check(release / "stored/backup.jsonl", site.start())


@each_release
def test_its_database_opens_whole(release):
    folder = release / "stored"
    with Postgres() as server, stored.site_on(server).give_tokens(*stored.AGENTS) as site:
        server.sql((folder / "postgres.sql").read_text())
        # A receipt lasts a week.
        server.sql("UPDATE agentsd_memory.receipts SET at = now()")
        repeat = folder / "postgres.repeat.jsonl"
        assert_holds(*stored.repeat_the_last_write(site, stored.ON_POSTGRES, repeat), "repeat")
        questions.check(folder / "postgres.jsonl", site.start())


@each_release
def test_its_export_is_imported_whole_and_a_newer_one_not_at_all(release):
    text = (release / "stored/export.jsonl").read_text()
    with stored.site_on(None).start() as site:
        newer = text + '{"novelty": 1, "format": 999}\n'
        refused = site.run("memory", "import", "--agent", "ada", input=newer)
        assert refused.returncode == 1 and "format 999" in refused.stderr, refused.stderr
        assert site.output("memory", "export", "--agent", "ada") == ""

        site.output("memory", "import", "--agent", "ada", input=text)
        again = site.output("memory", "export", "--agent", "ada")
    old, new = ([json.loads(line) for line in it.splitlines()] for it in (text, again))
    for line in old:
        # It is stored as a ttl, a moment after it was read.
        if "expires" in line:
            line["expires"] = pytest.approx(line["expires"], abs=60)
    assert_holds(new, old, "export")
