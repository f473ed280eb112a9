"""How long mottrack takes to start: wall seconds and peak memory of whole processes.

python benchmarks/start_up.py
"""

import os
import subprocess
import sys
import tempfile
import time

FIRST_FRAME = "import mottrack; mottrack.create_tracker('bytetrack').update([[0, 0, 9, 9]], [0.9])"


def measure(*arguments, **environment):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], env=os.environ | environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    commands = {"`--help`": ("-m", "mottrack", "--help"), "`list`": ("-m", "mottrack", "list")}
    commands["Python, to the first tracked frame"] = ("-c", FIRST_FRAME)
    results = {name: sorted(measure(*command) for _ in range(5))[2] for name, command in commands.items()}
    with tempfile.TemporaryDirectory() as empty:
        results["The same on first use, with compilation"] = measure("-c", FIRST_FRAME, NUMBA_CACHE_DIR=empty)
    print("| Start | Seconds | Peak MiB |\n|---|--:|--:|")
    for name, (seconds, memory) in results.items():
        print(f"| {name} | {seconds:.2f} | {memory:.0f} |")


if __name__ == "__main__":
    main()
