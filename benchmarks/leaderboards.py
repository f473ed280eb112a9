"""Runs the experiment files that need no trained detector, and gathers their tables in results/leaderboards.md.

python benchmarks/leaderboards.py
"""

import tomllib
from pathlib import Path

import mottrack

HERE = Path(__file__).parent
INTRODUCTION = """# Leaderboards

Written by `python benchmarks/leaderboards.py`. Every tracker has its defaults. `auto` learned from none of these
sets, but they [guided its design](../../docs/auto.md#scores), and that of `plus`.
"""


def main():
    parts = [INTRODUCTION]
    for file in sorted((HERE / "experiments").glob("*.toml")):
        if "detector" not in tomllib.loads(file.read_text()):
            page = mottrack.compare(file).to_markdown(intervals=True)
            table = page.removeprefix("# Leaderboard\n\n").partition("\n## Terms")[0].replace("\n#", "\n##")
            parts.append(f"## [{file.stem}](../experiments/{file.name})\n\n{table}")
    (HERE / "results/leaderboards.md").write_text("\n".join(parts), encoding="utf-8")


if __name__ == "__main__":
    main()
