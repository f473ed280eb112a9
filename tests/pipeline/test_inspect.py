import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mottrack.cli.main import main
from mottrack.data.boxes import BoxTable
from mottrack.data.pictures import open_pictures
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.pipeline.inspect import inspect
from mottrack.plugin.datasets import open_data

PLUGIN = """
import numpy as np
from mottrack import Entry, hookimpl

class Region:
    input_size = (40, 20)

    def __init__(self, top: int = 0, bottom: int = 40, note: str = ""):
        self.rows = slice(top, bottom)

    def encode(self, crops):
        return crops[:, self.rows].mean(axis=(1, 2)) + 1

class Blind:
    input_size = (4, 4)

    def encode(self, crops):
        return np.ones((len(crops), 4))

@hookimpl
def mottrack_embedders():
    yield Entry("region", Region)
    yield Entry("blind", Blind)
"""
COLOURS = [(250, 0, 0), (0, 250, 0), (0, 0, 250)]
FRAMES = 12


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Three still, flat objects at 10 fps. A white wall lies to the right of each; the last is hidden in frame 1."""
    folder = tmp_path_factory.mktemp("inspect") / "walls"
    for name in ("img1", "gt"):
        (folder / name).mkdir(parents=True)
    picture = np.zeros((80, 180, 3), np.uint8)
    rows = []
    for index, colour in enumerate(COLOURS):
        left = 20 + 50 * index
        picture[:, left - 10 : left + 20], picture[:, left + 20 : left + 30] = colour, 255
        rows += [f"{f + 1},{index + 1},{left},20,20,40,1,1,{0.2 if (f, index) == (0, 2) else 1}" for f in range(FRAMES)]
    for frame in range(FRAMES):
        Image.fromarray(picture).save(folder / f"img1/{frame + 1:06}.png")
    (folder / "gt/gt.txt").write_text("\n".join(rows))
    (folder / "seqinfo.ini").write_text(f"[Sequence]\nname=walls\nimDir=img1\nframeRate=10\nseqLength={FRAMES}\n")
    (folder.parent / "plugin.py").write_text(PLUGIN)
    return folder


def run(scene, *embedders, **options):
    return inspect(scene, embedders, plugins=[scene.parent / "plugin.py"], **{"samples": 2, **options})


def test_a_perfect_and_a_blind_embedder(scene):
    perfect, blind = run(scene, "region", "blind", gaps_seconds=[0.5, 0.1, 9]).rows
    assert [(gap["percent"], gap["trials"]) for gap in perfect["rank1"]] == [(100, 32), (100, 5), (None, 0)]
    assert [gap["trials"] for gap in perfect["rank1_every_frame"]] == [32, 20, 0]
    assert [gap["percent"] for gap in blind["rank1"]] == [0, 0, None]
    assert (perfect["same"]["pairs"], perfect["different"]["pairs"]) == (66 + 66 + 55, 144 + 132 + 132)
    assert [point["tpr"] for point in perfect["tpr_at_far"]] == [None] * 4 + [100] * 3
    assert blind["tpr_at_far"][-1]["tpr"] == pytest.approx(10)
    assert perfect["different"]["median"] == pytest.approx(2**0.5, abs=0.01)
    assert (perfect["extent"], perfect["continuity"]) == pytest.approx((0, 0), abs=1e-3)
    assert len(perfect["manifold"]["points"]) == 35
    assert perfect["ms_per_crop"] > 0


def test_the_maps_point_where_the_embedder_looks(scene):
    (row,) = run(scene, "region:bottom=10").rows
    occlusion, shifted = np.array(row["occlusion"]["map"]), np.array(row["misalignment"]["map"])
    assert occlusion[0].min() > 0
    assert not occlusion[3:].any()
    assert not shifted[:, :5].any()  # up, down and to the left lies more of the same colour
    assert (np.diff(shifted[:, 4:], axis=1) > 0).all()


def test_visibility_and_the_limit_on_pairs(scene):
    inspection = run(scene, "region", min_visibility=0, max_boxes=10, samples=0)
    (row,) = inspection.rows
    assert inspection.record["sequences"][0]["boxes"] == 36
    assert row["same"]["pairs"] + row["different"]["pairs"] == 45
    assert "random 10 boxes" in inspection.to_markdown()
    assert list(inspection.figures()) == ["retrieval", "distances", "manifold"]


def test_classes_are_kept_apart_unless_named_together(scene):
    boxes = [[20, 20, 40, 60], [70, 20, 90, 60], [120, 20, 140, 60]] * 2
    truth = BoxTable.from_rows(FRAMES, [0, 0, 0, 1, 1, 1], boxes, labels=[1, 1, 2] * 2, ids=[1, 2, 1] * 2)
    pictures = open_pictures(scene / "img1")
    mixed = Sequence("mixed", FRAMES, 10, class_names={1: "car", 2: "van"}, pictures=pictures, truth_source=truth)
    for classes, trials, different in (((), 2, 4), (("Car", "van"), 3, 12)):
        (row,) = inspect([mixed], "histogram", classes=classes, samples=0).rows
        assert (row["rank1"][0]["hits"], row["same"]["pairs"], row["different"]["pairs"]) == (trials, 3, different)


def test_the_command_writes_tables_plots_and_json(scene, tmp_path):
    awkward = "region:note=[bold]$^$|<b>"
    arguments = ["inspect", str(scene), "--plugin", str(scene.parent / "plugin.py"), "--samples", "1"]
    arguments += ["--embedder", awkward, "--embedder", "blind"]
    result = CliRunner().invoke(main, [*arguments, "--out", str(tmp_path)], catch_exceptions=False)
    assert result.exit_code == 0
    assert awkward in result.stdout
    page = (tmp_path / "inspection.md").read_text()
    assert "<b>" not in page
    plots = list(tmp_path.glob("*.png"))
    assert len(plots) == 5
    assert all(plot.name in page and np.asarray(Image.open(plot)).std() > 0 for plot in plots)
    saved = json.loads((tmp_path / "inspection.json").read_text())
    printed = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)
    for row in (*saved["rows"], *printed["rows"]):
        del row["ms_per_crop"], row["manifold"]["points"]  # t-SNE sums in the order that its threads finish
    assert printed == saved
    assert saved["format"] == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"classes": ["unicorn"]}, "no class 'unicorn'"),
        ({"gaps_seconds": [0]}, "gap=0"),
        ({"samples": -1}, "samples"),
        ({"device": "gpu"}, "no device"),
    ],
)
def test_bad_options_are_refused(scene, options, words):
    with pytest.raises(InputError, match=words):
        run(scene, "region", **options)


def test_labels_alone_are_refused(scene, tmp_path):
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/gt.txt").write_text((scene / "gt/gt.txt").read_text())
    with pytest.raises(InputError, match="pictures"):
        inspect(tmp_path, ["histogram"])


def test_without_labels_sure_tracklets_stand_in(scene, tmp_path):
    (labelled,) = open_data(scene)
    footage = [replace(labelled, truth_source=None)]
    rows = [line.split(",") for line in (scene / "gt/gt.txt").read_text().splitlines()]
    (tmp_path / "walls.txt").write_text("\n".join(",".join([row[0], "-1", *row[2:6], "0.9"]) for row in rows))
    options = {"plugins": [scene.parent / "plugin.py"], "samples": 1, "gaps_seconds": [0.2]}
    inspection = inspect(footage, ["blind", "region"], detections=tmp_path, out=tmp_path / "out", **options)
    assert [row["rank1_every_frame"][0]["percent"] for row in inspection.rows] == [0, 100]
    assert not inspection.record["labelled"] and all(rate["tpr"] is None for rate in inspection.rows[1]["tpr_at_far"])
    assert all(words in inspection.to_markdown() for words in ("these are estimates", "gaps: region"))
    with pytest.raises(InputError, match="--detections or --detector"):
        inspect(footage, ["region"], **options)
    with pytest.raises(InputError, match="has labels"):
        inspect([labelled], ["region"], detections=tmp_path, **options)
