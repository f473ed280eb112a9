import os
import subprocess
import sys


def test_compiled_code_is_kept_under_mottrack_cache_when_nothing_else_is_writable(tmp_path):
    # Files in the place of folders refuse even a user who may write anywhere.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "kernel.py").write_text("from mottrack.jit import cached\nprint(cached()(lambda x: x + 1)(1))\n")
    home, cache = str(tmp_path / "home"), tmp_path / "cache"
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "MOTTRACK_CACHE": str(cache)}
    environment.pop("NUMBA_CACHE_DIR", None)
    run = subprocess.run([sys.executable, tmp_path / "kernel.py"], env=environment, capture_output=True, text=True)
    assert run.stdout == "2\n", run.stderr
    assert list(cache.rglob("*.nbc"))
