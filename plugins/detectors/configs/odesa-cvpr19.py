# mypy: disable-error-code="attr-defined"
# The model whose heads refine public boxes in the ODESA paper's CVPR19 entry: Cascade R-CNN on ResNet-101 and FPN.
# No trained weights are published. The paper gives no schedule for it, so it has the KITTI detector's.
_base_ = ["mmdet::_base_/models/cascade-rcnn_r50_fpn.py", "_odesa-training.py"]

metainfo = {"classes": ("pedestrian",)}
train_dataloader = {"dataset": {"metainfo": metainfo}}
test_dataloader = {"dataset": {"metainfo": metainfo}}

model = {
    "backbone": {"depth": 101, "init_cfg": {"type": "Pretrained", "checkpoint": "torchvision://resnet101"}},
    "roi_head": {"bbox_head": [dict(head, num_classes=1) for head in _base_.model.roi_head.bbox_head]},
}
