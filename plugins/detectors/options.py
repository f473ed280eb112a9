"""Options that the network detectors share."""

from typing import Annotated

Half = Annotated[bool, "Run the backbone in float16 on CUDA."]
BatchSize = Annotated[int | None, "Frames per pass. By default 1 on a CPU, where more gain nothing, and 8 on a GPU."]


def frames_per_pass(batch_size: int | None, device: str) -> int:
    return batch_size or (1 if device == "cpu" else 8)
