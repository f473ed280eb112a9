"""What `mottrack check` found, for the terminal and as JSON."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text


@dataclass
class Checkup:
    """One sequence. Errors would stop a run; warnings are for the user to judge."""

    name: str
    frames: int
    fps: float
    protocol: str
    size: tuple[int, int] | None
    has_pictures: bool
    classes: dict[str, int] = field(default_factory=dict)  # scored boxes
    objects: int | None = None
    detections: int | None = None
    score_range: tuple[float, float] | None = None
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    drawings: list[str] = field(default_factory=list)


@dataclass
class Findings:
    layout: str
    description: list[str]
    sequences: list[Checkup]

    def to_json(self) -> str:
        return json.dumps({"format": 1, **asdict(self)}, indent=1)

    def print(self) -> None:
        console = Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = 200
        console.print(*self.description, sep="\n", soft_wrap=True)
        console.print(self._table())
        classes = sum((Counter(one.classes) for one in self.sequences), Counter[str]())
        lines = ["Classes: " + ", ".join(f"{name} ({count:,} boxes)" for name, count in classes.items())] * bool(
            classes
        )
        lines += [f"Warning: {one.name}: {warning}" for one in self.sequences for warning in one.warnings]
        lines += [f"Error: {error}" for one in self.sequences for error in one.errors]
        lines += [f"Drew {path}" for one in self.sequences for path in one.drawings]
        if not any(one.errors or one.warnings for one in self.sequences):
            lines.append("Nothing looks wrong.")
        console.print(*lines, sep="\n", soft_wrap=True)

    def _table(self) -> Table:
        table = Table(box=box.SIMPLE_HEAD)
        table.add_column("Sequence", overflow="fold")
        for title in ("Frames", "fps", "Size", "Pictures", "Objects", "Detections", "Scores"):
            table.add_column(title, justify="right", overflow="fold")
        for one in self.sequences:
            table.add_row(
                Text(one.name),
                f"{one.frames:,}",
                f"{one.fps:.4g}",
                "{}x{}".format(*one.size) if one.size else "-",
                "yes" if one.has_pictures else "no",
                *("-" if count is None else f"{count:,}" for count in (one.objects, one.detections)),
                "{:.3g} to {:.3g}".format(*one.score_range) if one.score_range else "-",
            )
        return table
