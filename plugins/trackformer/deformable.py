"""TrackFormer on Deformable DETR: several scales, box refinement, and the features of two frames."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import DeformableDetrConfig, DeformableDetrForObjectDetection, DeformableDetrModel
from transformers.models.deformable_detr.modeling_deformable_detr import (
    DeformableDetrDecoder,
    DeformableDetrMLPPredictionHead,
    inverse_sigmoid,
)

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

_FIRST_SCORE = 0.01  # focal loss is stable from a start where nearly everything is background


class DeformableNetwork(TrackingNetwork):
    """The decoder samples the scales of the current frame and of the previous one, as twice as many levels.

    The temporal encoding is added after the encoder, so that each frame is encoded once and not twice.
    """

    softmax_scores = False

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        config = DeformableDetrConfig.from_dict(dict(architecture.config))
        self.model = DeformableDetrModel(config)
        two_frames = {**architecture.config, "num_feature_levels": 2 * config.num_feature_levels}
        self.model.decoder = DeformableDetrDecoder(DeformableDetrConfig.from_dict(two_frames))
        width, layers = config.d_model, range(config.decoder_layers)
        self.class_heads = nn.ModuleList(nn.Linear(width, len(architecture.classes)) for _ in layers)
        self.model.decoder.bbox_embed = nn.ModuleList(
            DeformableDetrMLPPredictionHead(width, width, 4, num_layers=3) for _ in layers
        )
        self.frame_encoding = nn.Parameter(torch.zeros(2, width))
        # Track queries bring a whole box as their reference, so object queries need a size beside their point.
        self.first_size = nn.Parameter(torch.full((2,), -2.0))
        class_head: Any
        for class_head, box_head in zip(self.class_heads, self.model.decoder.bbox_embed, strict=True):
            nn.init.constant_(class_head.bias, math.log(_FIRST_SCORE / (1 - _FIRST_SCORE)))
            nn.init.zeros_(box_head.layers[-1].weight)
            nn.init.zeros_(box_head.layers[-1].bias)

    def adopt(self, detector: DeformableDetrForObjectDetection, class_rows: Mapping[int, int]) -> None:
        state = detector.model.state_dict()
        heads = detector.config.decoder_attention_heads
        for name, value in state.items():
            if ".encoder_attn.sampling_offsets." in name or ".encoder_attn.attention_weights." in name:
                # The rows are ordered by head, then level. Both frames start with the same ones.
                by_head = value.unflatten(0, (heads, -1))
                state[name] = torch.cat([by_head, by_head], dim=1).flatten(0, 1)
        state.update(detector.bbox_embed.state_dict(prefix="decoder.bbox_embed."))
        self.model.load_state_dict(state)
        with torch.no_grad():
            # The detector's first head gives a size outright, where ours adds to `first_size`.
            self.model.decoder.bbox_embed[0].layers[-1].bias[2:] -= self.first_size
        for ours, theirs in zip(self.class_heads, detector.class_embed, strict=True):
            copy_rows(ours, theirs, class_rows)

    def encoder_parts(self) -> nn.ModuleList:
        model = self.model
        return nn.ModuleList([model.backbone, model.input_proj, model.encoder, nn.ParameterList([model.level_embed])])

    def encode_pixels(self, pixels: Tensor) -> Features:
        stages = backbone_maps(self.backbone, pixels)
        maps: list[Tensor] = []
        for level, project in enumerate(self.model.input_proj):
            # Levels past the backbone's are strided from its last stage, and then from each other.
            maps.append(project(stages[min(level, len(stages) - 1)] if level <= len(stages) else maps[-1]))
        positions = [
            as_tokens(self.model.position_embedding(level.shape, level.device, level.dtype)) + encoding
            for level, encoding in zip(maps, self.model.level_embed, strict=False)
        ]
        layout = _layout(maps)
        encoded = self.model.encoder(
            inputs_embeds=torch.cat([as_tokens(level) for level in maps], dim=1),
            spatial_position_embeddings=torch.cat(positions, dim=1),
            **layout,
        ).last_hidden_state
        shapes = layout["spatial_shapes_list"]
        levels = encoded.split([height * width for height, width in shapes], dim=1)
        return [as_map(tokens, *shape) for tokens, shape in zip(levels, shapes, strict=True)]

    def decode(self, features: Features, previous: Features, tracks: Queries) -> Decoded:
        memory = [
            as_tokens(level) + encoding
            for frame, encoding in zip((features, previous), self.frame_encoding, strict=True)
            for level in frame
        ]
        positions, contents = self.model.query_position_embeddings.weight.chunk(2, dim=1)
        centres = self.model.reference_points(positions)
        first_boxes = torch.cat([centres, self.first_size.expand_as(centres)], dim=1).sigmoid()
        references = torch.cat([tracks.boxes, first_boxes])[None]
        output = self.model.decoder(
            inputs_embeds=torch.cat([tracks.embeddings, contents])[None],
            object_queries_position_embeddings=torch.cat([torch.zeros_like(tracks.embeddings), positions])[None],
            encoder_hidden_states=torch.cat(memory, dim=1),
            reference_points=references,
            **_layout([*features, *previous]),
        )
        layers = output.intermediate_hidden_states[0]
        # The decoder returns each layer's refined boxes without gradients, so the heads are applied again.
        starts = inverse_sigmoid(torch.cat([references, output.intermediate_reference_points[0, :-1]]))
        shifts = torch.stack([head(layer) for head, layer in zip(self.model.decoder.bbox_embed, layers, strict=True)])
        logits = torch.stack([head(layer) for head, layer in zip(self.class_heads, layers, strict=True)])
        return Decoded(logits, (starts + shifts).sigmoid(), layers[-1])


def _layout(maps: list[Tensor]) -> dict[str, Any]:
    """The arguments that tell deformable attention how the tokens divide into levels. Nothing is padded."""
    shapes = [tuple(level.shape[-2:]) for level in maps]
    sizes = torch.tensor(shapes, device=maps[0].device)
    return {
        "spatial_shapes": sizes,
        "spatial_shapes_list": shapes,
        "level_start_index": sizes.prod(1).cumsum(0) - sizes.prod(1),
        "valid_ratios": torch.ones(1, len(maps), 2, device=sizes.device),
    }
