"""Writes the folder of a new release. `tests/freeze` runs this."""

import gzip
import re
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from rig import REPOSITORY

from . import FIXTURES, handover, settings, stored, surface, wire


def freeze(release):
    if not re.fullmatch(r"\d+(\.\d+)+", release):
        sys.exit(f"{release!r} is no release; write it as in 0.2")
    if (FIXTURES / release).exists():
        sys.exit(f"{FIXTURES / release} exists, and what a release has promised is never rewritten")
    with tempfile.TemporaryDirectory() as draft:
        for part in (surface, settings, wire, stored, handover):
            part.write(Path(draft))
        refuse_traces(Path(draft))
        shutil.copytree(draft, FIXTURES / release)
    (FIXTURES / release).chmod(0o755)
    print(f"wrote {FIXTURES / release}")


def refuse_traces(folder):
    """Nothing of this machine may be committed."""
    traces = {str(REPOSITORY), f"{Path.home()}/", sys.prefix, socket.gethostname()}
    for file in filter(Path.is_file, folder.rglob("*")):
        data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        # A name of a few letters turns up by chance.
        for trace in (it.encode() for it in traces - {"localhost"} if len(it) > 4):
            if re.search(rb"(?<!\w)%b(?!\w)|%b" % (re.escape(trace), trace.hex().encode()), data):
                sys.exit(f"{file.relative_to(folder)} would hold {trace.decode()!r}")


freeze(*sys.argv[1:])
