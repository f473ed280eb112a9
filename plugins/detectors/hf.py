"""Object detectors of Hugging Face transformers."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from mottrack import Detections, Frame, Weights
from mottrack.api import LOWEST_SCORE, InputError, full_precision, resolve_device
from mottrack_plugins.detectors.network import BatchSize, Half, frames_per_pass, speed_up_backbone
from mottrack_plugins.embedders.checkpoints import hub_file, load_transformers_detector

DEFAULT_MODEL = "PekingU/rtdetr_v2_r18vd"
_SETTINGS = ("config.json", "preprocessor_config.json")
_WEIGHTS = ("model.safetensors", "pytorch_model.bin")  # transformers reads the second with weights_only=True


def hf(
    model: Annotated[str, "A name on the Hugging Face hub, or a folder made by save_pretrained."] = DEFAULT_MODEL,
    half: Half = True,
    batch_size: BatchSize = None,
    device: str = "auto",
) -> Any:
    folder = hf_weights({"model": model}).files[0].parent
    network = load_transformers_detector(folder)
    from transformers import AutoImageProcessor

    device = resolve_device(device)
    if backbone := getattr(network.base_model, "backbone", None):
        speed_up_backbone(backbone, device, half)
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    return TransformersDetector(network.to(device).eval(), processor, device, half, frames_per_pass(batch_size, device))


def hf_weights(options: Mapping[str, Any]) -> Weights:
    model = options["model"]
    folder = Path(model).expanduser()
    if folder.is_dir():
        files = sorted(file for file in folder.iterdir() if file.suffix in (".json", ".safetensors", ".bin"))
        if not (folder / _SETTINGS[0]).is_file():
            raise InputError(f"{folder} has no {_SETTINGS[0]}. Save the model and its processor with save_pretrained.")
        return Weights(tuple(files))
    advice = "Check the name, or download the model elsewhere and pass model=FOLDER."
    settings = [hub_file(model, name, advice) for name in _SETTINGS]
    try:
        weights = hub_file(model, _WEIGHTS[0], advice)
    except InputError:
        weights = hub_file(model, _WEIGHTS[1], advice)
    return Weights((weights, *settings), "COCO" if model in (DEFAULT_MODEL, "facebook/detr-resnet-50") else "")


@dataclass
class TransformersDetector:
    network: Any
    processor: Any
    device: str
    half: bool
    batch_size: int

    @property
    def class_names(self) -> dict[int, str]:
        return self.network.config.id2label

    def detect(self, frames: list[Frame]) -> list[Detections]:
        import torch

        images = [frame.tensor(self.device).permute(2, 0, 1) for frame in frames]
        with torch.no_grad(), full_precision(not self.half):
            inputs = self.processor(images=images, input_data_format="channels_first", return_tensors="pt")
            outputs = self.network(**inputs.to(self.device))
        sizes = [tuple(image.shape[1:]) for image in images]
        results = self.processor.post_process_object_detection(outputs, threshold=LOWEST_SCORE, target_sizes=sizes)
        return [Detections(one["boxes"], one["scores"], one["labels"]) for one in results]
