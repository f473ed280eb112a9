# The ODESA paper's training schedule. The batch of 16 is 2 pictures on each of 8 GPUs.
_base_ = ["mmdet::_base_/default_runtime.py"]

optim_wrapper = {
    "type": "OptimWrapper",
    "optimizer": {"type": "SGD", "lr": 1e-2, "momentum": 0.9, "weight_decay": 1e-4},
}
param_scheduler = [
    {"type": "LinearLR", "start_factor": 3e-4 / 1e-2, "by_epoch": False, "begin": 0, "end": 500},
    {"type": "MultiStepLR", "milestones": [15], "gamma": 0.1, "by_epoch": True, "begin": 0, "end": 25},
]
train_cfg = {"type": "EpochBasedTrainLoop", "max_epochs": 25}
auto_scale_lr = {"enable": False, "base_batch_size": 16}

# The paper gives a shorter side of 700 at inference. It gives no range for training; this one is ours.
train_pipeline = [
    {"type": "LoadImageFromFile"},
    {"type": "LoadAnnotations", "with_bbox": True},
    {"type": "RandomResize", "scale": [(2400, 560), (2400, 840)], "keep_ratio": True},
    {"type": "RandomFlip", "prob": 0.5},
    {"type": "PackDetInputs"},
]
test_pipeline = [
    {"type": "LoadImageFromFile"},
    {"type": "Resize", "scale": (2400, 700), "keep_ratio": True},
    {"type": "PackDetInputs", "meta_keys": ("img_id", "img_path", "ori_shape", "img_shape", "scale_factor")},
]

# Labels in COCO's format, with the class names that each config gives.
train_dataloader = {
    "batch_size": 2,
    "num_workers": 2,
    "sampler": {"type": "DefaultSampler", "shuffle": True},
    "dataset": {
        "type": "CocoDataset",
        "data_root": "data",
        "data_prefix": {"img": ""},
        "ann_file": "train.json",
        "pipeline": train_pipeline,
    },
}
test_dataloader = {
    "sampler": {"type": "DefaultSampler", "shuffle": False},
    "dataset": {
        "type": "CocoDataset",
        "data_root": "data",
        "data_prefix": {"img": ""},
        "ann_file": "val.json",
        "test_mode": True,
        "pipeline": test_pipeline,
    },
}
test_evaluator = {"type": "CocoMetric"}
test_cfg = {"type": "TestLoop"}
