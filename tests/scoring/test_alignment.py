"""Over random synthetic scenes: every mix-up is named, and honest boxes pass, however poor."""

from dataclasses import replace

import numpy as np
import pytest

from mottrack import open_data
from mottrack.data.boxes import BoxTable
from mottrack.data.reading import read_detections, read_tracks
from mottrack.data.rules import Rules
from mottrack.data.sequence import Sequence
from mottrack.errors import InputError
from mottrack.scoring.alignment import find_misfit, require_aligned
from mottrack.scoring.evidence import gather_evidence, truth_digest
from mottrack.scoring.matcher import Scorer
from mottrack.scoring.metrics import score_sequence, summary
from mottrack.scoring.protocols import prepare

CLASSES = {1: "car", 2: "person", 3: "truck"}
BENCHMARK = Rules("benchmark", "")


@pytest.fixture(params=range(3))
def random(request):
    return np.random.default_rng(request.param)


def scene(random, speed=5):
    """Twelve objects that circle about. Four stay throughout, and the others come and go."""
    length = int(random.integers(200, 400))
    frames, ids = np.divmod(np.arange(length * 12), 12)
    born, life = random.integers(0, length - 60, 12), random.integers(40, 200, 12)
    born[:4], life[:4] = 0, length
    radius = random.uniform(100, 200, 12)[ids]
    angle = random.uniform(0, 7, 12)[ids] + frames * random.choice([-speed, speed], 12)[ids] / radius
    corner = random.uniform(250, (1500, 700), (12, 2))[ids] + (radius * [np.cos(angle), np.sin(angle)]).T
    boxes = np.hstack([corner, corner + random.uniform((30, 60), (60, 120), (12, 2))[ids]])
    truth = BoxTable.from_rows(length, frames, boxes, labels=ids % 3 + 1, ids=ids)
    truth = truth.select((born[ids] <= frames) & (frames < (born + life)[ids]))
    return Sequence("s", length, 10, (1920, 1080), CLASSES, truth_source=truth)


def found(sequence, random, noise=1.5, recall=0.9, tracked=True):
    truth = sequence.truth()
    boxes, ids = truth.boxes + random.normal(0, noise, truth.boxes.shape), truth.ids if tracked else -1
    table = BoxTable.from_rows(truth.length, truth.frames, boxes, random.uniform(0.5, 1, len(truth)), truth.labels, ids)
    return table.select(random.random(len(table)) < recall)


def moved(table, shift=0, length=None):
    length, frames = length or table.length, table.frames + shift
    inside = (frames >= 0) & (frames < length)
    columns = (frames, table.boxes, table.scores, table.labels, table.ids)
    return BoxTable.from_rows(length, *(column[inside] for column in columns))


def smoothed(table, weight):
    boxes, latest = table.boxes.copy(), {}
    for index, id_ in enumerate(table.ids):
        latest[id_] = boxes[index] = weight * boxes[index] + (1 - weight) * latest.get(id_, boxes[index])
    return replace(table, boxes=boxes)


def labelled(sequence, keep):
    truth = sequence.truth()
    return replace(sequence, truth_source=truth.select(keep(truth.frames)))


def hota(sequence, tracks):
    return [summary(counts)["HOTA"] for counts in score_sequence(sequence, tracks).values()]


@pytest.mark.parametrize("speed", [0, 5, 40])
def test_honest_boxes_pass(random, speed):
    whole = scene(random, speed)
    for sequence in (whole, whole.strided(5), whole.part("val-half")):
        tracks, detections = found(sequence, random), found(whole, random, tracked=False)
        honest = {
            "good": tracks,
            "detections": detections,
            "every fifth frame": detections.select(detections.frames % 5 == 0),
            "empty": tracks.select(tracks.ids < 0),
            "noisy": found(sequence, random, noise=10),
            "few": found(sequence, random, recall=0.05),
            "late to start": tracks.select(tracks.frames > 2),
            "one class confused": replace(tracks, labels=np.where(tracks.labels == 3, 1, tracks.labels)),
        }
        if speed < 10:
            lagging = smoothed(found(sequence, random, recall=1), 0.5)
            honest |= {"lagging": lagging, "lagging and late to start": lagging.select(lagging.frames > 1)}
        assert {name: misfit for name, table in honest.items() if (misfit := find_misfit(sequence, table))} == {}


@pytest.mark.parametrize("id_", [-1, 1])
def test_a_static_object_may_be_found_and_lost_anywhere(id_):
    def table(frames, id_):
        return BoxTable.from_rows(40, frames, [[10, 10, 50, 90]] * len(frames), ids=id_)

    for true_frames in (range(40), range(15), range(10, 30)):
        sequence = Sequence("s", 40, truth_source=table(true_frames, 1)).with_labelled_frames("all")
        for start in range(0, 40, 5):
            for stop in range(start + 5, 41, 5):
                assert not find_misfit(sequence, table(range(start, stop), id_))


def test_a_clip_that_counts_from_its_own_start_is_shifted(random):
    sequence = labelled(scene(random), lambda frames: frames >= 150).with_labelled_frames("all")
    assert find_misfit(sequence, moved(found(sequence, random), -150)).cause in ("shift", "split")


def test_boxes_that_are_off_along_a_steady_motion_are_not_shifted():
    boxes = np.array([0, 0, 40, 80.0]) + np.arange(100)[:, None] * [3, 0, 3, 0]
    sequence = Sequence("s", 100, truth_source=BoxTable.from_rows(100, range(100), boxes, ids=1))
    for offset in (-3, 3):
        assert not find_misfit(sequence, BoxTable.from_rows(100, range(100), boxes + offset * np.array([1, 0, 1, 0])))


@pytest.mark.parametrize("tracked", [False, True])
def test_a_shift_is_named_and_can_be_meant(random, tracked):
    sequence = scene(random)
    for shift in (-1, 1, int(random.integers(2, 12)), -int(random.integers(2, 40))):
        table = moved(found(sequence, random, tracked=tracked), shift)
        with pytest.raises(InputError, match=rf"^file: .* {'late' if shift > 0 else 'early'} .*frames {-shift}\."):
            require_aligned(sequence, table, "file")
        assert not find_misfit(sequence, table, shift=0)


def test_the_advice_allows_for_the_shift_that_was_given(random):
    sequence = scene(random)
    assert find_misfit(sequence, moved(found(sequence, random), -2), shift=-1).options == "--shift-frames 1"


def test_another_scale_or_format_is_named(random):
    sequence = scene(random)
    table = found(sequence, random)
    boxes, factor = table.boxes, random.choice([random.uniform(0.3, 0.85), random.uniform(1.2, 3)])
    mix_ups = {
        "2 times the scale": boxes * 2,
        "times the scale": boxes * factor,
        "fractions": boxes / [1920, 1080, 1920, 1080],
        "x1,y1,x2,y2 where": np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
        "centre where": boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) / 2,
        "x and y are swapped": boxes[:, [1, 0, 3, 2]],
        "holds points": boxes[:, [0, 1, 0, 1]],
    }
    for words, wrong in mix_ups.items():
        assert words in find_misfit(sequence, replace(table, boxes=wrong), shift=0).problem


def test_another_class_numbering_is_named(random):
    sequence = scene(random)
    table = found(sequence, random)
    for numbers, options in (([2, 3, 1], "1=truck,2=car,3=person"), ([2, 1, 3], "1=person,2=car,3=truck")):
        renumbered = replace(table, labels=np.array(numbers)[table.labels - 1])
        assert find_misfit(sequence, renumbered).options == f"--class-map {options}"
        assert not find_misfit(sequence, renumbered, class_map=options)


@pytest.mark.parametrize("speed", [0, 5])
def test_a_split_or_stride_that_was_not_given_is_named(random, speed):
    sequence = scene(random, speed)
    views = {
        "--split val-half": sequence.part("val-half"),
        "--split train-half": sequence.part("train-half"),
        "--stride 3": sequence.strided(3),
        "--split val-half --stride 5": sequence.part("val-half").strided(5),
    }
    for options, view in views.items():
        misfit = find_misfit(sequence, moved(found(view, random, recall=1), length=sequence.length))
        assert misfit.cause == "split"
        assert misfit.options == options or not speed  # where nothing moves, both halves look alike


def test_a_split_that_is_applied_twice_is_named(random):
    whole = scene(random)
    half = whole.part("val-half")
    start = half.source_frames.start
    detections = moved(found(half, random, tracked=False), length=whole.length)
    assert find_misfit(half, detections).options == f"--split val-half --shift-frames {start}"
    assert not find_misfit(half, moved(detections, start), shift=start)
    assert find_misfit(whole, moved(detections, start)).options == "--split val-half"
    assert "without --whole-results" in find_misfit(half, moved(found(half, random), length=whole.length)).remedy


def test_boxes_of_another_sequence_are_refused(random):
    sequence = scene(random)
    assert find_misfit(sequence, moved(found(scene(random), random), length=sequence.length))


@pytest.mark.parametrize("tracked", [False, True])
def test_a_file_that_lacks_a_stretch_is_refused(random, tracked):
    sequence = scene(random)
    table, length = found(sequence, random, recall=1, tracked=tracked), sequence.length
    for first, last in ((length - 40, length - 1), (0, 39), (60, 119)):
        rest = table.select((table.frames < first) | (table.frames > last))
        assert f"no box in the frames {first + 1} to {last + 1} " in find_misfit(sequence, rest).problem
        assert not find_misfit(sequence, rest, shift=0)
    assert not find_misfit(sequence.with_labelled_frames("1-60"), table.select(table.frames < 60))


def test_results_that_skip_frames_need_the_stride_unless_a_run_wrote_them(random, tmp_path):
    sequence = scene(random)
    table = found(sequence, random)
    table = table.select(table.frames % 5 == 0)
    assert find_misfit(sequence, table).options == "--stride 5 --whole-results"
    assert not find_misfit(sequence.strided(5), table)
    (tmp_path / "leaderboard.json").touch()
    require_aligned(sequence, table, tmp_path / "tracks" / "sort" / "s.txt")
    assert not find_misfit(labelled(sequence, lambda frames: frames % 5 == 0), table)


def test_a_tracker_that_loses_everything_at_once_has_no_other_stride(random):
    sequence = scene(random).strided(20)
    table = found(sequence, random, recall=1)
    assert not find_misfit(sequence, table.select(table.frames == 0))


def test_dropped_frames_and_another_rate_are_named(random):
    sequence = scene(random)
    table = found(sequence, random, tracked=False)
    for frames in (table.frames - 5 * (table.frames > sequence.length // 2), table.frames * 29 // 30):
        drifting = BoxTable.from_rows(table.length, frames, table.boxes, labels=table.labels)
        assert find_misfit(sequence, drifting).cause == "drift"


def test_a_small_offset_is_scored_and_a_large_one_is_not(random):
    sequence = scene(random)
    table = found(sequence, random)
    for offset in ((8, 8), (18, 0), (0, 30)):
        assert not find_misfit(sequence, replace(table, boxes=table.boxes + np.tile(offset, 2)))
    for boxes in (table.boxes + 100, table.boxes[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, 1080, 0, 1080]):
        assert find_misfit(sequence, replace(table, boxes=boxes))


def test_a_flood_of_random_boxes_is_not_taken_for_another_scale(random):
    truth = BoxTable.from_rows(20, range(20), [[30 + frame, 20, 48 + frame, 42] for frame in range(20)], ids=1)
    boxes = np.tile(random.uniform(0, (150, 100), (4000, 2)), 2) + np.array([0, 0, 36, 44])
    flood = BoxTable.from_rows(20, np.arange(4000) % 20, boxes, random.random(4000))
    sequence = Sequence("s", 20, truth_source=truth)
    assert not find_misfit(sequence, flood, shift=0, class_map="")


def test_small_hand_made_files_are_scored():
    def table(frames, left):
        return BoxTable.from_rows(20, frames, [[left, 10, left + 20, 50]] * len(frames), ids=1)

    for true_frames, left in ((range(20), 19), (range(20), 300), (range(2, 20), 10)):
        assert not find_misfit(Sequence("s", 20, truth_source=table(true_frames, 10)), table(range(20), left))


def test_a_class_under_another_name_is_named_and_a_foreign_one_left_out(random, tmp_path):
    sequence = scene(random)
    truth, file = sequence.truth(), tmp_path / "s.csv"

    def write(names):
        rows = zip(truth.frames + 1, truth.ids, *truth.boxes.T, np.array(names)[truth.labels - 1], strict=True)
        lines = ["frame,id,x1,y1,x2,y2,class", "1,99,0,0,9,9,dog", *(",".join(map(str, row)) for row in rows)]
        file.write_text("\n".join(lines))

    write(["car", "person", "truck"])
    assert len(read_tracks(file, sequence)) == len(truth)
    write(["car", "person", "lorry"])
    with pytest.raises(InputError, match="--class-map lorry=truck"):
        read_tracks(file, sequence)
    assert len(read_tracks(file, sequence, class_map="car=car,person=person,lorry=truck")) == len(truth)


def test_labels_in_bursts_or_on_each_objects_own_frames_are_partial(random):
    full = scene(random)
    truth = full.truth()
    staggered = replace(full, truth_source=truth.select((truth.frames + truth.ids) % 5 == 0))
    assert "own key frames" in find_misfit(staggered, found(full, random)).problem
    assert not find_misfit(staggered.with_labelled_frames("all"), found(full, random))
    lone = replace(full, truth_source=truth.select(truth.ids == 0))
    bursts = labelled(lone, lambda frames: frames % 20 < 5)
    assert find_misfit(bursts, found(lone, random)).options == "--labelled-frames present"
    assert not find_misfit(bursts, found(bursts, random))


def test_points_are_checked_like_boxes(random):
    sequence = scene(random, speed=10)
    truth = replace(sequence.truth(), boxes=sequence.truth().boxes[:, [0, 1, 0, 1]])
    sequence = replace(sequence, truth_source=truth)
    assert hota(sequence, truth) == [100] * 3
    assert not find_misfit(sequence, truth)
    assert find_misfit(sequence, moved(truth, -1)).options == "--shift-frames 1"


def test_labels_at_a_step_are_scored_on_their_frames(random):
    full, step = scene(random), int(random.integers(2, 11))
    phase, tracks = int(random.integers(step)), found(full, random, noise=4)
    sparse, frames = labelled(full, lambda f: f % step == phase), range(phase, full.length, step)
    assert not find_misfit(sparse, tracks)
    assert score_sequence(sparse, tracks) == score_sequence(full.window(frames), full.window(frames).in_view(tracks))
    assert [counts.hota for counts in Scorer(sparse).counts(tracks).values()] == pytest.approx(hota(sparse, tracks))
    spans = np.array(gather_evidence(prepare(sparse, tracks))["car"]["spans"])
    assert set(spans[:, 1:3].ravel()) <= set(frames)
    assert spans[:, 2].max() > full.length / 2
    half = sparse.part("val-half")
    assert hota(half, half.in_view(full.truth())) == [100] * 3
    assert max(hota(sparse.with_labelled_frames("all"), full.truth())) < 60
    assert find_misfit(sparse, moved(found(full, random), -1)).options == "--shift-frames 1"


def test_a_step_allows_for_an_added_first_and_last_frame(random):
    full = scene(random)
    sparse = labelled(full, lambda frames: (frames % 10 == 9) | (frames == 0) | (frames == full.length - 1))
    assert np.array_equal(sparse.labelled, np.diff(sparse.truth().offsets) > 0)


def test_a_stride_that_misses_every_label_is_refused(random):
    sequence = labelled(scene(random), lambda frames: frames % 2 == 1).strided(2)
    assert "leave none" in find_misfit(sequence, None).problem


@pytest.mark.parametrize("is_benchmark", [False, True])
def test_other_partial_labels_stop_until_their_frames_are_stated(random, is_benchmark):
    full = replace(scene(random), rules=BENCHMARK) if is_benchmark else scene(random)
    first, last = int(random.integers(20, 60)), int(random.integers(100, 150))
    key_frames = random.choice(full.length, 25, replace=False)
    parts = {
        f"1-{last}": lambda frames: frames < last,
        f"{first + 1}-{last}": lambda frames: (first <= frames) & (frames < last),
        "1-101": lambda frames: (frames <= 100) & (frames % 5 == 0),
        "present": random.choice([lambda f: (f < first) | (f > last), lambda f: np.isin(f, key_frames)]),
    }
    for choice, keep in parts.items():
        sequence = labelled(full, keep)
        for table in (found(full, random), found(full, random, tracked=False), None):
            assert find_misfit(sequence, table).options == f"--labelled-frames {choice}"
            assert not find_misfit(sequence.with_labelled_frames(choice), table)
            assert not find_misfit(sequence.with_labelled_frames("all"), table)
        assert hota(sequence.with_labelled_frames(choice), full.truth()) == [100] * 3


def test_a_half_with_no_labels_is_refused(random):
    full = scene(random)
    half = labelled(full, lambda frames: frames < 50).part("val-half")
    assert find_misfit(half, found(full, random, tracked=False)).cause == "partial labels"


def test_empty_frames_are_scored(random):
    """Everything vanishes for a while. The tracker coasts for two seconds, and always sees a bush."""
    full = scene(random)
    sequence, tracks = labelled(full, lambda frames: (frames < 60) | (frames > 160)), found(full, random)
    tracks = tracks.select((tracks.frames < 80) | (tracks.frames > 160))
    frames, boxes = [*tracks.frames, *range(full.length)], [*tracks.boxes, *[[5, 5, 50, 50]] * full.length]
    tracks = BoxTable.from_rows(full.length, frames, boxes, ids=[*tracks.ids, *[99] * full.length])
    assert not find_misfit(sequence, tracks)
    assert sequence.labelled.all()


def test_stated_frames_survive_views_and_drop_other_labels(random):
    full = scene(random)
    before = full.with_labelled_frames("11-160").part("val-half").strided(2)
    after = full.part("val-half").strided(2).with_labelled_frames("11-160")
    by_plugin = replace(full, labelled_frames=tuple(range(10, 160))).part("val-half").strided(2)
    for view in (before, after, by_plugin):
        assert view.labelled.tolist() == [frame < 160 for frame in view.source_frames]
        assert view.labelled[view.truth().frames].all()


@pytest.mark.parametrize("choice", ["", "some", "9-3", "900-999", "1-", "1,5"])
def test_bad_choices_of_frames_are_refused(choice):
    with pytest.raises(InputError, match="--labelled-frames"):
        Sequence("s", 50).with_labelled_frames(choice)


def test_copies_of_a_sequence_share_a_digest(random):
    sequence = scene(random)
    assert truth_digest(sequence) == truth_digest(replace(sequence, name="copy")) != truth_digest(scene(random))


@pytest.mark.parametrize(
    ("data", "files"),
    [
        ("MOT15/train", "detections/MOT15-frcnn"),
        ("MOT15/train", "results/MOT15-devkit"),
        ("KITTI/training", "results/KITTI-CIWT"),
        ("MOT17/train/MOT17-09-DPM", None),
        ("domains/Ants", None),
    ],
)
def test_real_files_pass(shared, data, files):
    for sequence in open_data(shared / "data" / data):
        read = read_tracks if "results" in str(files) else read_detections
        table = read(shared / "data" / files, sequence) if files else sequence.public()
        assert sequence.labelled.all()
        assert not find_misfit(sequence, table)
        assert not find_misfit(sequence.strided(5), sequence.strided(5).in_view(table))


def test_real_mix_ups_are_named(shared):
    (sequence,) = open_data(shared / "data/MOT15/train/PETS09-S2L1")
    detections = sequence.public()
    assert find_misfit(sequence, moved(detections, 1)).options == "--shift-frames -1"
    assert find_misfit(labelled(sequence, lambda frames: frames < 140), detections).options == "--labelled-frames 1-140"
