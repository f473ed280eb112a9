"""Stops `compare` at random moments, and checks that the next run gives the same bytes as an undisturbed one.

    python benchmarks/interruptions.py [--rounds 10] [--stops 4]

Each round starts with an empty cache and output folder, stops several runs in a row, and then lets two finish side by
side on the shared cache. A limit on the size of files stands in for a full disk. The data is synthetic.
"""

import argparse
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

COMMAND = [
    sys.executable, "-m", "mottrack", "compare", "demo:sequences=2,frames=100,objects=6", "--detector=oracle",
    "--tracker=botsort", "--embedder=histogram", "--post=interpolate", "--jobs=2",
]  # fmt: skip
FAULTS = ("kill -9", "kill -9", "Ctrl-C", "failed write")


def start(folder, out="out", file_bytes=resource.RLIM_INFINITY):
    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, resource.RLIM_INFINITY))

    environment = os.environ | {"MOTTRACK_CACHE": str(folder / "cache")}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, "--out", folder / out], env=environment, preexec_fn=prepare, **pipes)


def finish(run, out):
    errors = run.communicate()[1]
    assert run.returncode == 0, errors
    paths = [*out.glob("leaderboard.*"), out / "evidence.json", *out.glob("tracks/*/*")]
    return {path.relative_to(out): path.read_bytes() for path in paths}


def count_files(folder):
    return sum(len(files) for _, _, files in os.walk(folder))


def disturb(folder, fault, generator, total_files):
    """Moments are drawn by the number of files written, so that none is spent on start-up. Returns whether it hit."""
    run = start(folder, file_bytes=int(10 ** generator.uniform(3, 5.5))) if fault == "failed write" else start(folder)
    if fault != "failed write":
        target = generator.randint(min(count_files(folder) + 1, total_files), total_files)
        while run.poll() is None and count_files(folder) < target:
            time.sleep(0.001)
        run.send_signal(signal.SIGINT if fault == "Ctrl-C" else signal.SIGKILL)
    errors = run.communicate()[1]  # returns only when the workers have gone too
    assert "Traceback" not in errors, errors
    return run.returncode != 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in (("rounds", 10), ("stops", 4), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    generator, hits = random.Random(arguments.seed), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        clean = Path(scratch, "clean")
        expected, total_files = finish(start(clean), clean / "out"), count_files(clean)
        for number in range(arguments.rounds):
            folder = Path(scratch, str(number))
            for fault in generator.choices(FAULTS, k=arguments.stops):
                hits[fault] += disturb(folder, fault, generator, total_files)
            runs = {out: start(folder, out) for out in ("out", "beside")}
            assert all(finish(run, folder / out) == expected for out, run in runs.items()), (
                f"round {number + 1} differs"
            )
            print(f"Round {number + 1}: identical. Runs stopped so far: {dict(hits)}", flush=True)


if __name__ == "__main__":
    main()
