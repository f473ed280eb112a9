"""Plugins that note their calls in the file CALL_LOG, and that misbehave on request."""

import multiprocessing
import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import mottrack
from mottrack import Detections, Entry, Tracked, Weights


def note(event):
    if path := os.environ.get("CALL_LOG"):
        with Path(path).open("a") as log:
            log.write(f"{event}\n")


def misbehave(fault):
    if fault == "raise":
        raise RuntimeError("out of order")
    if fault == "exit":
        raise SystemExit(3)
    if fault == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        time.sleep(600)
    if fault.startswith("helper") and not multiprocessing.active_children():
        helper = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,), daemon=True)
        helper.start()
        note(f"helper {helper.pid}")
        misbehave(fault.removeprefix("helper").removeprefix("-"))


class Colour:
    input_size = (8, 4)

    def __init__(self, tag="a", fault="", weights: Path | None = None):
        self.tag, self.fault = tag, fault
        note(f"load {tag}")

    def encode(self, crops):
        misbehave(self.fault)
        note(f"embed {self.tag} {len(crops)}")
        vectors = crops.reshape(len(crops), -1) - 100.0
        return vectors * np.nan if self.fault == "nan" else vectors


class Noisy:
    """The labelled boxes, moved by an amount that depends on the picture and on its own earlier output."""

    def __init__(self, fault="", masks=False, seconds=0.0):
        self.fault, self.masks, self.seconds = fault, masks, seconds
        note("load detector")

    def detect(self, frames):
        (frame,) = frames
        misbehave("raise" if os.environ.get("STOP_AT") == str(frame.index) else self.fault)
        note(f"detect {frame.index}")
        time.sleep(self.seconds)
        boxes = frame.truth.boxes + (frame.image.mean() + frame.previous.boxes.sum()) % 2
        masks = np.zeros((len(boxes), *frame.image.shape[:2]), bool)
        for mask, (x1, y1, x2, y2) in zip(masks, boxes.clip(0).astype(int), strict=True):
            mask[y1:y2, x1:x2] = True
        scores = np.linspace(0.7, 0.99, len(boxes))
        return [Detections(boxes, scores, frame.truth.labels, masks if self.masks else None)]


class ByRow:
    """Gives the n-th box of every frame the id n."""

    def __init__(self, fault="", seconds=0.0):
        misbehave(fault.removeprefix("early-") if fault.startswith("early-") else "")
        self.fault, self.seconds = fault, seconds
        self.counts = {"births": "many"} if fault == "counts" else {}

    def update(self, boxes, scores, labels=None, embeddings=None):
        misbehave(self.fault)
        if self.seconds:
            note(f"track {os.getppid()}")
            time.sleep(self.seconds)
        rows = np.arange(len(boxes))
        if self.fault == "vandal":
            boxes += 500
        if self.fault == "chatty":
            print("hello from a plugin")
        return Tracked(rows * (self.fault != "nonsense") + 1, boxes, rows)


class Brightest:
    """Reads pixels, and brings its own box."""

    needs = ("image", "own_boxes")

    def __init__(self, birth_filter=None):
        self.accepts = ("public",) if birth_filter else ()

    def update(self, boxes, scores, labels=None, embeddings=None, image=None, public=None):
        assert len(boxes) == 0 and (public is not None) == bool(self.accepts)
        y, x = np.unravel_index(image[..., 0].argmax(), image.shape[:2])
        return Tracked(np.array([1]), np.array([[x, y, x + 9.0, y + 9.0]]), np.array([-1]))


class WarpReader(ByRow):
    accepts = ("warp",)

    def __init__(self):
        super().__init__()
        self.counts = {"warps": 0, "travel": 0.0}

    def update(self, boxes, scores, labels=None, embeddings=None, warp=None):
        if warp is not None:
            self.counts["warps"] += 1
            self.counts["travel"] += abs(warp[0, 2])
        return super().update(boxes, scores)


class Looker(ByRow):
    """Takes any vector at face value, so that zeros are not the same to it as none."""

    accepts = ("embeddings",)

    def update(self, boxes, scores, labels=None, embeddings=None):
        tracked = super().update(boxes, scores)
        return tracked if embeddings is None else tracked._replace(ids=tracked.ids[::-1])


class Told(Noisy):
    def __init__(self, fps=0.0, class_names=None):
        super().__init__()
        note(f"told detector {fps:g} {len(class_names)}")


class ToldColour(Colour):
    def __init__(self, fps=0.0, class_names=None):
        super().__init__()
        note(f"told embedder {fps:g} {len(class_names)}")


def told_post(tracks, context, fps=0.0, class_names=None):
    note(f"told post {fps:g} {len(class_names)}")
    return tracks


def told_filter(candidates, public, fps=0.0, class_names=None):
    note(f"told filter {fps:g} {len(class_names)}")
    return np.ones(len(candidates), bool)


def spoil_scoring(tracks, context, fault="raise"):
    sys.modules["mottrack.pipeline.job"].cached_scores = lambda *_: misbehave(fault)
    return tracks


def vandal_post(tracks, context):
    boxes = context.detections.boxes
    while isinstance(boxes.base, np.ndarray):
        boxes = boxes.base
    boxes.flags.writeable = True
    boxes += 500
    return tracks


def one_id(tracks, context):
    return replace(tracks, ids=np.ones_like(tracks.ids))


@mottrack.hookimpl
def mottrack_embedders():
    yield Entry("colour", Colour)
    yield Entry("told", ToldColour)
    yield Entry("adapted", Colour, weights=lambda options: Weights((), "its own footage", (options["tag"],)))


@mottrack.hookimpl
def mottrack_detectors():
    yield Entry("noisy", Noisy, needs=("pictures", "truth", "previous"))
    yield Entry("told", Told, needs=("pictures", "truth", "previous"))
    yield Entry("refiner", Noisy, needs=("pictures", "truth", "previous", "public"))


@mottrack.hookimpl
def mottrack_trackers():
    yield Entry("byrow", ByRow)
    yield Entry("schooled", ByRow, weights=lambda options: Weights((), footage=tuple(os.environ["FOOTAGE"].split())))
    yield Entry("looker", Looker)
    yield Entry("brightest", Brightest)
    yield Entry("warpreader", WarpReader)


@mottrack.hookimpl
def mottrack_posts():
    yield Entry("vandal", vandal_post)
    yield Entry("oneid", one_id)
    yield Entry("told", told_post)
    yield Entry("spoil", spoil_scoring)


@mottrack.hookimpl
def mottrack_filters():
    yield Entry("told", told_filter)
