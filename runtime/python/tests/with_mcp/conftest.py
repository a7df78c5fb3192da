import pytest

from rig import LAB, Daemon


@pytest.fixture(scope="session")
def served():
    """With the plugin `lab`, and a call that needs approval."""
    with Daemon(LAB.replace("deny: [fs.delete]", "ask: [fs.delete]")) as daemon:
        yield daemon.start()
