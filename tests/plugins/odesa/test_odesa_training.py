import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from mottrack.cli.main import main
from mottrack.data.boxes import BoxTable
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError, MottrackError
from mottrack.plugin.datasets import open_data
from mottrack.plugin.registry import load_registry
from mottrack_plugins.odesa import fitting, loop, trainers
from mottrack_plugins.odesa.model_file import PARTS, read_description
from mottrack_plugins.odesa.networks import PartsNet, load_model
from mottrack_plugins.odesa.tracklets import TrackletPairs, Tracklets, collect_tracklets, confident_tracklets

TINY = {"steps": 4, "batch": 4, "device": "cpu"}
DETECTOR = """
from mottrack import Entry, hookimpl
class Pair:
    def detect(self, frames):
        return [([[10, 30, 50, 120], [90, 30, 130, 120]], [0.9, 0.9], [0, 0]) for _ in frames]
    class_names = {0: "pedestrian"}
@hookimpl
def mottrack_detectors():
    yield Entry("pair", Pair)
"""


def run(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("odesa --colour RGB --size 32 --outputs 512", ("l2net", "rgb", 512, "anchors", 1, 8)),
        ("odesa --model plus", ("plus", "wheel", 640, None, None, None)),
        ("hardnet", ("l2net", "gray", 128, "across", 1, 0)),
        ("sosnet", ("l2net", "gray", 128, "all", 2, 8)),
    ],
)
def test_each_trainer_writes_a_model_that_loads(photographs, tmp_path, command, expected):
    out = tmp_path / "new" / "model.safetensors"
    result = run("train", *command.split(), photographs, "--out", out, "--steps", 2, "--batch", 4)
    assert result.exit_code == 0, result.output
    assert list(out.parent.iterdir()) == [out]
    description = read_description(out)
    made, loss = description.architecture, map(description.training.get, ("mining", "exponent", "neighbours"))
    assert (made.network, made.colour, made.outputs, *loss) == expected
    assert load_model(out)(torch.rand(1, 3, made.size, made.size)).shape == (1, made.outputs)


def test_a_stopped_run_resumes_to_the_same_bytes(photographs, tmp_path, monkeypatch):
    whole = trainers.odesa(photographs, tmp_path / "whole", **TINY).read_bytes()
    assert trainers.odesa(photographs, tmp_path / "reseeded", seed=1, **TINY).read_bytes() != whole
    calls = []

    def stop_at_third(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return loop.describe_pairs(*arguments)

    monkeypatch.setattr(fitting, "describe_pairs", stop_at_third)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    out = tmp_path / "broken"
    with pytest.raises(KeyboardInterrupt):
        trainers.odesa(photographs, out, **TINY)
    with pytest.raises(InputError, match="differs in jitter"):
        trainers.odesa(photographs, out, jitter="easy", **TINY)
    assert trainers.odesa(photographs, out, **TINY).read_bytes() == whole
    assert len(calls) == 5


def test_the_loop_descends_with_a_falling_rate_and_stops_at_nan(tmp_path):
    line = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(line.weight)
    options = {"steps": 4, "seed": 0, "checkpoint": tmp_path / "checkpoint", "settings": {}}
    loop.train(line, line.weight.sum, torch.optim.SGD(line.parameters(), 1.0), **options)
    assert line.weight.item() == -(1 + 0.75 + 0.5 + 0.25)
    with pytest.raises(MottrackError, match="loss became nan"):
        loop.train(line, lambda: line.weight.sum() * torch.nan, torch.optim.SGD(line.parameters(), 1.0), **options)
    options["checkpoint"].write_text("not a checkpoint")
    with pytest.raises(InputError, match="cannot be read"):
        loop.train(line, line.weight.sum, torch.optim.SGD(line.parameters(), 1.0), **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("odesa", "Give a folder of photographs"),
        ("odesa missing", "is not a folder"),
        ("odesa .", "no pictures"),
        ("odesa . --out taken", "already exists"),
        ("odesa . --batch 1", "from 2 to 4,096"),
        ("odesa . --steps 0", "from 1 to"),
        ("odesa . --colour hsl", "Did you mean 'hsv'"),
        ("odesa . --model plus --jitter easy", "--jitter does not go with --model plus"),
        ("odesa . --start paper", "--start needs --adapt"),
        ("odesa . --adapt demo", "DATA does not go with --adapt"),
        ("odesa --adapt demo --detector oracle", "needs ground truth"),
        ("odesa . --labels", "--labels needs --adapt"),
        ("odesa --adapt demo --labels --tracker sort", "--tracker does not go with --labels"),
        ("odessa", "Did you mean 'odesa'"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    result = run("train", *arguments.split())
    assert result.exit_code == 1 and message in result.output
    assert (tmp_path / "taken").read_text() == "mine"


def test_a_plugin_file_brings_its_own_trainer(tmp_path):
    plugin = tmp_path / "plugin.py"
    plugin.write_text(
        "from mottrack import Entry, hookimpl\n"
        "def echo(data, step_count: int, loud: bool = False, device='auto'):\n"
        "    return data, step_count, loud, device\n"
        "@hookimpl\n"
        "def mottrack_trainers():\n"
        "    yield Entry('echo', echo)\n"
    )
    result = run("train", "--plugin", plugin, "echo", "here", "--step-count", 3, "--loud", "--device", "cpu")
    assert result.output.strip() == "('here', 3, True, 'cpu')"
    assert "--step-count" in run("train", "--plugin", plugin, "echo", "here").output


def test_tracks_are_split_at_long_gaps_and_short_pieces_dropped():
    frames = [*range(5), *range(30, 35), *range(5), 7, 8, 0]
    tracks = BoxTable.from_rows(40, frames, np.ones((18, 4)), ids=[4] * 10 + [9] * 7 + [2])
    pieces = confident_tracklets(tracks, fps=10)
    found = [pieces.frames[pieces.ids == piece].tolist() for piece in np.unique(pieces.ids)]
    assert found == [[0, 1, 2, 3, 4], [30, 31, 32, 33, 34], [0, 1, 2, 3, 4, 7, 8]]


def test_positives_share_a_tracklet_and_negatives_were_in_view_together():
    ids, frames = np.array([0, 1, 0, 1, 1, 2, 2]), np.array([0, 0, 1, 1, 2, 3, 4])
    crops = np.broadcast_to(200 * np.eye(3, dtype=np.uint8)[ids, None, None], (7, 16, 16, 3)).copy()
    torch.manual_seed(0)
    drawn, different = TrackletPairs(Tracklets(crops, ids, frames, 1), "cpu").draw(32)
    anchors, positives = drawn[..., 7:9, 7:9].mean(dim=(2, 3)).argmax(dim=1).chunk(2)
    assert anchors.tolist() == positives.tolist() and set(anchors.tolist()) == {0, 1, 2}
    assert torch.equal(different, anchors[:, None] + anchors == 1)


def write_footage(folder, picture, objects):
    """A synthetic sequence with detections. It has no labels."""
    for name in ("img1", "det"):
        (folder / name).mkdir(parents=True)
    (folder / "seqinfo.ini").write_text("[Sequence]\nframeRate=10\nseqLength=8\nimWidth=200\nimHeight=160\n")
    for frame in range(1, 9):
        Image.fromarray(np.roll(picture, frame, axis=1)).save(folder / f"img1/{frame:06}.png")
    rows = [f"{frame},-1,{10 + 60 * n + frame},30,40,90,0.95" for frame in range(1, 9) for n in range(objects)]
    (folder / "det/det.txt").write_text("\n".join(rows))
    return folder


def test_adaptation_reads_no_labels_and_is_marked_on_its_footage(tmp_path, picture, monkeypatch):
    data = write_footage(tmp_path / "yard", picture, objects=3)
    out = trainers.odesa(adapt=str(data), out=tmp_path / "adapted.safetensors", **TINY)
    weights = load_registry().choose("embedder", "odesa", {"weights": out}).weights()
    assert weights.footage == (open_data(data)[0].pictures.digest,)
    assert "yard" in weights.trained_on

    (data / "gt").mkdir()
    (data / "gt/gt.txt").write_text("".join(f"{frame},1,{10 + frame},30,40,90,1,-1,-1,-1\n" for frame in range(1, 9)))
    with monkeypatch.context() as patch:
        patch.delattr(Sequence, "truth")
        assert trainers.odesa(adapt=str(data), out=tmp_path / "labelled", **TINY).read_bytes() == out.read_bytes()

    embedders = ("--embedder", f"odesa:weights={out}", "--embedder", "histogram")
    result = run("compare", data, "--tracker", "odesa", *embedders, "--jobs", 0, "--out", tmp_path / "run")
    assert result.exit_code == 0, result.output
    rows = json.loads((tmp_path / "run/leaderboard.json").read_text())["rows"]
    assert [row["embedder"] for row in rows if row["adapted"]] == [f"odesa:weights={out}"]


@pytest.mark.parametrize("adapting", [False, True])
def test_a_run_that_the_first_release_began_resumes_with_its_network(tmp_path, picture, photographs, adapting):
    if adapting:
        options = {"adapt": str(write_footage(tmp_path / "yard", picture, objects=3))}
        training = {"start": "its plus", "data": "its tracklets", "learning_rate": 2e-3}
    else:
        options = {"data": photographs, "model": "plus"}
        training = read_description(trainers.odesa(out=tmp_path / "today", **options, **TINY)).training
    network = PartsNet(PARTS)
    assert [tuple(each.shape) for each in network.parameters()][:3] == [(4, 16, 16), (500,), (24, 3, 4, 4)]
    torch.nn.init.constant_(network.log_bin_weights, 0.0625)
    state = {"network": network.state_dict(), "optimizer": torch.optim.AdamW(network.parameters()).state_dict()}
    settings = asdict(PARTS) | training | {"steps": 4, "batch": 4, "seed": 0}
    torch.save({"format": 1, "settings": settings, "step": 3, **state}, tmp_path / "model.checkpoint")
    out = trainers.odesa(out=tmp_path / "model", **options, **TINY)
    assert read_description(out).architecture == PARTS
    assert 0 < (load_model(out).log_bin_weights - 0.0625).abs().max() < 0.01


def test_adaptation_learns_from_visible_labels_when_asked(tmp_path, picture):
    data = write_footage(tmp_path / "yard", picture, objects=1)
    with pytest.raises(InputError, match="both pictures and labelled objects"):
        trainers.odesa(adapt=str(data), labels=True, out=tmp_path / "model", **TINY)
    (data / "gt").mkdir()
    rows = [f"{frame},{n + 1},{10 + 60 * n},30,40,90,1,1,{n / 2}" for frame in range(1, 9) for n in range(3)]
    (data / "gt/gt.txt").write_text("\n".join(rows))
    tracklets = collect_tracklets(open_data(data), None, 32)
    assert tracklets.ids.tolist() == [0, 1] * 8
    description = read_description(trainers.odesa(adapt=str(data), labels=True, out=tmp_path / "model", **TINY))
    assert "with labels, on yard" in description.trained_on
    assert open_data(data)[0].pictures.digest in description.footage


def test_adaptation_runs_a_detector(tmp_path, picture):
    data = write_footage(tmp_path / "yard", picture, objects=1)
    (data / "det/det.txt").unlink()
    plugin = tmp_path / "plugin.py"
    plugin.write_text(DETECTOR)
    options = ("--detector", "pair", "--tracker", "sort", "--steps", 2, "--batch", 4, "--out", tmp_path / "model")
    result = run("train", "--plugin", plugin, "odesa", "--adapt", data, *options)
    assert result.exit_code == 0, result.output
    assert "without labels, on yard" in read_description(tmp_path / "model").trained_on


def test_one_object_alone_gives_no_negatives(tmp_path, picture):
    data = write_footage(tmp_path / "yard", picture, objects=1)
    with pytest.raises(InputError, match="two or more tracked objects"):
        trainers.odesa(adapt=str(data), out=tmp_path / "adapted", tracker="sort", **TINY)
