"""HOTA of each recipe beside the peers' versions of it, on the same inputs.

    python benchmarks/tracker_parity.py DATA --peers peers/bin/python --install
    python benchmarks/tracker_parity.py DATA --peers peers/bin/python --tracker ocsort --set "DanceTrack, YOLOX"

A set with pictures throughout runs with embeddings, and any other on boxes alone. Every tracker is told 30 frames a
second, which some peers cannot change, and gets no camera motion. The options are in `tracker_matchups.py`.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from sets import SETS, load
from tracker_matchups import Matchup, matchups
from tracker_peers import Clip, PeerProcess, add_peer_options, print_header, print_row, tracks_of

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.engine import DEEPSORT_MOTION, Recipe, confirm_by_hits
from mottrack.engine.protocol import inputs_of, needs_of
from mottrack.engine.sequence import track_sequence
from mottrack.engine.tracker import RecipeTracker
from mottrack.pipeline.extract import embed_boxes
from mottrack.scoring.matcher import Scorer

Inputs = list[tuple[Sequence, BoxTable, np.ndarray | None]]


def like_trackforge(recipe: Recipe, lost_seconds: float) -> Recipe:
    """Greedy matching, DeepSORT's filter, and tracks that stay confirmed after a miss."""
    return replace(
        recipe,
        stages=tuple(replace(stage, solver="iterative") for stage in recipe.stages),
        motion=replace(DEEPSORT_MOTION, replay=recipe.motion.replay),
        lifecycle=confirm_by_hits(3, lost_seconds, trust_first_frame=False),
    )


def like_roboflow(recipe: Recipe, hits: int, lost_seconds: float) -> Recipe:
    """Tracks stay confirmed and are shown at their detections. Any track may take any weak box that it overlaps."""
    first, *later = recipe.stages
    stages = (replace(first, tracks=None), *([replace(first, tracks=None, detections=None)] if later else []))
    lifecycle = confirm_by_hits(hits, lost_seconds, trust_first_frame=False, show_detections=True)
    return replace(recipe, stages=stages, lifecycle=lifecycle)


# Where a peer departs from the paper, these changes to the recipe test whether that accounts for its score.
IMITATIONS = {
    ("sort", "trackers"): partial(like_roboflow, hits=3, lost_seconds=1 / 30),
    ("bytetrack", "trackers"): partial(like_roboflow, hits=2, lost_seconds=1.0),
    ("sort", "trackforge"): partial(like_trackforge, lost_seconds=1 / 30),
    ("ocsort", "trackforge"): partial(like_trackforge, lost_seconds=1.0),
}


def load_inputs(root: Path, name: str, embedder: str) -> Inputs:
    loaded = load(root, SETS[name])
    with_pictures = all(sequence.pictures for sequence, _ in loaded)
    inputs = []
    for sequence, table in loaded:
        table = table.select((table.boxes[:, 2:] > table.boxes[:, :2]).all(axis=1))  # the peers refuse the others
        inputs.append((sequence, table, embed_boxes(sequence, table, [embedder])[0] if with_pictures else None))
    return inputs


def hota(inputs: Inputs, tracks: list[BoxTable]) -> float:
    scored = (Scorer(sequence).hota_counts(table) for (sequence, *_), table in zip(inputs, tracks, strict=True))
    return sum(counts for by_class in scored for counts in by_class.values()).hota


def our_tracks(recipe: Recipe, inputs: Inputs) -> list[BoxTable]:
    return [track_sequence(RecipeTracker(recipe), table, embeddings=vectors) for _, table, vectors in inputs]


def peer_tracks(peers: PeerProcess, matchup: Matchup, inputs: Inputs) -> list[BoxTable]:
    tracks = []
    for sequence, table, vectors in inputs:
        vectors = vectors if "embeddings" in inputs_of(mottrack.create_tracker(matchup.tracker)) else None
        found = peers.call(tracks_of, matchup.peer, Clip(table.offsets, table.boxes, table.scores, vectors))
        frames, rows = np.repeat(range(table.length), [len(rows) for rows in found]), np.concatenate(found)
        tracks.append(
            BoxTable.from_rows(table.length, frames, rows[:, 1:], 1.0, sequence.scored_classes[0], rows[:, 0])
        )
    return tracks


def compare(peers: PeerProcess, matchup: Matchup, inputs: Inputs) -> str:
    """Ours / theirs, then in brackets ours when it imitates the peer."""
    recipe = mottrack.load_registry().choose("tracker", matchup.spec).create(fps=30)
    cell = f"{hota(inputs, our_tracks(recipe, inputs)):.2f} / {hota(inputs, peer_tracks(peers, matchup, inputs)):.2f}"
    imitate = IMITATIONS.get((matchup.tracker, matchup.peer.library))
    return f"{cell} ({hota(inputs, our_tracks(imitate(recipe), inputs)):.2f})" if imitate else cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    add_peer_options(parser, required=True)
    parser.add_argument("--set", action="append", choices=[name for name in SETS if "KITTI" not in name])
    parser.add_argument("--tracker", action="append", help="only this one; may be repeated")
    parser.add_argument("--embedder", default="histogram")
    options = parser.parse_args()
    peers = PeerProcess(options.peers, options.install)
    rows: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    names = options.set or ("MOT15, FRCNN", "MOT17 val-half, YOLOX")
    for name in names:
        inputs = load_inputs(options.data, name, options.embedder)
        with_vectors = inputs[0][2] is not None
        for matchup in matchups(with_vectors):
            runs = with_vectors or "embeddings" not in needs_of(mottrack.create_tracker(matchup.tracker))
            if runs and matchup.tracker in (options.tracker or [matchup.tracker]):
                rows[matchup.spec, matchup.peer.library][name] = cell = compare(peers, matchup, inputs)
                print(name, matchup.spec, matchup.peer.library, cell, sep="; ", file=sys.stderr)
    print_header("Recipe", "Peer", *names)
    for (spec, library), cells in sorted(rows.items()):
        print_row(f"`{spec}`", library, *map(cells.get, names))


if __name__ == "__main__":
    main()
