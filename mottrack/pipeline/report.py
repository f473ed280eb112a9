"""Writes what ``mottrack report`` was asked for."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mottrack.data.files import safe_name, write_atomically
from mottrack.errors import InputError
from mottrack.pipeline.merge import run_or_results
from mottrack.pipeline.run_folder import open_run_folder
from mottrack.report.leaderboard import Leaderboard
from mottrack.report.paper import Layout

DEFAULT_FOLDER = Path("runs/report")
_FORMATS: dict[str, Callable[[Leaderboard], str]] = {
    ".html": Leaderboard.to_html,
    ".htm": Leaderboard.to_html,
    ".tex": Leaderboard.to_latex,
    ".md": Leaderboard.to_markdown,
}


def write_report(
    board: Leaderboard,
    inputs: Sequence[Path],
    out: Path | None = None,
    figures: Sequence[str] = (),
    video: tuple[str, str] | None = None,
    sequence: str | None = None,
    gallery: bool = True,
) -> list[Path]:
    """Write to a folder, or one ``.html``, ``.tex`` or ``.md`` file. Returns that and the extras that were asked for.

    A single run gets a new page in its own folder by default, and keeps its records, less any crops
    of the footage if `gallery` is off.
    """
    inputs = [run_or_results(path) for path in inputs]
    runs = [path.resolve() for path in inputs if (path / "leaderboard.json").exists()]
    tables = ["leaderboard.tex", "leaderboard.md"] if board.layout != Layout() else []
    files = [out] if out and out.suffix.lower() in _FORMATS else []
    if len(inputs) == 1 and runs and (out is None or out.resolve() in runs):
        out = inputs[0] / "report.html"
        files = [out, *(inputs[0] / name for name in tables)]
        if not gallery:
            _remove_pictures(inputs[0])
    out = out or DEFAULT_FOLDER
    if out.resolve() in runs:
        raise InputError(f"{out} is one of the runs to merge. Choose another --out.")
    if files:
        extras = _write_extras(board, out.parent, figures, video, sequence)
        for file in files:
            with write_atomically(file) as temporary:
                temporary.write_text(_FORMATS[file.suffix.lower()](board), encoding="utf-8", errors="backslashreplace")
        return [*files, *extras]
    with open_run_folder(out) as folder:
        extras = _write_extras(board, folder.staging, figures, video, sequence)
        board.save(out, folder.staging)
        folder.publish()
    if not gallery:
        _remove_pictures(out)
    return [
        *(out / name for name in ("report.html", *tables)),
        *(out / path.relative_to(folder.staging) for path in extras),
    ]


def _remove_pictures(folder: Path) -> None:
    """Also from the earlier results that the folder keeps."""
    for record in (folder / "leaderboard.json", *folder.glob("earlier/*/leaderboard.json")):
        Leaderboard.load(record.parent).remove_pictures()


def _write_extras(
    board: Leaderboard, folder: Path, figures: Sequence[str], video: tuple[str, str] | None, sequence: str | None
) -> list[Path]:
    written = []
    if video:
        from mottrack.pipeline.side_by_side import side_by_side  # loads the video encoder

        written.append(folder / f"{safe_name('_'.join(filter(None, [video[0], 'vs', video[1], sequence])))}.mp4")
        side_by_side(board, *video, written[0], sequence)
    if [path for file_format in figures for path in board.save_figures(folder / "figures", file_format)]:
        written.append(folder / "figures")
    return written
