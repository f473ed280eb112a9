import importlib
import sys

import pytest

from mottrack.plugin.sources import source_digest

FILES = {
    "kit/__init__.py": "",
    "kit/main.py": "from . import near\nimport numpy\ndef make():\n  from kit.deep.late import x\n  import loose\n",
    "kit/near.py": "try:\n    from .deep import far\nexcept ImportError:\n    pass\n",
    "kit/deep/__init__.py": "",
    "kit/deep/far.py": "",
    "kit/deep/late.py": "x = 1\n",
    "kit/unrelated.py": "",
    "loose.py": "",
}


@pytest.mark.parametrize("edited", [name for name in FILES if name != "kit/__init__.py"])
def test_it_follows_exactly_what_is_imported(tmp_path, monkeypatch, edited):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        make = importlib.import_module("kit.main").make
        before = source_digest(make)
        (tmp_path / edited).write_text(FILES[edited] + "y = 2\n")
        assert (source_digest(make) == before) == (edited == "kit/unrelated.py")
        assert "loose" not in sys.modules
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "kit"]:
            del sys.modules[name]
