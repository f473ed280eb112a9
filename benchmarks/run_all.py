"""Times every feature beside the peers, one script after another. Run it on an idle machine.

    python benchmarks/run_all.py DATA --osnet osnet_x0_25_market1501.pth [--only trackers --only scoring]

The peers get an environment of their own, `--peers`, which is created if it is missing.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from tracker_peers import install

HERE = Path(__file__).parent


def scripts(data, osnet, peers):
    mot15, mot17, peers = data / "MOT15/train", data / "MOT17/train", ["--peers", peers]
    return {
        "start": ["start_up.py"],
        "demo": ["scaling.py", "demo"],
        "trackers": ["tracker_speed.py", data, *peers],
        "costs": ["tracker_speed.py", data, "--costs"],
        "readers": ["reader_speed.py"],
        "scoring": ["scoring.py", "mot17", mot17, *peers],
        "scoring-long": ["scoring.py", "long", mot17, "--only", "TrackEval", "mottrack"],
        "scoring-crowd": ["scoring.py", "crowd", "--only", "TrackEval", "mottrack"],
        "tuning": ["tuning_speed.py", mot17, *peers],
        "embedders": ["embed_speed.py", mot15 / "PETS09-S2L1", "--osnet", osnet],
        "embedders-1080p": ["embed_speed.py", mot17 / "MOT17-11-FRCNN", "--frames=30", "--osnet", osnet],
        "camera": ["camera_motion.py", mot17 / "MOT17-11-FRCNN", *peers],
        "detector": ["detect_and_embed.py", mot15, "--sequences", "TUD-Campus", "--frames=8", "--osnet", osnet],
        "report": ["report_size.py"],
        "cores": ["scaling.py", "cores", mot17],
        "frames": ["scaling.py", "frames", mot17],
        "whole-job": ["whole_job.py", mot17, *peers],
        "embedder-grid": ["embedder_grid.py", data, "--osnet", osnet],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--osnet", type=Path, required=True, help="weights of OSNet x0.25")
    parser.add_argument("--peers", type=Path, default=Path("peers/bin/python"))
    parser.add_argument("--only", action="append", choices=scripts(Path(), None, None))
    arguments = parser.parse_args()
    if not arguments.peers.exists():
        install(arguments.peers)
    failed = []
    for name, (script, *options) in scripts(arguments.data, arguments.osnet, arguments.peers).items():
        if name in (arguments.only or [name]):
            print(f"\n## {name}\n", flush=True)
            if subprocess.run([sys.executable, HERE / script, *options]).returncode:
                failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
