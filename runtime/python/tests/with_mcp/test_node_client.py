"""The official TypeScript client, which gives its server sockets and not pipes."""

import os
import shutil
import subprocess
from pathlib import Path

from rig import AGENTSD, PATIENCE, REPOSITORY, skip

MODULES = os.environ.get("AGENTSD_TESTS_NODE_MODULES") or REPOSITORY / "target/node/node_modules"


def test_a_session(served):
    if not (shutil.which("node") and Path(MODULES, "@modelcontextprotocol/sdk").exists()):
        skip("the TypeScript client of MCP", "install node and npm, and run tests/run")
    script = Path(__file__).with_name("session.cjs")
    command = ["node", script, served.workspace, AGENTSD, "--home", served.home, "mcp"]
    environment = os.environ | {"NODE_PATH": os.path.abspath(MODULES)}
    subprocess.run(command, env=environment, timeout=PATIENCE, check=True)
