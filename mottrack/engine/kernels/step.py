"""The frame loop: runs a recipe's program over frames until it is done or needs Python."""

import numpy as np

from mottrack.engine.kernels import appearance, assignment, candidates, lifecycle, overlap
from mottrack.engine.kernels.arithmetic import evaluate
from mottrack.engine.kernels.jit import call_address
from mottrack.engine.kernels.layout import SCENE, SCENE_WORDS, Array, Frames, State
from mottrack.engine.kernels.operations import Op, Pause


def advance(program: Array, state: State, frames: Frames, all_tracks: Array, all_boxes: Array) -> int:
    """The last two are views of the records that start each row of the state's tracks and detections."""
    scene_words, track_words, box_words = state.scene, state.tracks, state.detections
    scene, box_floats = scene_words[0][:SCENE_WORDS].view(SCENE)[0], box_words.view(np.float64)
    all_pairs, registers, vectors, memory = state.pairs, state.registers, state.vectors, state.memory
    while True:
        if program[scene.step].operation <= Op.CALL:
            scene.step = evaluate(
                program, scene, all_pairs, all_tracks, all_boxes, registers, vectors, memory, state.networks,
                track_words, box_words, scene_words,
            )  # fmt: skip
        step = program[scene.step]
        op, count, a, b = step.operation, scene.pairs, step.a, step.b
        pairs, tracks, detections = all_pairs[:count], all_tracks[: scene.tracks], all_boxes[: scene.detections]
        if op == Op.CHECK:
            return Pause.BAD_COST.value
        elif op == Op.CALL:
            return Pause.CALL.value
        elif op == Op.RUN:
            if not b:
                return Pause.RUN.value
            scene.detail = registers.shape[1]
            if not call_address(b, (track_words, box_words, scene_words, all_pairs, registers[step.out])):
                return Pause.FAILED.value
        elif op == Op.LOAD:
            if scene.cursor == len(frames.offsets) - 1:
                return Pause.DONE.value
            scene.detail = scene.tracks + frames.offsets[scene.cursor + 1] - frames.offsets[scene.cursor]
            if scene.detail >= len(all_tracks) or scene.shown + scene.detail > len(state.shown_floats):
                return Pause.MORE_ROOM.value
            scene.detail = lifecycle.load(scene, frames, all_boxes, box_words, vectors)
            if scene.detail >= 0:
                return Pause.BAD_ROW.value
            overlap.sort_edges(state.edges, all_boxes[: scene.detections])
            lifecycle.read_clock(scene, frames)
            if len(frames.cuts) and frames.cuts[scene.cursor]:
                scene.tracks = scene.frame = 0
                lifecycle.clear(tracks, track_words, scene.tracks)
        elif op == Op.PASS_TIME:
            lifecycle.pass_time(scene, tracks)
            # The keep rule comes next, and has nothing new to judge unless frames were dropped.
            while scene.elapsed <= 1.0 and program[scene.step].operation != Op.RETIRE:
                scene.step += 1
        elif op == Op.PREDICT:
            lifecycle.predict(scene, tracks, frames.warps)
        elif op == Op.LIST_TRACKS:
            scene.pairs = candidates.list_tracks(all_pairs, tracks, b)
        elif op == Op.LIST_DETECTIONS:
            scene.pairs = candidates.list_detections(all_pairs, detections, b)
        elif op == Op.LIST_PAIRS:
            scene.detail = candidates.list_pairs(all_pairs, tracks, detections, state.edges[: len(detections)], step)
            if scene.detail > len(all_pairs):
                return Pause.MORE_PAIRS.value
            scene.pairs = scene.detail
        elif op == Op.LIST_MATCHES:
            scene.pairs = candidates.list_matches(all_pairs, tracks)
        elif op == Op.KEEP:
            scene.pairs = candidates.keep(pairs, registers[a])
        elif op == Op.SET_TRACK:  # every field that a recipe sets on tracks is a flag
            for i in range(count):
                track_words[pairs[i].track, b] = registers[a, i] != 0.0
        elif op == Op.SET_DETECTION:
            for i in range(count):
                if step.c:
                    box_words[pairs[i].detection, b] = registers[a, i] != 0.0
                else:
                    box_floats[pairs[i].detection, b] = registers[a, i]
        elif op == Op.SET_AFFINITY:
            for i in range(len(detections)):
                detections[i].affinity = 0.0
            for i in range(count):
                detection = detections[pairs[i].detection]
                detection.affinity = max(detection.affinity, registers[a, i])
        elif op == Op.ASSIGN:
            assignment.assign(pairs, tracks, detections, b, step.x, registers)
        elif op == Op.ACCEPT:
            for i in range(count):
                if not registers[a, i]:
                    tracks[pairs[i].track].match = detections[pairs[i].detection].match = -1
        elif op == Op.LEARN_DISTANCES:
            appearance.learn_distances(scene, tracks, detections, vectors, memory)
        elif op == Op.UPDATE:
            lifecycle.update(scene, tracks, detections, vectors, memory)
        elif op == Op.MEASURE_DETECTIONS:
            overlap.measure_detections(detections, state.edges[: len(detections)])
        elif op == Op.START:
            lifecycle.start(scene, pairs, all_tracks, detections, vectors, memory)
            lifecycle.keep_columns(scene, all_tracks[: scene.tracks], track_words, box_words)
        elif op == Op.LEARN_LIMIT:
            appearance.learn_limit(scene, detections, vectors, step.x)
        elif op == Op.MEASURE_TRACKS:
            overlap.measure_tracks(tracks, detections, state.edges[: len(detections)])
        elif op == Op.RETIRE:
            scene.tracks = lifecycle.retire(tracks, track_words, detections, registers[a])
        elif op == Op.SHOW:
            lifecycle.show(scene, tracks, detections, registers[a], state.shown_integers, state.shown_floats)
        elif op == Op.END:
            for i in range(len(detections)):
                scene.ignored_boxes += not detections[i].considered
            scene.seen_boxes += len(detections)
            scene.frame, scene.updates = scene.frame + 1, scene.updates + 1
            scene.cursor, scene.step = scene.cursor + 1, -1
        else:
            return Pause.DONE.value
        scene.step += 1
