"""The frame loop: runs a recipe's program over frames until it is done or needs Python."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, int64, typeof, types

from mottrack.engine.kernels import adaptation, appearance, assignment, candidates, lifecycle, overlap
from mottrack.engine.kernels.arithmetic import evaluate
from mottrack.engine.kernels.jit import entry_point, source_version
from mottrack.engine.kernels.layout import (
    DETECTION_COLUMNS,
    INSTRUCTION,
    NO_FRAMES,
    PAIR,
    TRACK_COLUMNS,
    Array,
    Frames,
    State,
    empty_state,
)
from mottrack.engine.kernels.operations import Op, Pause


def _advance(version: int) -> Callable[..., int]:
    def advance(program: Array, state: State, frames: Frames) -> int:
        assert version >= 0  # see `source_version`
        scene, settings, registers, vectors = state.scene[0], state.settings[0], state.registers, state.vectors
        track_integers = state.tracks.view(np.int64)
        box_floats, box_integers = state.detections.view(np.float64), state.detections.view(np.int64)
        all_pairs, all_tracks, all_boxes, memory = state.pairs, state.tracks, state.detections, state.memory
        while True:
            if program[scene.step].operation <= Op.CALL:
                scene.step = evaluate(
                    program,
                    scene,
                    all_pairs,
                    all_tracks,
                    all_boxes,
                    registers,
                    vectors,
                    memory,
                    state.networks,
                    state.scene,
                )
            step = program[scene.step]
            op, count, a, b = step.operation, scene.pairs, step.a, step.b
            pairs, tracks, detections = all_pairs[:count], all_tracks[: scene.tracks], all_boxes[: scene.detections]
            if op == Op.CHECK:
                return Pause.BAD_COST.value
            elif op == Op.CALL:
                return Pause.CALL.value
            elif op == Op.LOAD:
                if scene.cursor == len(frames.offsets) - 1:
                    return Pause.DONE.value
                scene.detail = scene.tracks + frames.offsets[scene.cursor + 1] - frames.offsets[scene.cursor]
                if scene.detail >= len(all_tracks) or scene.shown + scene.detail > len(state.shown_floats):
                    return Pause.MORE_ROOM.value
                scene.detail = lifecycle.load(scene, frames, all_boxes, vectors)
                if scene.detail >= 0:
                    return Pause.BAD_ROW.value
                overlap.sort_edges(state.edges, all_boxes[: scene.detections])
            elif op == Op.PREDICT:
                lifecycle.predict(scene, tracks, frames.warps, settings)
            elif op == Op.RATE_SCORES:
                adaptation.rate_scores(scene, detections)
            elif op == Op.LIST_TRACKS:
                scene.pairs = candidates.list_tracks(all_pairs, tracks, b)
            elif op == Op.LIST_DETECTIONS:
                scene.pairs = candidates.list_detections(all_pairs, detections, b)
            elif op == Op.LIST_PAIRS:
                scene.detail = candidates.list_pairs(
                    all_pairs, tracks, detections, state.edges[: len(detections)], step
                )
                if scene.detail > len(all_pairs):
                    return Pause.MORE_PAIRS.value
                scene.pairs = scene.detail
            elif op == Op.LIST_MATCHES:
                scene.pairs = candidates.list_matches(all_pairs, tracks)
            elif op == Op.KEEP:
                scene.pairs = candidates.keep(pairs, registers[a])
            elif op == Op.SET_TRACK:  # every field that a recipe sets on tracks is a flag
                for i in range(count):
                    track_integers[pairs[i].track * TRACK_COLUMNS + b] = registers[a, i] != 0.0
            elif op == Op.SET_DETECTION:
                for i in range(count):
                    at = pairs[i].detection * DETECTION_COLUMNS + b
                    if step.c:
                        box_integers[at] = registers[a, i] != 0.0
                    else:
                        box_floats[at] = registers[a, i]
            elif op == Op.SET_AFFINITY:
                for i in range(len(detections)):
                    detections[i].affinity = 0.0
                for i in range(count):
                    detection = detections[pairs[i].detection]
                    detection.affinity = max(detection.affinity, registers[a, i])
            elif op == Op.ASSIGN:
                scene.pairs, scene.contested = assignment.assign(pairs, tracks, detections, b, step.x, registers)
                if scene.contested:
                    return Pause.CONTESTED.value
            elif op == Op.ACCEPT:
                for i in range(count):
                    if not registers[a, i]:
                        tracks[pairs[i].track].match = detections[pairs[i].detection].match = -1
            elif op == Op.LEARN_DISTANCES:
                appearance.learn_distances(scene, tracks, detections, vectors, memory)
            elif op == Op.UPDATE:
                lifecycle.update(scene, tracks, detections, vectors, memory, settings)
            elif op == Op.LEARN_SCORES:
                adaptation.learn_scores(scene, tracks, detections)
            elif op == Op.MEASURE_DETECTIONS:
                overlap.measure_detections(detections, state.edges[: len(detections)])
            elif op == Op.START:
                lifecycle.start(scene, pairs, all_tracks, detections, vectors, memory, settings)
            elif op == Op.LEARN_LIMIT:
                appearance.learn_limit(scene, detections, vectors, step.x)
            elif op == Op.MEASURE_TRACKS:
                overlap.measure_tracks(tracks, detections, state.edges[: len(detections)])
            elif op == Op.RETIRE:  # the last row is never used, so it stays blank
                scene.tracks = lifecycle.retire(tracks, detections, registers[a], all_tracks[-1])
            elif op == Op.SHOW:
                lifecycle.show(
                    scene, tracks, detections, registers[a], settings, state.shown_integers, state.shown_floats
                )
            elif op == Op.END:
                for i in range(len(detections)):
                    scene.ignored_boxes += not detections[i].considered
                scene.seen_boxes += len(detections)
                scene.frame, scene.cursor, scene.step = scene.frame + 1, scene.cursor + 1, -1
            else:
                return Pause.DONE.value
            scene.step += 1

    return advance


def _contested_blocks(version: int) -> Callable[..., Any]:
    def contested_blocks(pairs: Array, count: int, tracks: int, detections: int) -> tuple[Array, Array, Array]:
        assert version >= 0
        return assignment.contested_blocks(pairs[:count], tracks, detections)

    return contested_blocks


@cache
def entry_points() -> tuple[Callable[..., int], Callable[..., Any]]:
    """The compiled `advance` and `contested_blocks`."""
    version, state, frames = source_version(), empty_state(), NO_FRAMES
    program, pairs = (types.Array(from_dtype(dtype), 1, "C") for dtype in (INSTRUCTION, PAIR))
    return (
        entry_point(_advance(version), (program, typeof(state), typeof(frames))),
        entry_point(_contested_blocks(version), (pairs, int64, int64, int64), _nrt=True),
    )
