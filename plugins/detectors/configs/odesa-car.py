# mypy: disable-error-code="attr-defined"
# The ODESA paper's KITTI detector for cars and vans: Cascade R-CNN on ResNeXt-101 and FPN, with deformable
# convolution v2, global context blocks and the parts of Libra R-CNN. No trained weights are published.
# Where the paper names a part without its settings, they are those of that part's own paper.
_base_ = ["mmdet::_base_/models/cascade-rcnn_r50_fpn.py", "_odesa-training.py"]

metainfo = {"classes": ("car", "van")}
train_dataloader = {"dataset": {"metainfo": metainfo}}
test_dataloader = {"dataset": {"metainfo": metainfo}}

from_conv3 = (False, True, True, True)
balanced_l1 = {"type": "BalancedL1Loss", "alpha": 0.5, "gamma": 1.5, "beta": 1.0}
iou_balanced = {
    "type": "CombinedSampler",
    "num": 512,
    "pos_fraction": 0.25,
    "add_gt_as_proposals": True,
    "pos_sampler": {"type": "InstanceBalancedPosSampler"},
    "neg_sampler": {"type": "IoUBalancedNegSampler", "floor_thr": -1, "floor_fraction": 0, "num_bins": 3},
}
model = {
    "backbone": {
        "type": "ResNeXt",
        "depth": 101,
        "groups": 32,
        "base_width": 4,
        "dcn": {"type": "DCNv2", "deform_groups": 1, "fallback_on_stride": False},
        "stage_with_dcn": from_conv3,
        "plugins": [
            {"cfg": {"type": "ContextBlock", "ratio": 1 / 16}, "stages": from_conv3, "position": "after_conv3"}
        ],
        "init_cfg": {"type": "Pretrained", "checkpoint": "open-mmlab://resnext101_32x4d"},
    },
    "neck": [
        _base_.model.neck,
        {"type": "BFP", "in_channels": 256, "num_levels": 5, "refine_level": 2, "refine_type": "non_local"},
    ],
    "roi_head": {
        "bbox_head": [dict(head, num_classes=2, loss_bbox=balanced_l1) for head in _base_.model.roi_head.bbox_head]
    },
    "train_cfg": {"rcnn": [dict(stage, sampler=iou_balanced) for stage in _base_.model.train_cfg.rcnn]},
}
