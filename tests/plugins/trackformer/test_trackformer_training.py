import itertools
import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner

import mottrack
from mottrack import open_data
from mottrack.cli.main import main
from mottrack.engine.sequence import track_sequence
from mottrack.errors import InputError
from mottrack.plugin.footage import has_seen
from mottrack.plugin.registry import load_registry
from mottrack.scoring.metrics import combine, score_sequence, summary
from mottrack_plugins.embedders.labelled import from_sequences, from_stills
from mottrack_plugins.odesa import loop
from mottrack_plugins.trackformer import training
from mottrack_plugins.trackformer.checkpoint import chosen_weights, start_network
from mottrack_plugins.trackformer.clips import Clips, Objects
from mottrack_plugins.trackformer.network import Decoded
from mottrack_plugins.trackformer.trainer import train, train_on
from mottrack_plugins.trackformer.training import FALSE_TRACK, assign, corners

SIGMOID = SimpleNamespace(softmax_scores=False, probabilities=torch.sigmoid)


def scores_on(sequence, weights, **options):
    tracker = mottrack.create_tracker("trackformer", weights=weights, **options)
    tracks = track_sequence(tracker, sequence.truth(), images=sequence.pictures)
    return summary(combine(score_sequence(sequence, tracks).values()))


def test_the_deformable_form_overfits_a_tiny_clip(clip, tiny_settings, tmp_path):
    (sequence,) = open_data(clip)
    settings = tiny_settings("deformable", epochs=100, learning_rate=2e-3, max_gap_frames=1, clip_frames=3)
    # A class that the random detector does not know, so that its head starts from the focal loss's prior.
    train_on(from_sequences([sequence])._replace(classes=("box",)), settings, tmp_path / "w.safetensors")
    tracked, cut = (scores_on(sequence, tmp_path / "w.safetensors", track_queries=on) for on in (True, False))
    assert tracked["IDF1"] > 90, tracked
    assert cut["IDF1"] < 40, cut


def test_track_queries_are_bound_to_identities_and_object_queries_share_the_rest():
    boxes = torch.tensor([[0.2, 0.2, 0.1, 0.1], [0.5, 0.5, 0.1, 0.1], [0.8, 0.8, 0.1, 0.1]])
    objects = Objects(boxes, torch.zeros(3, dtype=torch.long), torch.tensor([10, 20, 30]))
    # Three track queries, none of them on its own object, and then an object query on each object.
    decoded = Decoded(torch.zeros(1, 6, 1), boxes[None, [0, 0, 2, 2, 1, 0]], torch.zeros(6, 4))
    targets = assign(SIGMOID, decoded, torch.tensor([20, 99, FALSE_TRACK]), objects)
    assert targets.tolist() == [[1, -1, -1, 2, -1, 0]]


def test_track_queries_are_dropped_and_false_ones_added_at_the_given_rates(tiny_settings):
    torch.manual_seed(0)
    count = 4000
    objects = Objects(torch.rand(count, 4), torch.zeros(count), torch.arange(count) + 5)
    decoded = Decoded(torch.zeros(1, 2 * count, 1), torch.rand(1, 2 * count, 4), torch.arange(2 * count)[:, None])
    targets = torch.cat([torch.arange(count), torch.full([count], -1)])
    settings = tiny_settings("plain", drop_tracks=0.4, false_tracks=0.1)
    tracks, ids = training.next_tracks(SIGMOID, decoded, targets, objects, settings)
    outputs, false = tracks.embeddings[:, 0], ids == FALSE_TRACK
    assert torch.equal(outputs[~false] + 5, ids[~false]) and (outputs[false] >= count).all()
    assert ((~false).sum() / count, false.sum() / count) == pytest.approx((0.6, 0.1), abs=0.025)


@pytest.fixture
def stills(clip, tmp_path):
    """The clip's pictures as a COCO file."""
    rows = np.loadtxt(clip / "gt" / "gt.txt", delimiter=",", dtype=int).tolist()
    content = {
        "images": [{"id": 10 * frame, "file_name": f"{frame:06}.png"} for frame in range(1, 7)],
        "categories": [{"id": 3, "name": "person"}, {"id": 4, "name": "unused"}],
        "annotations": [{"image_id": 10 * row[0], "category_id": 3, "bbox": row[2:6]} for row in rows]
        + [{"image_id": 10, "category_id": 3, "bbox": [0, 40, 90, 20], "iscrowd": 1}],
    }
    (tmp_path / "stills.json").write_text(json.dumps(content), encoding="utf-8-sig")
    return tmp_path / "stills.json"


@pytest.mark.parametrize("still", [False, True])
def test_boxes_move_with_the_augmented_pictures(clip, stills, tiny_settings, monkeypatch, still):
    source = from_stills(stills, clip / "img1") if still else from_sequences(open_data(clip))
    settings = tiny_settings("plain", freeze_encoder=False)
    network = start_network(settings.start, source.classes, 64, 96)
    monkeypatch.setattr(network, "encode", lambda image: image)
    clips = Clips(source.footage, source.stills, network, settings)
    torch.manual_seed(0)
    shots = [shot for _ in range(8) for shot in clips.draw()]
    assert len({image.numpy().tobytes() for image, _ in shots}) > 16
    for image, objects in shots:
        coloured = image.amax(2) - image.amin(2) > 80
        boxed = torch.zeros_like(coloured)
        for left, top, right, bottom in (corners(objects.boxes) * torch.tensor([96, 64] * 2)).round().clamp(0).int():
            boxed[top:bottom, left:right] = True
        assert (coloured & boxed).sum() / (coloured | boxed).sum() > 0.92


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"images"', '"pictures"', "'images' is missing"),
        ("000003.png", "gone.png", "such as gone.png"),
        ("18, 22]", "18]", "annotation 1: this does not fit COCO's format"),
        ("18, 22]", "-18, 22]", "annotation 1: the box has a negative width"),
        ("{", "\n<", "line 2, column 1: not valid JSON"),
    ],
)
def test_a_faulty_coco_file_is_named(clip, stills, old, new, message):
    stills.write_bytes(stills.read_bytes().replace(old.encode(), new.encode(), 1))
    with pytest.raises(InputError, match=message):
        from_stills(stills, clip / "img1")


def test_a_resumed_run_equals_an_unbroken_one(clip, tiny_settings, tmp_path, monkeypatch):
    source, settings = from_sequences(open_data(clip)), tiny_settings("plain", clip_frames=4)
    train_on(source, settings, tmp_path / "unbroken")
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    calls, clip_loss = itertools.count(), training.clip_loss

    def interrupted(*arguments):
        if next(calls) == 2:
            raise KeyboardInterrupt
        return clip_loss(*arguments)

    monkeypatch.setattr(training, "clip_loss", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_on(source, settings, tmp_path / "resumed")
    with pytest.raises(InputError, match="differs in seed"):
        train_on(source, settings, tmp_path / "resumed", seed=1)
    train_on(source, settings, tmp_path / "resumed")
    assert next(calls) == 4 + 1  # the four steps, one of them begun twice
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "unbroken").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["resumed", "unbroken"]


def test_from_stills_to_sequences_to_a_leaderboard(clip, stills, detectors, tmp_path):
    first, second = tmp_path / "first.safetensors", tmp_path / "second.safetensors"
    small = ["--preset", "paper", "--short-side", "64", "--epochs", "1"]
    for arguments in (
        [stills, "--stills", clip / "img1", "--start", detectors["deformable"], "--out", first],
        [clip, "--start", first, "--out", second],
    ):
        result = CliRunner().invoke(main, ["train", "trackformer", *small, *map(str, arguments)])
        assert result.exit_code == 0, result.output
    assert chosen_weights({"weights": second}).trained_on.endswith(
        "6 still pictures (stills.json), then clip (frames 1-4)"
    )

    network = f"trackformer:weights={second}"
    options = {"detector": f"{network},min_score=0", "trackers": [f"{network},birth_score=0", "sort"], "jobs": 0}
    rows = {row["tracker"][:4]: row for row in mottrack.compare(clip, split="val-half", **options).rows}
    assert [row["error"] for row in rows.values()] == [None, None]
    assert rows["trac"]["counts"]["births_admitted"] == 2 * 8


def test_untrained_or_foreign_weights_are_refused_with_the_command_to_run(tmp_path):
    (tmp_path / "other").write_text("not weights")
    for options in ({}, {"weights": tmp_path / "missing"}, {"weights": tmp_path / "other"}, {"weights": tmp_path}):
        with pytest.raises(InputError, match="mottrack train trackformer"):
            mottrack.create_tracker("trackformer", **options)


def test_bad_options_and_existing_weights_stop_before_any_work(tmp_path):
    with pytest.raises(InputError, match="clip_frames=1: it must be at least 2"):
        load_registry().choose("trainer", "trackformer:data=nowhere,clip_frames=1")
    (tmp_path / "w").write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        train("nowhere", out=tmp_path / "w")


def test_the_weights_know_their_footage_under_another_name(clip, tiny_settings, tmp_path):
    train_on(from_sequences(open_data(clip)), tiny_settings("plain", epochs=0.1), tmp_path / "w")
    weights = chosen_weights({"weights": tmp_path / "w"})
    copy = shutil.copytree(clip, tmp_path / "renamed", ignore=shutil.ignore_patterns("seqinfo.ini"))
    assert has_seen(weights, open_data(copy)[0])
    shutil.rmtree(copy / "img1")  # the labels alone
    assert has_seen(weights, open_data(copy)[0])
    (copy / "gt/gt.txt").write_text("".join(f"{frame},1,{frame},0,9,9,1,-1,-1,-1\n" for frame in range(1, 7)))
    assert not has_seen(weights, open_data(copy)[0])
