# An mmdet config: a two-stage Cascade R-CNN that is small enough to train on a CPU in a minute.
_base_ = ["mmdet::_base_/models/cascade-rcnn_r50_fpn.py"]

model = {
    "backbone": {
        "depth": 18,
        "base_channels": 16,
        "num_stages": 2,
        "strides": (1, 2),
        "dilations": (1, 1),
        "out_indices": (0, 1),
        "frozen_stages": -1,
        "norm_eval": False,
        "init_cfg": None,
    },
    "neck": {"in_channels": [16, 32], "out_channels": 16, "num_outs": 2},
    "rpn_head": {"in_channels": 16, "feat_channels": 16, "anchor_generator": {"strides": [4, 8]}},
    "roi_head": {
        "num_stages": 2,
        "stage_loss_weights": [1, 0.5],
        "bbox_roi_extractor": {"out_channels": 16, "featmap_strides": [4], "roi_layer": {"sampling_ratio": 2}},
        "bbox_head": [
            dict(head, num_classes=2, in_channels=16, fc_out_channels=128)
            for head in _base_.model.roi_head.bbox_head[:2]
        ],
    },
    "train_cfg": {"rcnn": _base_.model.train_cfg.rcnn[:2]},
}
test_dataloader = {
    "dataset": {
        "pipeline": [
            {"type": "LoadImageFromFile"},
            {"type": "Resize", "scale": (640, 360), "keep_ratio": True},
            {"type": "PackDetInputs"},
        ]
    }
}
