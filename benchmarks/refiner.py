"""Trains a small two-stage model on demo scenes, and refines public boxes with it on other ones. All synthetic.

python benchmarks/refiner.py
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import torch

from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.engine.sequence import track_sequence
from mottrack.plugin.datasets import open_data
from mottrack.plugin.detectors import Frame, as_table, create_detector, detect_frames, frame_of
from mottrack.plugin.trackers import create_tracker
from mottrack.scoring.metrics import combine, score_sequence, summary
from mottrack.scoring.overlaps import box_overlaps
from mottrack_plugins.detectors.mmdet_model import build_model

CONFIG = Path(__file__).with_name("refiner_model.py")
NOISY = "oracle:jitter=0.1,misses=0.3,false_alarms=0.1"


def train_heads(sequences: list[Sequence], steps: int, out: Path) -> None:
    """The proposals are disturbed true boxes and random ones, so the proposal network is not trained at all."""
    torch.manual_seed(0)
    model = build_model(CONFIG).train()
    from mmengine.structures import InstanceData

    from mottrack_plugins.detectors.mmdet_model import MmdetInputs

    model.roi_head.apply(lambda module: hasattr(module, "reset_parameters") and module.reset_parameters())
    inputs, examples = MmdetInputs(model), []
    for sequence in sequences:
        truth = sequence.scored_truth()
        for frame in range(0, sequence.length, 5):
            (image,), objects = sequence.pictures.read([frame]), frame_of(truth, frame)
            examples += [(image, objects)] * bool(len(objects.boxes))
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps, pct_start=0.1)
    for index in torch.randint(len(examples), (steps,)).tolist():
        image, objects = examples[index]
        batch = model.data_preprocessor(inputs([Frame(image=image)]), training=True)
        (sample,) = batch["data_samples"]
        boxes = torch.tensor(objects.boxes * np.tile(sample.scale_factor, 2)).float()
        sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.tensor(objects.labels) - 1)
        sample.ignored_instances = InstanceData(bboxes=boxes[:0])
        proposals = InstanceData(bboxes=_proposals(boxes, sample.img_shape))
        losses = model.roi_head.loss(model.extract_feat(batch["inputs"]), [proposals], [sample])
        optimizer.zero_grad()
        model.parse_losses(losses)[0].backward()
        optimizer.step()
        schedule.step()
    classes = list(sequences[0].class_names.values())
    torch.save({"state_dict": model.state_dict(), "meta": {"dataset_meta": {"classes": classes}}}, out)


def _proposals(boxes: torch.Tensor, shape: tuple[int, int]) -> torch.Tensor:
    like = boxes[torch.randint(len(boxes), (128,))]
    sizes = like[:, 2:] - like[:, :2]
    centres = like[:, :2] + sizes * (0.5 + 0.25 * torch.rand(128, 1) * torch.randn(128, 2))
    centres[:32] = torch.rand(32, 2) * torch.tensor(shape[::-1])
    sizes = sizes * (0.12 * torch.randn(128, 2)).exp()
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=1)


def detect(spec: str, sequence: Sequence, **options: object) -> BoxTable:
    return as_table([found for _, found in detect_frames(create_detector(spec, **options), sequence)])


def refine(sequence: Sequence, weights: Path, **options: object) -> BoxTable:
    table = detect("refine", sequence, config=CONFIG, weights=weights, **options)
    return replace(table, labels=table.labels + 1)


def best_ious(sequence: Sequence, boxes: BoxTable) -> np.ndarray:
    """For each true box, the IoU of the box that fits it best."""
    overlaps = box_overlaps(sequence.scored_truth(), boxes)
    best = np.zeros(len(overlaps.truth))
    np.maximum.at(best, overlaps.truth_indices, overlaps.similarity)
    return best


def measure(sequences: list[Sequence], tables: list[BoxTable]) -> dict[str, float]:
    public = np.concatenate([best_ious(sequence, sequence.public()) for sequence in sequences])
    best = np.concatenate([best_ious(*pair) for pair in zip(sequences, tables, strict=True)])
    counts = []
    for sequence, table in zip(sequences, tables, strict=True):
        counts += score_sequence(sequence, track_sequence(create_tracker("sort", fps=sequence.fps), table)).values()
    return {
        "IoU of found": best[best >= 0.5].mean(),
        "Recall": np.mean(best >= 0.5),
        "Misses bridged": np.mean(best[public < 0.1] >= 0.5),
        "Boxes per object": sum(map(len, tables)) / len(best),
        "SORT's HOTA": summary(combine(counts))["HOTA"],
    }


@click.command(help=__doc__)
@click.option("--steps", default=500, show_default=True, help="Of training, on one picture each.")
@click.option("--sequences", "count", default=2, show_default=True, help="To measure on.")
def main(steps: int, count: int) -> None:
    unseen = open_data(f"demo:seed=0,sequences={count}")
    noisy = [replace(sequence, public_source=detect(NOISY, sequence)) for sequence in unseen]
    with TemporaryDirectory() as scratch:
        weights = Path(scratch) / "heads.pth"
        train_heads(open_data("demo:seed=1,sequences=12"), steps, weights)
        for title, sequences in ((NOISY, noisy), ("the demo's own detections", unseen)):
            click.echo(f"Public boxes: {title}")
            rows = {
                "as they are": [sequence.public() for sequence in sequences],
                "refined": [refine(sequence, weights, carry=False) for sequence in sequences],
                "refined and carried": [refine(sequence, weights) for sequence in sequences],
            }
            for name, tables in rows.items():
                figures = ", ".join(f"{key} {value:.3f}" for key, value in measure(sequences, tables).items())
                click.echo(f"  {name:20} {figures}")


if __name__ == "__main__":
    main()
