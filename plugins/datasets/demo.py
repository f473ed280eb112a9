"""The synthetic demo. Its labels and detections come from the scene's geometry, so only pictures need rendering."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated

import xxhash

from mottrack import Limits
from mottrack.api import digest_files
from mottrack.data.pictures import Picture, Pictures
from mottrack.data.sequence import Sequence
from mottrack_plugins.datasets.demo_scene import CLASS_NAMES, FPS, SIZE, Scene


def demo(
    path: Path | None,
    seed: Annotated[int, Limits(0), "Each seed gives other scenes."] = 0,
    sequences: Annotated[int, Limits(1, 1000)] = 4,
    frames: Annotated[int, Limits(1, 100_000), "Per sequence, at 10 fps."] = 60,
    objects: Annotated[int, Limits(1, 200), "Per sequence; a third are cars."] = 12,
) -> list[Sequence] | None:
    """People and cars in similar colours cross, turn and pass behind pillars, seen by a moving camera."""
    if path is not None:
        return None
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
