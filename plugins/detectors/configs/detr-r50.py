# DETR as Facebook released it, with COCO's 91 category ids. Its weights are facebook/detr-resnet-50.
_base_ = "mmdet::detr/detr_r50_8xb2-150e_coco.py"

model = {"bbox_head": {"num_classes": 91}}
