"""A PostgreSQL server of the test's own, on a socket in its folder."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from rig import WITH_THIS_PROCESS, skip, until

# It refuses to run as root.
NOBODY = 65534
AS_OWNER = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"] if os.geteuid() == 0 else []


class Postgres:
    def __init__(self):
        folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
        if not (initdb := shutil.which("initdb", path=":".join(folders))):
            skip("a release's memory on PostgreSQL", "install the package postgresql")
        self.programs = Path(initdb).parent
        self.folder = tempfile.mkdtemp(prefix="agentsd-pg", dir="/tmp")
        if AS_OWNER:
            os.chown(self.folder, NOBODY, NOBODY)
            # A driver has none of root's privileges.
            os.chmod(self.folder, 0o711)
        self.url = f"postgres://admin@/postgres?host={self.folder}"
        self.run("initdb", "-N", "-A", "trust", "-U", "admin", "-E", "UTF8", "--no-locale", "data")
        serve = self._command("postgres", "-D", "data", "-F", "-h", "", "-k", self.folder)
        self.server = subprocess.Popen(**serve, stderr=subprocess.DEVNULL)
        is_ready = self._command("pg_isready", "-qd", self.url)
        until(lambda: subprocess.call(**is_ready) == 0)

    def sql(self, script):
        self.run("psql", "-Xq", "-v", "ON_ERROR_STOP=1", self.url, input=script)

    def dump(self):
        """Without what only this version of PostgreSQL would say."""
        lines = self.run("pg_dump", "--no-owner", "--inserts", self.url).splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(("--", "SET ", "\\", "\n")))

    def run(self, *words, **options):
        command = self._command(*words) | options
        ran = subprocess.run(**command, capture_output=True, text=True, check=False)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def _command(self, program, *words):
        args = [*WITH_THIS_PROCESS, *AS_OWNER, self.programs / program, *words]
        return {"args": args, "cwd": self.folder, "env": {"PATH": "/usr/bin:/bin"}}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()
        shutil.rmtree(self.folder)
