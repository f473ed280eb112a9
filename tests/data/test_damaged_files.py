"""Seeded fuzzing: a damaged file is scored, or refused with a message. MOTTRACK_FUZZ sets the rounds."""

import json
import os
import random
import re

import pytest

import mottrack
from mottrack.errors import InputError

COCO = {
    "videos": [{"id": 1, "name": "a", "fps": 5}],
    "images": [{"id": n, "video_id": 1, "frame_id": n, "width": 64, "height": 48, "file_name": "a"} for n in (1, 2)],
    "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "bus"}],
    "annotations": [
        {"image_id": n, "category_id": n, "track_id": 3, "bbox": [1.5, 2, 9, 9], "iscrowd": 0} for n in (1, 2)
    ],
}
LABEL = {"id": "01", "category": "car", "attributes": {"Crowd": False}, "box2d": {"x1": 1, "y1": 2, "x2": 9, "y2": 9}}
KITTI = "{} 0 0 -10 10.5 20 30.5 60 -1 -1 -1 -1000 -1000 -1000 -10\n"
SAMPLES = {
    "mot.txt": "1,1,10.5,10,20,40,1,1,1\n1,2,90,10,20,40,1,2,0.5\n2,1,12,10,20,40,0,1,1\n",
    "named.csv": "video;frame;id;x1;y1;x2;y2;class\na;1;p;10,5;20;30;60;car\na;2;q;9;10;15;30;bus\n",
    "kitti.txt": "".join(map(KITTI.format, ("0 1 Car", "0 -1 DontCare", "1 2 Pedestrian"))),
    "mots.txt": "1 2001 2 40 50 0`0Pn1\n2 2001 2 40 50 0`n1\n",
    "uav0001.txt": "1,1,10,10,20,40,1,4,0,0\n1,0,15,10,20,40,0,0,0,0\n2,1,12,10,20,40,1,1,0,1\n",
    "turned.csv": "frame,id,cx,cy,w,h,angle,depth\n1,1,20,30,9,5,45,3\n2,1,21,30,9,5,50,4\n",
    "cvat.xml": (
        "<annotations><meta><task><stop_frame>3</stop_frame></task></meta><track id='0' label='cow'>"
        "<box frame='0' xtl='1' ytl='2' xbr='9' ybr='9' rotation='9'/><polygon frame='2' points='1,2;9,9'/>"
        "</track></annotations>"
    ),
    "coco.json": json.dumps(COCO),
    "bdd.json": json.dumps([{"videoName": "bdd", "index": index, "labels": [LABEL]} for index in range(2)]),
}
WORDS = [
    "", "0", "-1", "-7", "0.5", "1e308", "1e999", "nan", "NaN", "-inf", "9" * 30, "99999", '"', '""', '"x"', "null",
    "[]", "{}", "[[1]]", "true", ",", ";", "\t", " ", "\n", "\r", "#", "é", "٣", "²", "\x0c", "\u2028",
    "../x", "id", "1_0",
]  # fmt: skip


def damaged(text, generator):
    tokens = re.findall(r'"[^"]*"|[\w.`-]+|.', text, re.DOTALL)
    for _ in range(generator.choice([1, 1, 2, 4])):
        at = generator.randrange(len(tokens))
        action = generator.random()
        if action < 0.7:
            at = generator.choice([index for index, token in enumerate(tokens) if token.strip(",;: {}[]\n")] or [0])
            tokens[at] = generator.choice([*WORDS, *generator.sample(tokens, min(len(tokens), 9))])
        elif action < 0.9:
            tokens.insert(at, generator.choice(WORDS))
        else:
            tokens = tokens[: at + 1]
    return "".join(tokens)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_damage_never_gives_a_traceback(tmp_path, name):
    good, bad = tmp_path / "good" / name, tmp_path / "bad" / name
    for path in (good, bad):
        path.parent.mkdir()
        path.write_text(SAMPLES[name])
    assert max(row["HOTA"] for row in mottrack.score(good, bad)) > 70
    outcomes = set()
    for seed in range(int(os.environ.get("MOTTRACK_FUZZ", 40))):
        bad.write_text(damaged(SAMPLES[name], random.Random(seed)), encoding="utf-8")
        try:
            board = mottrack.score(*((good, bad), (bad, good), (bad, bad))[seed % 3])
        except InputError:
            outcomes.add("refused")
        except Exception as error:
            error.add_note(f"seed {seed}: {bad.read_text(encoding='utf-8')!r}")
            raise
        else:
            outcomes.add("scored")
            assert all(0 <= row["HOTA"] <= 100.001 for row in board)
    assert outcomes == {"refused", "scored"}
