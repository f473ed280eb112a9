"""The synthetic demo. Its labels and detections come from the scene's geometry, so only pictures need rendering."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated

import xxhash

from mottrack.api import InputError, digest_files
from mottrack.data.pictures import Picture, Pictures
from mottrack.data.sequence import Sequence
from mottrack_plugins.datasets.demo_scene import CLASS_NAMES, FPS, SIZE, Scene


def demo(
    path: Path | None,
    seed: Annotated[int, "Each seed gives other scenes."] = 0,
    sequences: int = 4,
    frames: Annotated[int, "Per sequence, at 10 fps."] = 60,
    objects: Annotated[int, "Per sequence; a third are cars."] = 12,
) -> list[Sequence] | None:
    """People and cars in similar colours cross, turn and pass behind pillars, seen by a moving camera."""
    if path is not None:
        return None
    if seed < 0 or not (0 < sequences <= 1000 and 0 < frames <= 100_000 and 0 < objects <= 200):
        raise InputError(
            "The demo takes a seed from 0, 1 to 1,000 sequences, 1 to 100,000 frames and 1 to 200 objects."
        )
    scenes = [Scene(seed, index, frames, objects) for index in range(sequences)]
    return [
        Sequence(
            f"demo-{scene.index + 1}",
            frames,
            FPS,
            SIZE,
            CLASS_NAMES,
            pictures=ScenePictures(scene),
            truth_source=scene.truth,
            public_source=scene.detections,
            synthetic=True,
        )
        for scene in scenes
    ]


class ScenePictures(Pictures):
    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def __len__(self) -> int:
        return self.scene.frames

    @cached_property
    def digest(self) -> str:
        code = digest_files(Path(__file__).with_name(name) for name in ("demo_scene.py", "demo_painter.py"))
        return xxhash.xxh3_128_hexdigest(f"{code} {self.scene}".encode())

    @property
    def fps(self) -> float:
        return FPS

    def read(self, frames: Iterable[int] | None = None) -> Iterator[Picture]:
        from mottrack_plugins.datasets.demo_painter import Painter

        return map(Painter(self.scene).paint, range(len(self)) if frames is None else frames)
