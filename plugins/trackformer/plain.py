"""TrackFormer on DETR: one scale, the current frame alone."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert, box_iou
from transformers import DetrConfig, DetrForObjectDetection

from mottrack_plugins.trackformer.network import (
    Architecture,
    Decoded,
    Features,
    Queries,
    TrackingNetwork,
    as_map,
    as_tokens,
    backbone_maps,
    copy_rows,
)

_MARK_GAIN = 20.0  # lets the mark of a track query grow from 0 at a rate that is meant for fine-tuning
_YIELD_GAIN = 10.0  # what a class logit loses when a track has taken that very box


class PlainNetwork(TrackingNetwork):
    """DETR's decoder has no reference boxes, and needs long training to learn from attention alone what is where.

    Four departures from the paper let it track after a few hundred steps. Track queries join after the first third
    of the layers, which search the whole picture and would wash them out. They are their own position embedding.
    Their attention to the picture falls off with the distance from their last box. And an object query's score
    falls with its overlap with a track.
    """

    softmax_scores = True

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        config = DetrConfig.from_dict(dict(architecture.config))
        detector = DetrForObjectDetection(config)
        self.model, self.box_head = detector.model, detector.bbox_predictor
        self.class_head = nn.Linear(config.d_model, len(architecture.classes) + 1)
        self.track_position = nn.Parameter(torch.zeros(config.d_model))
        self._search_layers = config.decoder_layers // 3

    def adopt(self, detector: DetrForObjectDetection, class_rows: Mapping[int, int]) -> None:
        self.model.load_state_dict(detector.model.state_dict())
        self.box_head.load_state_dict(detector.bbox_predictor.state_dict())
        copy_rows(self.class_head, detector.class_labels_classifier, {**class_rows, -1: -1})

    def encoder_parts(self) -> nn.ModuleList:
        return nn.ModuleList([self.model.backbone, self.model.input_projection, self.model.encoder])

    def frozen_parts(self) -> nn.ModuleList:
        searching = self.model.decoder.layers[: self._search_layers]
        return nn.ModuleList([*self.encoder_parts(), self.model.query_position_embeddings, *searching])

    def encode_pixels(self, pixels: Tensor) -> Features:
        projected = self.model.input_projection(backbone_maps(self.backbone, pixels)[-1])[0]
        encoded = self.model.encoder(
            inputs_embeds=as_tokens(projected), spatial_position_embeddings=self._positions(projected)
        )
        return [as_map(encoded.last_hidden_state, *projected.shape[1:])]

    def decode(self, features: Features, previous: Features, tracks: Queries) -> Decoded:
        (memory,) = features
        decoder, tokens, cells = self.model.decoder, as_tokens(memory), self._positions(memory)
        positions = self.model.query_position_embeddings.weight[None]
        hidden = torch.zeros_like(positions)
        for layer in decoder.layers[: self._search_layers]:
            hidden = layer(hidden, None, cells, positions, tokens)

        bias = nn.functional.pad(-_squared_distances(tracks.boxes, *memory.shape[1:]), (0, 0, 0, hidden.shape[1]))
        hidden = torch.cat([tracks.embeddings[None], hidden], dim=1)
        positions = torch.cat([tracks.embeddings[None] + _MARK_GAIN * self.track_position, positions], dim=1)
        outputs = []
        for layer in decoder.layers[self._search_layers :]:
            hidden = layer(hidden, None, cells, positions, tokens, encoder_attention_mask=bias[None, None])
            outputs.append(hidden)
        layers = decoder.layernorm(torch.cat(outputs))
        logits, boxes = self.class_head(layers), self.box_head(layers).sigmoid()
        taken = _taken(boxes, self.probabilities(logits), len(tracks.boxes))
        return Decoded(logits - nn.functional.pad(_YIELD_GAIN * taken.square(), (0, 1)), boxes, layers[-1])

    def _positions(self, feature_map: Tensor) -> Tensor:
        return as_tokens(self.model.position_embedding(feature_map[None].shape, feature_map.device, feature_map.dtype))


def _squared_distances(boxes: Tensor, height: int, width: int) -> Tensor:
    """(N, height * width) From each box's centre to each cell, in units of half the box plus half a cell."""
    cells = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).to(boxes)
    grid = boxes.new_tensor([width, height])
    centres, reach = boxes[:, None, :2] * grid, boxes[:, None, 2:] * grid / 2 + 0.5
    return ((cells + 0.5 - centres) / reach).square().sum(-1)


@torch.no_grad()
def _taken(boxes: Tensor, scores: Tensor, tracks: int) -> Tensor:
    """(layers, Q, classes) How far each object query's output is a track's already: their IoU times its score."""
    taken = torch.zeros_like(scores)
    if tracks:
        corners = box_convert(boxes, "cxcywh", "xyxy")
        overlaps = torch.stack([box_iou(layer[tracks:], layer[:tracks]) for layer in corners])
        taken[:, tracks:] = (overlaps[..., None] * scores[:, None, :tracks]).amax(2)
    return taken
