"""What each post-processing step adds to a tracker's HOTA, at its defaults.

    python benchmarks/post_processing.py DATA [--tracker bytetrack] [--embedder histogram]

With an embedder, only the set that has pictures is run.
"""

import argparse
from pathlib import Path

from sets import SETS

import mottrack

POSTS = ("interpolate", "smooth", "link", "link+interpolate", "link+interpolate+smooth")
CHOSEN = ("MOT17 val-half, YOLOX", "MOT15, FRCNN", "MOT17, FRCNN", "DanceTrack, YOLOX", "KITTI, RRC")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, metavar="DATA")
    parser.add_argument("--tracker", default="bytetrack")
    parser.add_argument("--embedder")
    arguments = parser.parse_args()
    print(f"| Data | Online | {' | '.join(POSTS)} |\n|---|---|{'---|' * len(POSTS)}")
    for name in ("MOT15, FRCNN",) if arguments.embedder else CHOSEN:
        chosen = SETS[name]
        board = mottrack.compare(
            arguments.root / chosen.data,
            sequences=chosen.sequences,
            split=chosen.split,
            detections=chosen.detections and arguments.root / "detections" / chosen.detections,
            trackers=arguments.tracker,
            embedders=arguments.embedder,
            posts=POSTS,
            controls=False,
            camera="none",
            jobs=0,
        )
        for class_name in dict.fromkeys(row["class"] for row in board):
            hota = {row["post"]: row["HOTA"] for row in board if row["class"] == class_name}
            gains = " | ".join(f"{hota[post] - hota[None]:+.1f}" for post in POSTS)
            print(f"| {name}, {class_name} | {hota[None]:.1f} | {gains} |", flush=True)


if __name__ == "__main__":
    main()
