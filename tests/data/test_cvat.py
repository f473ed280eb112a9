import numpy as np
import pytest

import mottrack
from mottrack.data.boxes import BoxTable
from mottrack.data.cvat import format_cvat
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.sequence import Sequence
from mottrack.data.video_writer import VideoWriter
from mottrack.errors import InputError

EXPORT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><job><start_frame>2</start_frame><stop_frame>8</stop_frame><frame_filter>step=2</frame_filter></job>
<original_size><width>64</width><height>48</height></original_size></meta>
<track id="0" label="cow">
  <box frame="2" outside="0" keyframe="1" xtl="0" ytl="10" xbr="20" ybr="20" rotation="90.00"/>
  <box frame="6" outside="0" keyframe="1" xtl="20" ytl="10" xbr="40" ybr="20" rotation="90.00"/>
  <box frame="8" outside="1" keyframe="1" xtl="20" ytl="10" xbr="40" ybr="20"/>
</track>
<track id="1" label="dog"><polygon frame="8" outside="0" keyframe="1" points="1,5;9,2;4,8"/></track>
<track id="2" label="fence"><polyline frame="2" outside="0" keyframe="1" points="1,5;9,2"/></track>
</annotations>"""


def test_an_export_as_labels_detections_and_results(tmp_path, caplog):
    (tmp_path / "annotations.xml").write_text(EXPORT)
    with VideoWriter(tmp_path / "barn.mp4", 5) as video:
        for _ in range(12):
            video.write(np.zeros((48, 64, 3), np.uint8))
    (sequence,) = mottrack.open_data(tmp_path)
    assert (sequence.length, sequence.fps, sequence.class_names) == (12, 5, {1: "cow", 2: "dog"})
    assert np.flatnonzero(sequence.labelled).tolist() == [2, 4, 6, 8]
    for table in (sequence.truth(), read_tracks(tmp_path, sequence), read_detections(tmp_path, sequence)):
        assert table.frames.tolist() == [2, 4, 6, 8]
        np.testing.assert_allclose(table.boxes, [[5, 5, 15, 25], [15, 5, 25, 25], [25, 5, 35, 25], [1, 2, 9, 8]])
    assert "left out: 1 polyline" in caplog.text
    (tmp_path / "mot.txt").write_text("3,1,5,5,10,20,1,cow\n")
    (tmp_path / "named.csv").write_text("frame,id,x,y,w,h,class\n2,1,5,5,10,20,cow\n")
    assert [read_tracks(tmp_path / name, sequence).frames[0] for name in ("mot.txt", "named.csv")] == [2, 2]


@pytest.mark.parametrize("stride", [1, 3])
@pytest.mark.parametrize("seed", range(3))
def test_what_is_written_reads_back(tmp_path, seed, stride):
    random = np.random.default_rng(seed)
    view = Sequence("clip", 60, class_names={1: 'a <"b">', 2: "c & d"}).part("val-half").strided(stride)
    frames, ids = np.nonzero(random.random((view.length, 5)) < 0.6)
    boxes = np.sort(random.uniform(0, 500, (len(ids), 2, 2)).round(3), axis=1)
    tracks = BoxTable.from_rows(view.length, frames, boxes, labels=random.integers(1, 3, len(ids)), ids=ids)
    (tmp_path / "clip.xml").write_text(format_cvat(view, tracks), encoding="utf-8")
    found = read_tracks(tmp_path, view)
    for name in ("offsets", "boxes", "labels", "ids"):
        np.testing.assert_array_equal(getattr(found, name), getattr(tracks, name))
    (labelled,) = mottrack.open_data(tmp_path / "clip.xml")
    assert np.flatnonzero(labelled.labelled).tolist() == list(view.source_frames)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation><object/></annotation>", "only CVAT's"),
        (EXPORT[:-20], "not valid XML: .* line 11"),
        (EXPORT.replace(' xtl="0"', ""), "'xtl' is missing"),
        (EXPORT.replace('frame="8" outside="1"', 'frame="9000000" outside="1"'), "stand for more than"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', "entities"),
    ],
)
def test_other_xml_is_refused(tmp_path, text, message):
    (tmp_path / "clip.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        mottrack.open_data(tmp_path / "clip.xml")


def test_datumaros_sample(shared):
    (sequence,) = mottrack.open_data(shared / "data/formats/cvat-video-xml")
    assert np.flatnonzero(sequence.labelled).tolist() == [10, 13, 16, 19]
    assert (sequence.size, sequence.truth().boxes.tolist()) == ((25, 20), [[3, 4, 10, 5]])
