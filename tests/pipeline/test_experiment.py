import random
from dataclasses import fields, replace
from pathlib import Path

import pytest

from mottrack.cli.compare import command
from mottrack.errors import InputError
from mottrack.pipeline.experiment import Experiment
from mottrack.pipeline.study import Part, default_folder, make_study, to_toml
from mottrack.plugin.spec import locate

TEXT = """\
format = 1
data = "clips"
tracker = "sort"
embedders = ["osnet:weights=w.pth", "histogram"]
public-filter = ["iou"]
strides = [1, 5]
jitters = 0.1
detections = "../boxes"
controls = false
"""


def make_experiment(data, **options):
    (part,) = make_study(data, **options)
    return part.experiment


@pytest.fixture
def file(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "w.pth").touch()
    (tmp_path / "grid.toml").write_text(TEXT)
    return tmp_path / "grid.toml"


def test_a_file_can_hold_every_flag():
    assert {parameter.name for parameter in command.params} - {"as_json"} == {
        item.name for item in fields(Experiment)
    } - {
        "folder",
        "file",
    }


def test_paths_start_from_the_file_and_flags_override_it(file):
    experiment = make_experiment(file, **{"strides": [2]})
    assert (experiment.data, experiment.detections) == (str(file.parent / "clips"), file.parent.parent / "boxes")
    assert (tuple(experiment.trackers), experiment.strides, experiment.controls) == (("sort",), (2,), False)
    assert locate(experiment.embedders.only, experiment.folder) == f"osnet:weights={file.parent / 'w.pth'}"
    assert locate("timm:model=clips,size=0.5", experiment.folder) == "timm:model=clips,size=0.5"
    assert make_experiment(file, **{"detector": "oracle"}).detections is None


def test_what_is_written_reads_back_the_same(file, tmp_path_factory):
    experiment = make_experiment(file, **{"sequences": ['a "b"\\*', "é"], "plugins": "p.py", "fps": 7})
    copy = tmp_path_factory.mktemp("elsewhere") / "repeat.toml"
    copy.write_text(to_toml([Part(experiment, dataset="clips")]), "utf-8")
    assert make_experiment(copy) == replace(experiment, file=copy)


def test_windows_line_ends_and_a_byte_order_mark(file):
    clean = make_experiment(file)
    file.write_bytes(b"\xef\xbb\xbf\r\n" + TEXT.replace("\n", "\r\n").encode())
    assert make_experiment(file) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", "format is 2"),
        ('data = "clips"', "", "must name its data"),
        ("tracker =", "trakcer =", "Did you mean 'trackers'"),
        ('"sort"', "sort", "line 3"),
        ("[1, 5]", '["one"]', "a whole number"),
        ("[1, 5]", "true", "a whole number"),
        ("0.1", "nan", "from 0 to 1"),
        ("controls = false", 'trackers = "ocsort"', "set twice"),
    ],
)
def test_a_fault_is_named_with_its_file(file, old, new, message):
    file.write_text(TEXT.replace(old, new))
    with pytest.raises(InputError, match=f"grid.toml: .*{message}"):
        make_experiment(file)


def test_any_damage_gives_an_experiment_or_an_input_error(file):
    generator, outcomes = random.Random(0), set()
    pieces = ["", '"', "[", "]", "=", "\n", "{a=1}", "~nobody/", "\\u0000", "1e999", "-", "1979-05-27", ".", "x" * 300]
    for _ in range(400):
        start = generator.randrange(len(TEXT))
        Path(file).write_text(TEXT[:start] + generator.choice(pieces) + TEXT[start + generator.randrange(3) :])
        try:
            outcomes.add(type(make_experiment(file)))
        except InputError:
            outcomes.add(InputError)
    assert outcomes == {Experiment, InputError}


def test_repeats_of_different_runs_go_to_different_folders(tmp_path):
    (tmp_path / "first").mkdir()
    (tmp_path / "first/repeat.toml").touch()
    assert default_folder([str(tmp_path / "first/repeat.toml")]).name == "first-repeat"


def test_a_bare_path_in_a_layout_s_spec_is_recorded_in_full(file, monkeypatch):
    monkeypatch.chdir(file.parent)
    assert make_experiment("mot:path=clips").data == f"mot:path={file.parent / 'clips'}"
