import logging
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and third-party weights, which is not part of the project."""
    folder = os.environ.get("MOTTRACK_TEST_DATA")
    if not folder:
        pytest.skip("MOTTRACK_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("MOTTRACK_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def private_log_handlers(monkeypatch):
    """A command sets up printing for its whole process, which here runs other tests too."""
    for name in ("mottrack", "mottrack_plugins"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [])
