"""Tracker speed beside the peers: frames per second of CPU time on one thread, all in one run.

    python benchmarks/tracker_speed.py DATA --peers peers/bin/python --install
    python benchmarks/tracker_speed.py DATA --peers peers/bin/python --tracker bytetrack --scene MOT17 --scene 2000
    python benchmarks/tracker_speed.py DATA --costs

DATA holds MOT17/. The crowds and all embeddings are synthetic. Each peer has the options of `tracker_matchups.py`.
"Whole" is `track_sequence`, the creation of the tracker included; the peers have only `update`.
"""

import argparse
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
from identity_vectors import identity_vectors, true_ids
from sets import SETS, load
from tracker_matchups import matchups, stand_ins
from tracker_peers import (
    LIBRARIES,
    Clip,
    Driver,
    PeerProcess,
    add_peer_options,
    frames_per_second,
    print_header,
    print_row,
)

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.engine import Pairs, Values, declare_cost
from mottrack.engine.protocol import inputs_of, needs_of
from mottrack.engine.recipe import Term
from mottrack.engine.sequence import track_sequence
from mottrack.engine.tracker import RecipeTracker
from mottrack_plugins.costs.geometry import iou
from mottrack_plugins.trackers.bytetrack import bytetrack

EMBEDDING_SIZE = 512
CROWD_FRAMES = {"10": 1000, "60": 300, "500": 60, "2000": 30}
SCENES = ("MOT17", *CROWD_FRAMES)


def crowd(objects: int, frames: int) -> BoxTable:
    """Boxes of 24x60 pixels that walk over 3840x2160. One in twenty is missed, and one in ten scores low."""
    rng = np.random.default_rng(objects)
    area = np.array([3840, 2160])
    steps = rng.normal(0, 1.5, (objects, 2)) + rng.normal(0, 0.05, (frames, objects, 2)).cumsum(0)
    places = area - np.abs((rng.uniform(0, area, (objects, 2)) + steps.cumsum(0)) % (2 * area) - area)
    boxes = np.concatenate([places, places + np.array([24, 60])], axis=2) + rng.normal(0, 0.7, (frames, objects, 4))
    frame, ids = np.nonzero(rng.random((frames, objects)) > 0.05)
    scores = np.where(rng.random(len(ids)) < 0.1, rng.uniform(0.2, 0.6, len(ids)), rng.uniform(0.7, 1, len(ids)))
    return BoxTable.from_rows(frames, frame, boxes[frame, ids], scores, ids=ids)


@cache
def scene_clips(root: Path, scene: str) -> list[Clip]:
    if scene in CROWD_FRAMES:
        table = crowd(int(scene), CROWD_FRAMES[scene])
        labelled = [(table, table.ids)]
    else:
        labelled = [(table, true_ids(sequence, table)) for sequence, table in load(root, SETS["MOT17, FRCNN"])]
    return [Clip(t.offsets, t.boxes, t.scores, identity_vectors(ids, EMBEDDING_SIZE)) for t, ids in labelled]


def our_rates(create: partial[RecipeTracker], clips: list[Clip], cap_seconds: float) -> tuple[float, float]:
    """Frames per second through `update`, and over whole sequences. Neither is cut short."""

    def driver() -> Driver:
        return Driver(lambda boxes, scores, vectors: (boxes, scores, None, vectors), create().update, np.asarray)

    tables = [BoxTable(*clip[:3], *np.ones((2, len(clip.boxes)), np.int64)) for clip in clips]
    times: list[float] = []
    while len(times) < 5 and sum(times) < cap_seconds:
        start = time.process_time()
        for table, clip in zip(tables, clips, strict=True):
            track_sequence(create(), table, embeddings=clip.embeddings)
        times.append(time.process_time() - start)
    whole = sum(table.length for table in tables) / min(times)
    return frames_per_second(driver, clips, max(cap_seconds, 3 * len(clips) * min(times))), whole


def compare_trackers(options: argparse.Namespace) -> None:
    peers = options.peers and PeerProcess(options.peers, options.install)
    libraries = (options.library or list(LIBRARIES)) if peers else []
    print_header(
        "Tracker", "Scene", "`update`", "Whole", *libraries, "x best optimal", "x trackforge", "Whole, the same"
    )
    for name in options.tracker or dict.fromkeys(matchup.tracker for matchup in matchups() + stand_ins(False)):
        create = partial(mottrack.create_tracker, name)
        for with_vectors in sorted({"embeddings" in found(create()) for found in (needs_of, inputs_of)}):
            rivals = {
                m.peer.library: m.peer for m in matchups(with_vectors) + stand_ins(with_vectors) if m.tracker == name
            }
            for scene in options.scene or SCENES:
                clips = scene_clips(options.data, scene)
                clips = clips if with_vectors else [clip._replace(embeddings=None) for clip in clips]
                rates = {}
                for library in (library for library in libraries if library in rivals):
                    try:
                        job = frames_per_second, rivals[library], clips, options.cap
                        rates[library] = peers.call(*job, max_seconds=round(4 * options.cap + 2))
                    except TimeoutError:
                        rates[library] = "stopped"
                    except RuntimeError as error:
                        rates[library] = "failed"
                        print(f"{library}, {name}: {error}", file=sys.stderr)
                update, whole = our_rates(create, clips, options.cap)
                measured = {library: rate for library, rate in rates.items() if isinstance(rate, float)}
                greedy, optimal = measured.pop("trackforge", None), max(measured.values(), default=None)
                ratios = optimal and update / optimal, greedy and update / greedy, greedy and whole / greedy
                label = f"{name}, {EMBEDDING_SIZE}-d" if with_vectors else name
                print_row(label, scene, update, whole, *map(rates.get, libraries), *ratios)


def elementwise_iou(pairs: Pairs) -> Values:
    a, b = pairs.track, pairs.detection
    width = np.maximum(np.minimum(a.x2, b.x2) - np.maximum(a.x1, b.x1), 0)
    height = np.maximum(np.minimum(a.y2, b.y2) - np.maximum(a.y1, b.y1), 0)
    return 1 - width * height / (a.area + b.area - width * height)


def height_aware_iou(pairs: Pairs) -> Values:
    return 1 - pairs.iou + 0.1 * np.abs(np.log(pairs.detection.height / pairs.track.height))


@declare_cost(disjoint=1.0)
def called_iou(pairs: Pairs) -> Values:
    return 1 - np.asarray(pairs.iou)


@declare_cost(disjoint=1.0)
def matrix_iou(pairs: Pairs) -> Values:
    a, b = pairs.track.boxes, pairs.detection.boxes
    shared = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(min=0).prod(axis=1)
    return 1 - shared / ((a[:, 2:] - a[:, :2]).prod(axis=1) + (b[:, 2:] - b[:, :2]).prod(axis=1) - shared)


@declare_cost(disjoint=1.0)
def called_matrix_iou(pairs: Pairs) -> Values:
    return np.asarray(matrix_iou(pairs))


PLUGIN_COSTS = {
    "`pairs.iou` plus a height term": height_aware_iou,
    "IoU from coordinates, `disjoint=1`": declare_cost(disjoint=1.0)(elementwise_iou),
    "`np.asarray(pairs.iou)`, `disjoint=1`": called_iou,
    "IoU from (N, 4) matrices, `disjoint=1`": matrix_iou,
    "the same inside `np.asarray`": called_matrix_iou,
}


def compare_costs(options: argparse.Namespace) -> None:
    """ByteTrack with a plugin's cost in its first stage, as a multiple of its time with the built-in `iou`."""
    scenes = options.scene or SCENES
    print_header("Cost", "Runs", *(f"{scene}: `update`, whole" for scene in scenes))
    for label, cost in PLUGIN_COSTS.items():
        creators = [partial(RecipeTracker, bytetrack().with_cost((Term(c, "cost", limit=0.7),))) for c in (iou, cost)]
        cells = []
        for scene in scenes:
            clips = [clip._replace(embeddings=None) for clip in scene_clips(options.data, scene)]
            built_in, plugin = (np.array(our_rates(create, clips, options.cap)) for create in creators)
            cells.append("{:.1f}, {:.1f}".format(*built_in / plugin))
        print_row(label, "called" if creators[1]().program.python_calls else "compiled", *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    add_peer_options(parser)
    parser.add_argument("--tracker", action="append", help="only this one; may be repeated, as may the next two")
    parser.add_argument("--scene", action="append", choices=SCENES, help="MOT17 FRCNN, or the size of a crowd")
    parser.add_argument("--library", action="append", choices=list(LIBRARIES))
    parser.add_argument("--cap", type=float, default=1.0, help="CPU seconds per cell; a peer is stopped at 4 x cap + 2")
    parser.add_argument("--costs", action="store_true", help="time plugin costs instead")
    options = parser.parse_args()
    (compare_costs if options.costs else compare_trackers)(options)


if __name__ == "__main__":
    main()
