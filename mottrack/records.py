"""What a leaderboard is made of, and the one definition of what identifies a row."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NotRequired, Self, TypedDict

CONTROL_PREFIX = "control:"
CLASS_AVERAGED, DETECTION_AVERAGED = "class-averaged", "detection-averaged"
COMBINED = (DETECTION_AVERAGED, CLASS_AVERAGED)  # the rows that stand for all classes

Interval = list[float]  # low and high, at 95%


@dataclass(frozen=True)
class Method:
    """The SPECs that turn detections into tracks. `embedder` may also be ``"control:NAME"``."""

    tracker: str
    cost: str | None = None
    public_filter: str | None = None
    post: str | None = None
    embedder: str | None = None

    @property
    def control(self) -> str | None:
        """The name of the control that stands in for an embedder, if one does."""
        is_control = self.embedder and self.embedder.startswith(CONTROL_PREFIX)
        return str(self.embedder).removeprefix(CONTROL_PREFIX) if is_control else None


@dataclass(frozen=True)
class Condition:
    """How the input is made harder, for every method alike."""

    stride: int = 1
    dropout: float = 0.0
    jitter: float = 0.0

    @property
    def degradation(self) -> str | None:
        damage = {"dropout": self.dropout, "jitter": self.jitter}
        return ", ".join(f"{name}={share:g}" for name, share in damage.items() if share) or None


class Group(NamedTuple):
    """All that rows must share to be ranked together."""

    data: str | None
    condition: Condition
    class_name: str | None
    detections: str | None
    protocol: str | None
    rules: str | None
    offline: bool


class Identity(NamedTuple):
    """What tells a row from every other. To gather related rows, `_replace` the part in which they may differ."""

    method: Method
    tuned: bool
    group: Group


class Fold(TypedDict):
    held_out: dict[str, list[int]]  # the first and last frame in each sequence, as the data's files number them
    spec: str


class Tuning(TypedDict):
    spec: str  # the best options on all the data
    untuned_HOTA: dict[str, float]  # by class; empty without labels
    untuned_estimate: NotRequired[float | None]
    folds: list[Fold]
    trials: int


class Component(TypedDict):
    kind: str
    spec: str


class Sweep(TypedDict):
    """Where a row lies on a curve."""

    kind: str  # of the component whose option is swept
    spec: str  # with that option's values still joined by |
    option: str
    value: str


class Paired(TypedDict):
    difference: float  # in HOTA
    interval: Interval | None


class Row(dict[str, Any]):
    """One method's scores for one class under one condition.

    It is the dict that ``leaderboard.json`` holds, and each key is also a typed attribute: ``row["HOTA"]`` is
    ``row.HOTA``. A key that does not apply to a row is left out of the file, and reads as its default here.
    """

    # The method
    tracker: str
    cost: str | None = None
    public_filter: str | None = None
    post: str | None = None
    embedder: str | None = None
    stands_for: dict[str, str | None] | None = None  # by kind, the SPEC behind a name of the user's; None for an object
    control: str | None = None
    offline: bool = False
    tuned: Tuning | None = None
    camera: str | None = None
    sweep: Sweep | None = None
    order: int | None = None  # its place in the grid, where the user named or swept methods
    ran_without: list[str] | None = None  # what the tracker can use and was not given: "embeddings", "warp"
    adapted: bool = False  # some of its weights learned from the footage that is scored
    adapted_components: list[Component] | None = None  # whose weights those are

    # The condition and the data
    stride: int = 1
    dropout: float = 0.0
    jitter: float = 0.0
    degradation: str | None = None
    dataset: str | None = None  # the name of the data, where a leaderboard has several
    detector: str | None = None  # that of the detections, where a data set has several
    split: str | None = None
    protocol: str | None = None  # where the boxes came from: public, refined, private, gated:FILTER or outside
    rules: str | None = None  # the benchmark's rules of scoring
    data: str | None = None  # a digest of the labels
    detections: str | None = None  # a digest of the detections
    synthetic: bool = False
    frames: int = 0
    fps: float | None = None

    # The run
    id: str = ""
    tracks: str | None = None  # the folder of its result files
    tracks_digest: str | None = None
    counts: dict[str, float] | None = None  # the tracker's own
    error: str | None = None
    source: str | None = None  # in a merged leaderboard, the run or folder that it came from
    origin: str | None = None  # likewise, a digest of where its detections came from

    # The scores. docs/scoring.md lists the further metrics, which are keys alone.
    HOTA: float | None = None
    DetA: float | None = None
    AssA: float | None = None
    MOTA: float | None = None
    IDF1: float | None = None
    IDSW: int | None = None
    TP: int | None = None
    FP: int | None = None
    FN: int | None = None
    counted_by: str = "TrackEval"
    sequences: dict[str, dict[str, Any]]  # the same for each sequence, with its `counts` and `evidence`

    # Where there are no labels; see docs/unlabelled.md
    estimate: float | None = None  # from 0 to 100
    estimate_deviations: list[list[float]] | None = None  # what its margins are computed from
    estimate_difference: float | None = None
    estimate_difference_interval: Interval | None = None
    track_count: int | None = None
    median_track_seconds: float | None = None
    fragments: int | None = None

    # The statistics; see docs/statistics.md
    ranking: int = 0
    rank: int | None = None
    interval_method: str | None = None
    interval_units: int | None = None
    HOTA_interval: Interval | None = None
    MOTA_interval: Interval | None = None
    IDF1_interval: Interval | None = None
    HOTA_difference: float | None = None
    HOTA_difference_interval: Interval | None = None
    over_none: float | None = None
    over_none_interval: Interval | None = None
    over_random: float | None = None
    over_random_interval: Interval | None = None
    headroom: float | None = None
    headroom_interval: Interval | None = None
    headroom_share: float | None = None
    baseline: str | None = None  # the id of the row that the next two are measured from
    baseline_difference: float | None = None
    baseline_difference_interval: Interval | None = None
    detector_differences: dict[str, Paired] | None = None  # from the same method under each other detector
    same_tracks_as: str | None = None

    def __new__(cls, *_: Any, **__: Any) -> Self:
        row = super().__new__(cls)
        row.__dict__ = row  # so that attributes and keys are one store
        return row

    def __missing__(self, key: str) -> Any:
        if key in Row.__annotations__ and hasattr(Row, key):
            return getattr(Row, key)
        raise KeyError(key)

    @property
    def class_name(self) -> str | None:
        """The key ``class``, which Python does not allow as an attribute."""
        return self.get("class")

    @property
    def is_scored(self) -> bool:
        return self.HOTA is not None and not self.error

    @property
    def is_estimated(self) -> bool:
        return self.estimate is not None and not self.error

    @property
    def method(self) -> Method:
        embedder = CONTROL_PREFIX + self.control if self.control else self.embedder
        return Method(self.tracker, self.cost, self.public_filter, self.post or None, embedder)

    @property
    def condition(self) -> Condition:
        return Condition(self.stride, self.dropout, self.jitter)

    @property
    def identity(self) -> Identity:
        group = Group(
            self.data, self.condition, self.class_name, self.detections, self.protocol, self.rules, self.offline
        )
        return Identity(self.method, bool(self.tuned), group)

    @property
    def labelled_sequences(self) -> frozenset[str]:
        """The names of the sequences that hold a true box of its class."""
        return frozenset(name for name, scores in self.sequences.items() if scores["TP"] or scores["FN"])
