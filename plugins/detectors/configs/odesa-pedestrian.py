# The same detector as odesa-car, for pedestrians and cyclists. No trained weights are published.
_base_ = "odesa-car.py"

metainfo = {"classes": ("pedestrian", "cyclist")}
train_dataloader = {"dataset": {"metainfo": metainfo}}
test_dataloader = {"dataset": {"metainfo": metainfo}}
