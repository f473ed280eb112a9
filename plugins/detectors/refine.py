"""Public and carried boxes as the proposals of a two-stage model."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import batched_nms, box_iou

from mottrack import Detections, Frame
from mottrack.api import NO_DETECTIONS, full_precision
from mottrack_plugins.detectors.mmdet_model import MmdetDetector


class BoxHeads(MmdetDetector):
    """An mmdet two-stage model without its proposal network."""

    def __init__(self, model: Any, half: bool) -> None:
        model.rpn_head = None
        super().__init__(model, half, batch_size=1)

    @torch.no_grad()
    def __call__(self, frame: Frame, boxes: NDArray[np.float64]) -> Detections:
        """For each of the (N, 4) boxes, its best class with that class's box and score, as tensors on the CPU."""
        from mmengine.structures import InstanceData

        # mmdet uses much that torch has deprecated.
        with warnings.catch_warnings(action="ignore"), full_precision(not self.half):
            batch = self.model.data_preprocessor(self.inputs([frame]), training=False)
            pixels, about = batch["inputs"], batch["data_samples"][0].metainfo
            proposals = InstanceData(bboxes=pixels.new_tensor(boxes * np.tile(about["scale_factor"], 2)))
            # Without test settings the heads skip their threshold and NMS, and so keep one row for each proposal.
            (result,) = self.model.roi_head.predict_bbox(
                self.model.extract_feat(pixels), [about], [proposals], rcnn_test_cfg=None, rescale=True
            )
        scores, labels = result.scores[:, :-1].float().cpu().max(1)
        by_class = result.bboxes.float().cpu().view(len(boxes), -1, 4).expand(-1, result.scores.shape[1] - 1, -1)
        return Detections(by_class[torch.arange(len(boxes)), labels], scores, labels)


@dataclass
class Refiner:
    """The detector plugin. `mottrack_plugins.detectors.mmdet.refine` explains its fields."""

    heads: BoxHeads
    keep_score: float
    carry: bool
    carried_iou: float
    public_iou: float

    @property
    def class_names(self) -> dict[int, str]:
        return self.heads.class_names

    def detect(self, frames: list[Frame]) -> list[Detections]:
        return [self._refine(frame) for frame in frames]

    def _refine(self, frame: Frame) -> Detections:
        earlier = (frame.previous if self.carry else NO_DETECTIONS).boxes
        proposals = np.concatenate([earlier, frame.public.boxes])
        if not len(proposals):
            return NO_DETECTIONS
        refined = self.heads(frame, proposals)
        carried = self._suppress(refined.select(slice(len(earlier))), self.carried_iou)
        public = self._suppress(refined.select(slice(len(earlier), None)), self.public_iou)
        same_class = public.labels[:, None] == carried.labels
        new = public.select(~(same_class & (box_iou(public.boxes, carried.boxes) > self.public_iou)).any(1))
        return Detections(*map(torch.cat, zip(carried[:3], new[:3], strict=True)))

    def _suppress(self, found: Detections, iou: float) -> Detections:
        has_area = (found.boxes[:, 2:] > found.boxes[:, :2]).all(1)  # clipping flattens a box that has left
        found = found.select((found.scores > self.keep_score) & has_area)
        return found.select(batched_nms(found.boxes, found.scores, found.labels, iou))
