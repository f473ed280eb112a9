"""Whether detections or results line up with the labels. Tries the usual mix-ups on a sample of the frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mottrack.data.boxes import BoxTable, centres
from mottrack.data.locating import is_from_run
from mottrack.data.sequence import Sequence, regular_step, take_frames
from mottrack.errors import InputError
from mottrack.scoring.overlaps import Floats, Integers, best_partners, squares
from mottrack.scoring.partial_labels import has_own_key_frames, unlabelled_frames

Cause = Literal["shift", "drift", "split", "gap", "box format", "scale", "classes", "other sequence", "partial labels"]

_SAMPLE_FRAMES, _SAMPLE_BOXES = 48, 2000  # at most; a crowd needs fewer frames
_GOOD_FIT, _POOR_FIT = 0.6, 0.4  # mean IoU; ordinary trackers reach 0.7 to 0.9
_NEAR_SHIFTS = 12  # frames either way that are all tried
_LONG_GAP = 25  # frames, in which a tracker or a detector would find something again
_AS_IT_IS = "If the file is meant as it is, say so with --shift-frames 0."


@dataclass(frozen=True)
class Misfit:
    """Why boxes cannot be scored against a sequence's labels.

    Attributes:
        problem: What was seen.
        remedy: What to do about it.
        options: The command-line options that put it right, if any do.
    """

    sequence: str
    cause: Cause
    problem: str
    remedy: str
    options: str | None = None

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


def require_aligned(
    sequence: Sequence, table: BoxTable | None, source: object, shift: int | None = None, class_map: str | None = None
) -> None:
    """Raises what `find_misfit` finds. `source` names the boxes in the message."""
    if misfit := find_misfit(sequence, table, shift, class_map, source):
        raise InputError(f"{source}: {misfit}")


def find_misfit(
    sequence: Sequence,
    table: BoxTable | None,
    shift: int | None = None,
    class_map: str | None = None,
    source: object = None,
) -> Misfit | None:
    """What keeps these detections or results from being scored, if anything. With no table, the labels alone speak.

    Args:
        table: As it was read: of the whole sequence, or of the frames in view.
        shift: The user's, which the table has had already. 0 says that its frames are meant as they are.
        class_map: The user's, likewise. With one, the classes are meant as they are.
        source: Where the table was read. The files of a run are complete, whatever frames they lack.
    """
    if not sequence.has_truth:
        return None
    if distance := sequence.match_distance:  # squares of this size match about where their centres do
        as_boxes = replace(sequence.whole, truth_source=squares(sequence.whole.truth(), 3 * distance))
        sequence, table = (
            as_boxes.window(sequence.source_frames),
            None if table is None else squares(table, 3 * distance),
        )
    if table is not None and len(table):
        comparison = _Comparison(sequence, table, shift)
        is_complete = isinstance(source, Path) and is_from_run(source)
        if misfit := comparison.misplaced(is_complete) or (comparison.other_classes() if class_map is None else None):
            return misfit
    return _partial_labels(sequence, None if table is None else sequence.in_view(table))


def _partial_labels(sequence: Sequence, table: BoxTable | None) -> Misfit | None:
    if sequence.whole.labelled.any() and not sequence.labelled.any():
        problem = f"The split and the stride leave none of the labelled frames of {sequence.name}."
        return Misfit(sequence.name, "partial labels", problem, "Change --split, --stride or --labelled-frames.")
    if table is not None and has_own_key_frames(sequence, table):
        problem = f"The objects of {sequence.name} seem to be labelled each on its own key frames."
        remedy = "Export the labels interpolated, or say that they are complete with --labelled-frames all."
        return Misfit(sequence.name, "partial labels", problem, remedy)
    if not len(missing := unlabelled_frames(sequence, table)):
        return None
    filled = _filled(sequence.whole.truth())
    first, last = filled[[0, -1]] + sequence.first_label_frame
    has_holes = ((filled[0] < missing) & (missing < filled[-1])).any()
    options = f"--labelled-frames {'present' if has_holes else f'{first}-{last}'}"
    problem = (
        f"{sequence.name} seems to be labelled only in part: {len(filled):,} of its {sequence.whole.length:,} frames "
        f"have labels, from frame {first} to {last}, but objects seem to be in view in {len(missing):,} others, such "
        f"as frame {missing[0] + sequence.first_label_frame}."
    )
    remedy = f"Score the labelled frames with {options}, or say that the others are empty with --labelled-frames all."
    return Misfit(sequence.name, "partial labels", problem, remedy, options)


class _Comparison:
    """A table beside the labels of the frames that it is taken to cover."""

    def __init__(self, sequence: Sequence, table: BoxTable, shift: int | None) -> None:
        self.sequence, self.table, self.shift = sequence, table, shift
        self.covered = sequence if table.length == sequence.length else sequence.whole
        self.truth, self.filled = self.covered.truth(), _filled(table)
        self.is_result = bool((table.ids >= 0).any())
        self.true_sample, self.sample = self._sample(self.covered.source_frames)
        self.fit = _fit(self.true_sample, self.sample)

    def misplaced(self, is_complete: bool) -> Misfit | None:
        if self.shift == 0:
            return self._other_coordinates()
        misfit = self._other_split() or self._drifting() or self._shifted()
        misfit = misfit or self._other_coordinates() or self._unrelated()
        return misfit if misfit or is_complete else self._skipping() or self._interrupted()

    def _misfit(self, cause: Cause, problem: str, remedy: str, options: str | None = None) -> Misfit:
        return Misfit(self.sequence.name, cause, problem, remedy, options)

    def _sample(self, source_frames: range) -> tuple[BoxTable, BoxTable]:
        """Labels and boxes of some frames that have both, if the table's frames are these of the whole sequence."""
        truth, frames = self.sequence.whole.truth(), self.filled[self.filled < len(source_frames)]
        frames = frames[np.diff(truth.offsets)[source_frames.start + source_frames.step * frames] > 0]
        frames = _spread(frames, len(self.table) / len(self.filled))
        return _objects(truth, source_frames.start + source_frames.step * frames), _objects(self.table, frames)

    def _other_split(self) -> Misfit | None:
        """Boxes that leave many of the labels in view untouched, since they cover other frames."""
        whole, covered, view = self.sequence.whole, self.covered.source_frames, self.sequence.source_frames
        first, last = covered[self.filled[0]], covered[self.filled[-1]]
        labels = np.diff(whole.truth().offsets) * np.isin(np.arange(whole.length), view)
        is_partial = labels[first : last + 1].sum() < 0.75 * labels.sum() and whole.length >= 24
        if not is_partial and self.fit > _GOOD_FIT:
            return None
        if found := self._better_view(is_cut=is_partial and self._is_cut_at(self.filled[-1])):
            return self._split_misfit(*found)
        if is_partial and self._is_cut_at(self.filled[0]) and abs(first - whole.part("val-half").source_frames[0]) <= 2:
            options = "--split val-half" + " --whole-results" * self.is_result
            problem = f"The boxes of {whole.name} begin at its middle, but the labels do not."
            return self._misfit("split", problem, f"Use {options}. {_AS_IT_IS}", options)
        return None

    def _better_view(self, is_cut: bool) -> tuple[str, range] | None:
        """The options and frames of a split or stride that fits clearly better, or as well and ends with the file."""
        reach, merits = int(self.filled[-1]) + 1, {}
        for options, frames in _views(self.sequence.whole, reach, self.sequence.source_frames.step):
            if frames != self.covered.source_frames and 5 <= reach <= len(frames):  # a few frames fit any stride
                truth, sample = self._sample(frames)
                fit = _fit(truth, sample)
                ends_there = is_cut and len(frames) - reach <= 1 and fit > max(0.3, self.fit - 0.02)
                if ends_there or (fit > max(0.5, self.fit + 0.2) and not _stands_still(sample)):
                    merits[options, frames] = round(fit + 0.2 * ends_there, 2), -frames.step
        return max(merits, key=merits.__getitem__, default=None)

    def _is_cut_at(self, frame: int) -> bool:
        """A lone object in a short clip may be lost or found at its very middle by chance."""
        return len(self.filled) >= 50 or bool(np.diff(self.table.offsets)[frame] >= 2)

    def _split_misfit(self, options: str, frames: range) -> Misfit:
        problem = f"The boxes are those of {self.sequence.name} after {options}, with their frames numbered anew."
        if self.is_result:
            remedy = f"Score them with {options}, and without --whole-results."
        elif frames.step == 1:
            shift = f" --shift-frames {frames.start + (self.shift or 0)}" * (frames.start > 0)
            options += shift
            remedy = (
                f"Detections are numbered as in the whole sequence, and the split is applied to them. Use {options}."
            )
        else:
            remedy = "Number detections as in the whole sequence: --split and --stride are applied to them."
            return self._misfit("split", problem, f"{remedy} {_AS_IT_IS}")
        return self._misfit("split", problem, f"{remedy} {_AS_IT_IS}", options)

    def _other_coordinates(self) -> Misfit | None:
        truth, sample = self.true_sample, self.sample
        if self.table.holds_points and self._has_many(sample):
            problem = f"The file holds points, and the labels of {self.sequence.name} are boxes."
            return self._misfit("box format", problem, "Give each point its box, or give the labels as points too.")
        if not len(truth) or not len(sample) or self.fit > _GOOD_FIT:
            return None
        if np.abs(sample.boxes).max() <= 2 and np.abs(truth.boxes).max() > 20:
            problem = f"The boxes are fractions of the picture, and the labels of {self.sequence.name} are pixels."
            return self._misfit("scale", problem, "Multiply them by the picture's width and height.")
        # Of a flood of weak boxes, some fit at any scale.
        sample = sample.select(np.argsort(np.argsort(-sample.scores, kind="stable")) < 2 * len(truth))
        repairs = [*_other_formats(sample.boxes, truth.boxes), *_other_scales(sample.boxes, truth.boxes)]
        if self.fit < _POOR_FIT:
            repairs += (_scaled(sample.boxes, factor) for factor in np.geomspace(1 / 5, 5, 129))
        fits = [_fit(truth, replace(sample, boxes=repair.boxes)) for repair in repairs]
        # A few boxes can land on an object by chance.
        if max(fits) <= (max(0.5, self.fit + 0.2) if self._has_many(sample) and len(truth) >= 10 else 0.9):
            return None
        repair = repairs[int(np.argmax(np.array(fits) > max(fits) - 0.03))]  # round factors come before fitted ones
        if repair.cause == "scale" and _fit(truth, _moved_onto(truth, sample)) > max(fits) - 0.03:
            return None  # an offset explains as much, and only a large one is a mix-up
        problem = f"The boxes fit the labels of {self.sequence.name} badly (mean IoU {self.fit:.2f}): {repair.reason}."
        return self._misfit(repair.cause, problem, "Give the boxes and the labels in the same pixels and format.")

    def _has_many(self, sample: BoxTable) -> bool:
        return len(sample) >= min(50, max(10, 0.1 * len(self.true_sample)))

    def _drifting(self) -> Misfit | None:
        """The start and the end want different shifts."""
        if self.fit > 0.75 or len(self.filled) < 60:
            return None
        first, last = (np.isin(self.table.frames, part) for part in np.array_split(self.filled, 6)[::5])
        start, end = (_ShiftTrial(self.truth, self.table.select(part)) for part in (first, last))
        before, after = start.guess(), end.guess()
        if abs(after - before) < 3 or not end.is_better(after, end.ious(before), 4, min_share=0.5):
            return None
        if not start.is_better(before, start.ious(after), 4, min_share=0.5):
            return None
        problem = (
            f"The boxes drift against the labels of {self.sequence.name}: they need a shift of {before} frames at the "
            f"start, and of {after} at the end."
        )
        remedy = "Make both from the same frames: one side has dropped some, or has another frame rate."
        return self._misfit("drift", problem, f"{remedy} {_AS_IT_IS}")

    def _skipping(self) -> Misfit | None:
        """Results of every n-th frame that keep the numbers of all frames."""
        step = regular_step(self.filled) if self.is_result and len(self.filled) >= 10 else 1
        if step == 1:
            return None
        true_frames = _filled(self.sequence.truth())
        if np.isin(true_frames, _filled(self.sequence.in_view(self.table))).sum() > 0.6 * len(true_frames):
            return None  # the labels or the stride skip the same frames
        options = f"--stride {step * self.covered.source_frames.step} --whole-results"
        problem = f"The results for {self.sequence.name} have boxes in only one frame of {step}."
        return self._misfit("gap", problem, f"Score those frames with {options}. {_AS_IT_IS}", options)

    def _interrupted(self) -> Misfit | None:
        """A long stretch of labels without any box, at whose edge several objects are lost or found at once."""
        in_view, truth = self.sequence.in_view(self.table), self.sequence.truth()
        filled, true_frames = _filled(in_view), _filled(truth)
        if len(filled) < 10:
            return None
        gaps = np.searchsorted(filled, np.setdiff1d(true_frames, filled))  # each is before this filled frame
        sizes = np.bincount(gaps, minlength=1)
        gap = int(sizes.argmax())
        if sizes[gap] < max(_LONG_GAP, 0.05 * len(true_frames), 3 * np.median(np.diff(filled))):
            return None
        edges = filled[max(0, gap - 1) : gap + 1]
        missed = np.setdiff1d(true_frames, filled)[gaps == gap]
        objects = _objects(truth, edges)
        is_cut = best_partners(objects, _objects(in_view, edges)).truth_ious > 0.3
        is_cut &= np.isin(objects.ids, _objects(truth, missed[[_LONG_GAP // 2, -_LONG_GAP // 2]]).ids)
        if len(np.unique(objects.ids[is_cut])) < 3:
            return None
        first, last = (
            self.sequence.source_frames[frame] + self.sequence.first_label_frame for frame in missed[[0, -1]]
        )
        problem = f"There is no box in the frames {first} to {last} of {self.sequence.name}, where its objects go on."
        remedy = "Is the file complete? Score only the frames that it covers with --labelled-frames FIRST-LAST."
        return self._misfit("gap", problem, f"{remedy} {_AS_IT_IS}")

    def _shifted(self) -> Misfit | None:
        if not (guess := _ShiftTrial(self.truth, self.table).guess()):
            return None
        # On slow objects one frame makes less difference than a detector's noise, so it takes many boxes to tell.
        trial = _ShiftTrial(self.truth, self.table, effort=10)
        shift = trial.best_of([guess - 1, guess, guess + 1])
        stays_inside = self.filled[0] + shift >= 0 and self.filled[-1] + shift < self.table.length
        if self.is_result and shift < 0:
            is_shifted = self.shift is None and stays_inside and not self._lags(-shift)
            is_shifted = is_shifted and trial.is_better(shift, trial.ious(0), 4, min_share=0.15)
        elif stays_inside:
            # A shift leaves just as many frames empty at one end.
            leaves_gap = self.filled[0] + shift == 0 or self.filled[-1] + shift == self.table.length - 1
            is_shifted = trial.is_better(shift, trial.ious(0), 2.5 if leaves_gap else 4)
        else:
            rivals = trial.ious(0), trial.ious_once_centred()
            is_shifted = all(trial.is_better(shift, ious, 4, min_share=0.15) for ious in rivals)
        if not is_shifted:
            return None
        options = f"--shift-frames {shift + (self.shift or 0)}"
        problem = (
            f"The boxes are {abs(shift)} frame{'s' * (abs(shift) > 1)} {'early' if shift > 0 else 'late'} for the "
            f"labels of {self.sequence.name}: the mean IoU is {trial.ious(0).mean():.2f}, and "
            f"{trial.ious(shift).mean():.2f} once they are shifted."
        )
        outside = "" if stays_inside else ", and delete the boxes that then fall outside the sequence"
        return self._misfit("shift", problem, f"Use {options}{outside}. {_AS_IT_IS}", options)

    def _lags(self, delay: int) -> bool:
        """Whether tracks begin on their objects, or end with them. They do if the tracker trails, not the file."""
        frames = np.arange(self.table.length - delay - 1)

        def ious(truth: BoxTable, table: BoxTable, step: int) -> Floats:
            return best_partners(_objects(truth, frames), _objects(table, frames + step)).truth_ious

        starts, ends, true_ends = _ends(self.table, first=True), _ends(self.table), _ends(self.truth)
        if ious(self.truth, starts, 0).sum() > ious(self.truth, starts, delay).sum():
            return True
        on_time, late = ((ious(true_ends, ends, step) > 0.2).sum() for step in (0, delay))
        return bool(on_time > max(late, 0.2 * min(len(true_ends), len(ends))))

    def _unrelated(self) -> Misfit | None:
        """Boxes that fit no better than they would a little to the side, unless they trail their objects."""
        truth = self.true_sample
        sample = self.sample.select(np.isin(self.sample.labels, truth.labels))
        if self.fit > _POOR_FIT or not len(truth) or not self._has_many(sample):
            return None
        if len(np.unique(sample.boxes, axis=0)) < 10:
            return None  # a few boxes that stand still may simply be false
        step = (sample.boxes[:, 2:3] - sample.boxes[:, :1]) * [1, 0, 1, 0]
        chance = min(_fit(truth, replace(sample, boxes=sample.boxes + side * step)) for side in (-1, 1))
        trial = _ShiftTrial(self.truth, self.table)
        trails = trial.ious(trial.best_of([-1, -2])).mean() > 1.2 * trial.ious(0).mean() + 0.03
        if self.fit > max(0.1, 1.3 * chance + 0.03) or (trails and self.is_result):
            return None
        problem = f"The boxes fit the labels of {self.sequence.name} about as by chance (mean IoU {self.fit:.2f})."
        remedy = "Check that they are for this sequence, its --split and --stride, and pictures of its size and crop."
        return self._misfit("other sequence", problem, f"{remedy} {_AS_IT_IS}")

    def other_classes(self) -> Misfit | None:
        """Most of the file's classes each lie on the objects of one other class."""
        sequence, truth, sample = self.sequence, self.true_sample, self.sample
        partners = best_partners(truth, sample)
        true = np.flatnonzero((partners.truth_ious >= 0.5) & np.isin(truth.labels, sequence.scored_classes))
        own, given = truth.labels[true], sample.labels[partners.of_truth[true]]
        found = best_partners(truth, sample, same_class=True).truth_ious[true] >= 0.5
        given = np.where(found, own, given)
        if len(true) < 4 or (given == own).all():
            return None
        meanings, objects = {}, {}
        for label in np.unique(given).tolist():
            meanings[label] = int(np.bincount(own[given == label]).argmax())
            if np.mean(own[given == label] == meanings[label]) >= 0.8 and found[own == meanings[label]].mean() <= 0.1:
                objects[label] = len(np.unique(truth.ids[true[given == label]]))
        # A classifier can be wrong about an object or two all along, and more easily among many classes.
        enough = 3 if len(objects) == 1 or len(sequence.scored_classes) > 20 else 2 if found.any() else 1
        swapped = [label for label, count in objects.items() if count >= enough]
        if len(swapped) < len(meanings) / 2 or (len(swapped) == 1 and np.mean(given == swapped[0]) < 0.8):
            return None
        names = sequence.class_names
        options = "--class-map " + ",".join(f"{label}={names[meanings[label]]}" for label in list(meanings)[:20])
        problem = (
            f"The classes seem to be numbered otherwise than in {sequence.name}: boxes read as "
            f"{names.get(swapped[0], swapped[0])!r} lie on objects of the class {names[meanings[swapped[0]]]!r}."
        )
        return self._misfit("classes", problem, f"Say which is which, as in {options}.", options)


class _ShiftTrial:
    """The same sample of one side's boxes, against the other side at several shifts of the table's frames."""

    def __init__(self, truth: BoxTable, table: BoxTable, effort: int = 1) -> None:
        true_frames, frames = _filled(truth), _filled(table)
        # The side that skips frames is the one to sample.
        self._sampled, self._other, self._sign = truth, table, -1
        if len(frames) < 0.75 * len(true_frames):
            self._sampled, self._other, self._sign = table, truth, 1
        self._by_ends = (true_frames[[0, -1]] - frames[[0, -1]]).tolist() if len(true_frames) else []
        filled = _filled(self._sampled)
        self._frames = _spread(filled, len(self._sampled) / max(1, len(filled)), effort)
        self._sample = _objects(self._sampled, self._frames)
        self._ious: dict[int, Floats] = {}

    def _others(self, shift: int) -> BoxTable:
        return _objects(self._other, (self._frames + self._sign * shift).clip(0, self._other.length - 1))

    def ious(self, shift: int) -> Floats:
        """(N,) The best IoU of each sampled box."""
        if shift not in self._ious:
            self._ious[shift] = best_partners(self._sample, self._others(shift)).truth_ious
        return self._ious[shift]

    def best_of(self, shifts: Iterable[int]) -> int:
        return max(sorted(shifts, key=abs), key=lambda shift: self.ious(shift).mean())

    def guess(self) -> int:
        """The shift that fits this sample best."""
        if not len(self._sample) or (self.ious(0).mean() > 0.3 and self.best_of([-3, -1, 0, 1, 3]) == 0):
            return 0
        return self.best_of([*range(-_NEAR_SHIFTS, _NEAR_SHIFTS + 1), *self._by_ends])

    def ious_once_centred(self) -> Floats:
        """Without the boxes' usual offset. Where all objects move alike, that looks like an offset in time."""
        return best_partners(self._sample, _moved_onto(self._sample, self._others(0))).truth_ious

    def _has_others(self, shift: int) -> NDArray[np.bool_]:
        """(N,) Whether the other side has any box in the frame of each sampled one."""
        return np.isin(self._frames + self._sign * shift, _filled(self._other))[self._sample.frames]

    def is_better(self, shift: int, former: Floats, errors: float, min_share: float = 0.03) -> bool:
        """Whether boxes gain by `shift`: more of them than lose, and on average, each by so many standard `errors`."""
        ious, shared = self.ious(shift), self._has_others(shift)
        # Positions must show it, and not where the file begins and ends, unless it misses the labels' frames.
        if (both := shared & self._has_others(0)).any():
            shared = both
        elif _stands_still(self._sample):
            return False
        return _are_better(ious[shared], former[shared], errors, min_share)


def _are_better(ious: Floats, former: Floats, errors: float, min_share: float) -> bool:
    gains = (ious - former)[np.maximum(ious, former) > 0.4]
    signs = np.sign(gains) * (np.abs(gains) > 1e-3)
    if np.count_nonzero(ious > 0.5) <= 0.15 * len(ious) or signs.mean() < min_share or gains.mean() < 0.002:
        return False
    return bool(signs.sum() > errors * np.linalg.norm(signs) and gains.sum() > 0.7 * errors * np.linalg.norm(gains))


def _views(whole: Sequence, reach: int, stride: int) -> Iterator[tuple[str, range]]:
    """The splits and strides that a file of `reach` frames may have had: their options, and their frames."""
    for split in ("all", "train-half", "val-half") if whole.length > 2 else ():
        frames = whole.part(split).source_frames
        longest = len(frames) // reach
        for step in sorted({1, 2, 3, 4, 5, 10, stride, longest, longest + 1} - {0}):
            options = f"--split {split}" * (split != "all" or step == 1) + f" --stride {step}" * (step > 1)
            yield options.strip(), frames[::step]


@dataclass(frozen=True)
class _Repair:
    cause: Cause
    reason: str
    boxes: Floats


def _other_formats(boxes: Floats, true_boxes: Floats) -> Iterator[_Repair]:
    corner, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    height = np.median(boxes[:, 1::2]) + np.median(true_boxes[:, 1::2])
    readings = {
        "the file has x1,y1,x2,y2 where x,y,w,h (left, top, width, height) is expected": np.hstack([corner, size]),
        "the file has x,y,w,h where the labels have x1,y1,x2,y2": np.hstack([corner, corner + boxes[:, 2:]]),
        "the labels have each box's centre where its top left corner is expected": boxes + np.tile(size / 2, 2),
        "the file has each box's centre where its top left corner is expected": boxes - np.tile(size / 2, 2),
        "y counts from the bottom": boxes[:, [0, 3, 2, 1]] * [1, -1, 1, -1] + [0, height, 0, height],
        "x and y are swapped": boxes[:, [1, 0, 3, 2]],
        "width and height are swapped": np.hstack([corner, corner + size[:, ::-1]]),
    }
    return (_Repair("box format", reason, read) for reason, read in readings.items())


def _other_scales(boxes: Floats, true_boxes: Floats) -> Iterator[_Repair]:
    for factor in (2, 1 / 2, 3 / 2, 2 / 3, 3, 1 / 3, 4, 1 / 4, 4 / 3, 3 / 4, 5 / 4, 4 / 5, 6 / 5, 5 / 6):
        yield _scaled(boxes, factor)
    for share in (0.5, 0.9, 1):
        ours, theirs = (np.quantile(side[:, 2:], share, axis=0).clip(1e-9) for side in (boxes, true_boxes))
        x, y = ours / theirs
        reason = f"they are at about {x:.2f} times the scale in x and {y:.2f} in y, as from resized pictures"
        yield _Repair("scale", reason, boxes / [x, y, x, y])


def _scaled(boxes: Floats, factor: float) -> _Repair:
    return _Repair("scale", f"they are at {factor:.3g} times the scale, as from resized pictures", boxes / factor)


def _moved_onto(truth: BoxTable, table: BoxTable) -> BoxTable:
    """The boxes without their usual offset from the labels that they touch."""
    partners = best_partners(truth, table)
    if not (near := partners.truth_ious > 0).any():
        return table
    offset = np.median(centres(truth.boxes[near]) - centres(table.boxes[partners.of_truth[near]]), axis=0)
    return replace(table, boxes=table.boxes + np.tile(offset, 2))


def _filled(table: BoxTable) -> Integers:
    return np.flatnonzero(np.diff(table.offsets))


def _spread(frames: Integers, boxes_per_frame: float, effort: int = 1) -> Integers:
    """A sample from the first frame to the last."""
    count = min(len(frames), effort * int(np.clip(_SAMPLE_BOXES / max(1, boxes_per_frame), 12, _SAMPLE_FRAMES)))
    return frames[np.linspace(0, len(frames) - 1, count).astype(int)]


def _objects(table: BoxTable, frames: Integers) -> BoxTable:
    taken = take_frames(table, frames)[0]
    return taken.select(~taken.extra["region"]) if "region" in taken.extra else taken


def _ends(table: BoxTable, first: bool = False) -> BoxTable:
    """The last box of each id, or the first."""
    order = np.arange(len(table))[:: 1 if first else -1]
    keep = np.zeros(len(table), bool)
    keep[order[np.unique(table.ids[order], return_index=True)[1]]] = True
    return table.select(keep)


def _stands_still(table: BoxTable) -> bool:
    """Whether the boxes fit themselves when their frames are played backwards."""
    return _fit(table, take_frames(table, np.arange(table.length)[::-1])[0]) > 0.9


def _fit(truth: BoxTable, table: BoxTable) -> float:
    """The mean IoU with the best partner, from whichever side does better: misses and false boxes are no mix-up."""
    if not len(truth) or not len(table):
        return 0.0
    partners = best_partners(truth, table)
    return float(max(partners.truth_ious.mean(), partners.track_ious.mean()))
