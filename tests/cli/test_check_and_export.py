import json
import zipfile

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from mottrack.cli.main import main

TRUTH = "1,1,100,80,20,40,1,1,1\n2,1,102,80,20,40,1,1,1\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, files=()):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return CliRunner().invoke(main, command.split(), catch_exceptions=False)

    return run


def test_check_says_what_it_found_and_draws(run, tmp_path):
    result = run("check demo:sequences=1,frames=9 --draw out")
    assert result.exit_code == 0
    for text in ("synthetic", "layout demo", "Protocol plain", "640x360", "person (", "car (", "Nothing looks wrong"):
        assert text in result.stdout
    drawings = sorted((tmp_path / "out").iterdir())
    assert [path.stem[-1] for path in drawings] == ["1", "5", "9"]
    assert np.asarray(Image.open(drawings[0])).shape == (360, 640, 3)


def test_check_reports_every_sequence_and_fails_on_errors(run):
    files = {
        "data/[red]a/gt/gt.txt": TRUTH,
        "data/[red]a/det/det.txt": "1,-1,200,160,40,80,4.8\n2,-1,204,160,40,80,-0.5\n2,-1,204,160,40,80,1\n",
        "data/b/gt/gt.txt": TRUTH + "3,1,900,80,20,40,1,1,1\n",
        "data/b/det/det.txt": "1,-1,9,9,-4,8,1\n",
    }
    result = run("check data", files)
    assert result.exit_code == 1
    for text in (
        "[red]a",
        "from -0.5 to 4.8",
        "2 times the scale",
        "1 of 3 detections repeat",
        "id 1 in frame 3",
        "det.txt, line 1",
    ):
        assert text in result.stdout
    first, second = json.loads(run("check data --json").stdout)["sequences"]
    assert (first["score_range"], first["misfits"][0]["cause"], len(second["errors"])) == ([-0.5, 4.8], "scale", 1)


def sequence(name):
    return {f"{name}/seqinfo.ini": "[Sequence]\nseqLength=3\n"}


def test_export_for_mot17_repeats_private_results(run):
    files = sequence("train/MOT17-02-FRCNN") | sequence("test/MOT17-01-FRCNN") | sequence("test/MOT17-01-SDP")
    files |= {"a/MOT17-02-FRCNN.txt": "3;1;1;2;3;4;1\n\n", "b/MOT17-01.txt": ""}
    assert "no file for the sequence MOT17-01-FRCNN" in run("export train a test b --out s.zip", files).stderr
    assert "expects its 42" in run("export train a test b --out s.zip --private").stderr
    with zipfile.ZipFile("s.zip") as archive:
        assert archive.namelist() == [f"MOT17-0{n}-{kind}.txt" for n in (2, 1) for kind in ("DPM", "FRCNN", "SDP")]
        assert archive.read("MOT17-02-SDP.txt") == b"3,1,1.000,2.000,3.000,4.000,1.000000,-1,-1,-1\n"
    assert "exists" in run("export train a --out s.zip").stderr


def test_export_for_dancetrack_and_kitti(run, tmp_path):
    run("export dance a --out d.zip", sequence("dance/dancetrack0003") | {"a/dancetrack0003.txt": "3,1,1,2,3,4,1"})
    (tmp_path / "kitti/image_02/0000").mkdir(parents=True)
    Image.new("RGB", (4, 4)).save("kitti/image_02/0000/000000.png")
    run("export kitti b --out k.zip", {"b/0000.csv": "frame,id,x1,y1,x2,y2,class\n0,5,1,2,3,4,person\n"})
    with zipfile.ZipFile("d.zip") as dance, zipfile.ZipFile("k.zip") as kitti:
        assert dance.namelist() == ["tracker/dancetrack0003.txt"]
        assert kitti.read("0000.txt").startswith(b"0 5 Pedestrian -1 -1 -10 1.000 2.000 3.000 4.000 -1")


def test_export_refuses_half_sequences(run, tmp_path):
    result = run("export data a --out s.zip", sequence("data/MOT20-04") | {"a/MOT20-04.txt": "1,1,1,2,3,4,1"})
    assert "--split or --stride" in result.stderr
    assert not list(tmp_path.glob("*.zip"))
