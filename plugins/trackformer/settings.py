"""A training run's settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """`mottrack_plugins.trackformer.trainer.train` explains those that are flags.

    Attributes:
        background_weight: Of an object query's class loss when it should find nothing. Plain DETR only.
        rate_drop: The fraction of the run after which the rates are a tenth. None: they fall linearly to 0.
    """

    start: str
    freeze_encoder: bool
    short_side: int
    long_side: int
    epochs: float
    learning_rate: float
    batch_size: int
    clip_frames: int
    max_gap_frames: int
    drop_tracks: float
    false_tracks: float
    background_weight: float
    rate_drop: float | None


PRESETS = {
    "cpu": Settings(
        start="facebook/detr-resnet-50",
        freeze_encoder=True,
        short_side=480,
        long_side=768,
        epochs=5,
        learning_rate=1.5e-4,
        batch_size=1,
        clip_frames=6,
        max_gap_frames=2,
        drop_tracks=0.2,
        false_tracks=0.1,
        background_weight=0.3,
        rate_drop=None,
    ),
    "paper": Settings(
        start="SenseTime/deformable-detr-with-box-refine",
        freeze_encoder=False,
        short_side=800,
        long_side=1333,
        epochs=50,
        learning_rate=1e-4,
        batch_size=2,
        clip_frames=2,
        max_gap_frames=5,
        drop_tracks=0.4,
        false_tracks=0.1,
        background_weight=0.1,
        rate_drop=0.8,
    ),
}
