import numpy as np
import pytest

import mottrack
from mottrack.errors import InputError, PluginError
from mottrack.plugin.trackers import resolve_cost

BOXES = np.array([[0, 0, 40, 100], [200, 0, 240, 100]], float)
PLUGIN = """
import numpy as np
from mottrack import Entry, Tracked, hookimpl

def height_change(pairs, scale: float = 1.0):
    return scale * np.abs(np.log(pairs.detection.height / pairs.track.height))

COSTS = {
    "height_change": height_change,
    "forbid": lambda pairs: pairs.iou + np.inf,
    "compiled_nan": lambda pairs: np.log(pairs.iou - 2),
    "called_nan": lambda pairs: np.full(len(pairs), np.nan),
    "minus_inf": lambda pairs: pairs.iou - np.inf,
    "matrix": lambda pairs: np.zeros((len(pairs), 2)),
    "scalar": lambda pairs: 0.5,
    "nothing": lambda pairs: None,
    "misspelt": lambda pairs: pairs.detection.hieght,
}

class Rows:
    def update(self, boxes, scores, labels=None, embeddings=None):
        return Tracked(np.arange(len(boxes)) + 1, boxes, np.arange(len(boxes)))

@hookimpl
def mottrack_costs():
    return [Entry(name, cost, "") for name, cost in COSTS.items()]

@hookimpl
def mottrack_filters():
    yield Entry("indices", lambda candidates, public: np.arange(len(candidates)), "")

@hookimpl
def mottrack_trackers():
    yield Entry("rows", Rows, "")
    yield Entry("number", lambda: 3, "")
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugin") / "mine.py"
    path.write_text(PLUGIN)
    return mottrack.load_registry([path])


def survivors(tracker, second=BOXES, **inputs):
    """The ids of the first frame that the second one continues."""
    tracker.update(BOXES, [0.9, 0.9], **inputs)
    return tracker.update(second, [0.9, 0.9], **inputs).ids.tolist()


@pytest.mark.parametrize(
    ("spec", "terms"),
    [
        ("iou", [(1, "iou")]),
        (" 0.7 * iou + .3*cosine:limit=0.4", [(0.7, "iou"), (0.3, "cosine:limit=0.4")]),
        ("1e+1*center+buffered_iou:buffer=5e-1", [(10, "center"), (1, "buffered_iou:buffer=0.5")]),
        ("mahalanobis:limit=1e+2+iou", [(1, "mahalanobis:limit=100.0"), (1, "iou")]),
    ],
)
def test_costs_are_weighted_sums(spec, terms):
    assert [(weight, choice.spec) for weight, choice in resolve_cost(spec)] == terms


@pytest.mark.parametrize(
    "spec", ["0*iou", "1.2.3*iou", "-1*iou", "iou+", "iou-cosine", "iuo", "iou:limit=inf", "iou:x=1"]
)
def test_a_malformed_cost_is_refused(spec):
    with pytest.raises(InputError):
        mottrack.create_tracker("bytetrack", cost=spec)


@pytest.mark.parametrize(
    ("cost", "kept"),
    [
        ("iou", False),
        ("iou:limit=0.8", True),
        ("center", True),
        ("0.9*iou+0.1*center", True),
        ("iou+0.01*center", False),
    ],
)
def test_limits_add_up_with_the_same_weights(cost, kept):
    """After a shift of 24 pixels, `iou` is 0.75 against its limit of 0.7, and `center` 0.38 against 1."""
    tracker = mottrack.create_tracker("bytetrack", cost=cost)
    assert survivors(tracker, BOXES + np.array([24, 0, 24, 0])) == [1, 2] * kept


@pytest.mark.parametrize(
    ("cost", "kept"), [("height_change", True), ("height_change:scale=3", False), ("iou+forbid", False)]
)
def test_a_plugins_cost_takes_options_and_the_stages_limit(cost, kept, registry):
    tracker = mottrack.create_tracker("bytetrack", cost=cost, registry=registry)
    assert survivors(tracker, BOXES * [1, 1, 1, 1.5]) == [1, 2] * kept


@pytest.mark.parametrize("name", ["compiled_nan", "called_nan", "minus_inf", "matrix", "scalar", "nothing", "misspelt"])
def test_a_faulty_cost_is_named_with_its_file(name, registry):
    with pytest.raises(PluginError, match=rf"cost '{name}' from .*mine\.py"):
        survivors(mottrack.create_tracker("bytetrack", cost=f"iou+{name}", registry=registry))


@pytest.mark.parametrize("name", ["bytetrack", "botsort"])
def test_a_cost_that_reads_appearance_makes_embeddings_necessary(name):
    with pytest.raises(InputError, match="needs embeddings"):
        survivors(mottrack.create_tracker(name, cost="cosine"))


def test_a_faulty_filter_is_named(registry):
    with pytest.raises(PluginError, match=r"filter 'indices' from .*mine\.py.*booleans"):
        survivors(mottrack.create_tracker("sort", public_filter="indices", registry=registry), public=BOXES)


def test_a_tracker_need_not_be_a_recipe(registry):
    assert survivors(mottrack.create_tracker("rows", registry=registry)) == [1, 2]
    with pytest.raises(PluginError, match=r"tracker 'number'.*Recipe"):
        mottrack.create_tracker("number", registry=registry)


@pytest.mark.parametrize("options", [{"cost": "iou"}, {"classes": "ignore"}, {"public_filter": "iou"}])
def test_what_only_recipes_can_do_is_refused_and_not_ignored(options, registry):
    with pytest.raises(InputError, match="tracker 'rows'"):
        mottrack.create_tracker("rows", registry=registry, **options)


def test_keywords_override_the_spec():
    assert survivors(mottrack.create_tracker("ocsort:min_score=0.95")) == []
    assert survivors(mottrack.create_tracker("ocsort:min_score=0.95", min_score=0.5)) == [1, 2]


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("bytetrak", {}, "bytetrack"),
        ("bytetrack:high_scor=1", {}, "high_score"),
        ("bytetrack:high_score=high", {}, "a number"),
        ("sort", {"fps": 0}, "fps"),
        ("sort", {"fps": float("nan")}, "fps"),
        ("deepsort:gallery=0", {}, "gallery"),
        ("sort:classes=car+truk", {"class_names": {1: "car", 2: "truck"}}, "truk.*truck"),
    ],
)
def test_a_bad_choice_is_explained(spec, options, message):
    with pytest.raises(InputError, match=message):
        mottrack.create_tracker(spec, **options)


def test_groups_that_share_a_class_are_refused():
    with pytest.raises(InputError, match="classes="):
        mottrack.create_tracker("sort", classes="1+2/2+3")
