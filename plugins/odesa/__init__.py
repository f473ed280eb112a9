"""The ODESA embedder with its bundled weights, and the trainers that made them."""

from collections.abc import Iterator

from mottrack import Entry, hookimpl

_PAPER = "Borysenko, Mykheievskyi and Porokhonskyy, ODESA: Object Descriptor that is Smooth Appearance-wise, 2020"


@hookimpl
def mottrack_embedders() -> Iterator[Entry]:
    yield Entry(
        "odesa",
        f"{__name__}.embedder:odesa",
        "A small descriptor for any kind of object. Its weights are bundled; weights=plus is the better model.",
        _PAPER,
        trained_on="photographs, without identity labels (not the authors' weights)",
        weights=f"{__name__}.embedder:chosen_weights",
    )


@hookimpl
def mottrack_trainers() -> Iterator[Entry]:
    for name, summary, reference in (
        ("odesa", "Train ODESA on photographs, or adapt it to video, with or without labels.", _PAPER),
        ("hardnet", "Train HardNet on photographs.", "Mishchuk et al., NeurIPS 2017"),
        ("sosnet", "Train SOSNet on photographs.", "Tian et al., CVPR 2019"),
    ):
        yield Entry(name, f"{__name__}.trainers:{name}", summary, reference, extra="torch")
