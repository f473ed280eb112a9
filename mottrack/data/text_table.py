"""Delimited text as programs and spreadsheets save it, parsed by numpy, with errors that name the line."""

import csv
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mottrack.data.files import read_text
from mottrack.data.limits import MAX_LINES
from mottrack.errors import InputError

_BLANK = ' \t,;|"\xa0'  # a spreadsheet writes an empty row as a row of delimiters
_NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_SURE_DECIMAL_COMMA = re.compile(r"\d,(?:\d{1,2}|\d{4,})\b|\b0,\d|\d{4},\d")
_MAX_LINE = 2**17 - 1  # the csv module's limit for a field


class TextTable:
    """The rows of a text file, after any title and header.

    Attributes:
        lines: The rows of data. Blank rows and comments are left out.
        first: The fields of the first of them.
        headers: The rows above them that could name the columns. There may be a row of units too.
    """

    def __init__(self, path: Path, head_only: bool = False) -> None:
        self.path = path
        self._text = read_text(path)
        if head_only:
            self._text = "\n".join(self._text[: 2**20].split("\n", 200)[:200])
        if len(self._text) > MAX_LINES and self._text.count("\n") > MAX_LINES:
            raise InputError(f"{path} has more than {MAX_LINES:,} lines, which is the limit.")
        lines = [line for line in self._text.split("\n") if line.strip(_BLANK)]
        start = next((index for index, line in enumerate(lines[:100]) if _is_data(line)), len(lines))
        self._start, self.lines = start, lines[start:]
        if "#" in self._text:
            self.lines = [line for line in self.lines if line[0] != "#"]
        sample = (self.lines or lines or [""])[0 if self.lines else -1][:_MAX_LINE]
        self.delimiter = _find_delimiter(sample, has_numbers=bool(self.lines))
        self.first = _split(sample, self.delimiter) if self.lines else []
        names = (_split(line[:_MAX_LINE].lstrip("# "), self.delimiter) for line in lines[: min(start, 100)])
        # A title has fewer fields than a row of data.
        self.headers = [fields for fields in names if sum(map(bool, fields)) >= max(3, self.width - 1)]
        if lines and not self.lines and (not self.headers or len(lines) > 5):
            raise InputError(f"{path} holds no rows of numbers. It starts with {lines[0][:60]!r}.")

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def width(self) -> int:
        """The number of columns, less empty ones at the end."""
        return max((index + 1 for index, field in enumerate(self.first) if field), default=0)

    def split_on_blanks(self) -> None:
        """For a format whose fields may hold other delimiters."""
        self.delimiter, self.first = None, self.lines[0].split()

    def where(self, row: int) -> str:
        lines = [(number, line) for number, line in enumerate(self._text.split("\n"), 1) if line.strip(_BLANK)]
        numbers = [number for number, line in lines[self._start :] if line[0] != "#"]
        return f"{self.path}, line {numbers[row]}"

    def columns(
        self, numbers: Iterable[int], texts: Iterable[int] = (), optional: Collection[int] = ()
    ) -> dict[int, NDArray[Any]]:
        """Parse these columns, by position: (N,) floats, and (N,) stripped strings.

        The `optional` ones are floats too. An empty cell is NaN there, and a column with other text is left out.
        """
        kinds: dict[int, Any] = {**dict.fromkeys(numbers, np.float64), **dict.fromkeys(texts, object)}
        try:
            return self._columns(kinds | dict.fromkeys(optional, np.float64))
        except InputError:
            if not optional:
                raise
        columns = self._columns(kinds | dict.fromkeys(optional, object))
        convert = _from_decimal_comma if self._has_decimal_commas else float
        for column in optional:
            cells = columns.pop(column)
            with suppress(ValueError):
                if any(cells):
                    columns[column] = np.array([convert(cell or "nan") for cell in cells])
        return columns

    def _columns(self, kinds: dict[int, Any]) -> dict[int, NDArray[Any]]:
        if not self.lines:
            return {column: np.zeros(0, kind) for column, kind in kinds.items()}
        if max(kinds) >= len(self.first):
            raise InputError(f"{self.where(0)}: expected at least {max(kinds) + 1} columns, found {len(self.first)}.")
        floats = [column for column, kind in kinds.items() if kind is np.float64]
        # Integers parse four times quicker, so they are tried for the columns that seem to hold nothing else.
        whole = {} if self._has_decimal_commas else dict.fromkeys(self._whole_columns(floats), np.int64)
        parsed = self._parse(self.lines, kinds | whole)
        if parsed is None and whole:
            parsed = self._parse(self.lines, kinds)
        if parsed is None:
            raise self._explain(self._first_bad_row(kinds), floats)
        return {
            column: parsed[str(column)].astype(float) if kind is np.float64 else _stripped(parsed[str(column)])
            for column, kind in kinds.items()
        }

    def _whole_columns(self, columns: list[int]) -> list[int]:
        sample = [line.split(self.delimiter) for line in self.lines[:: len(self) // 30 + 1]]
        return [c for c in columns if all(len(row) > c and row[c].strip().lstrip("-").isdigit() for row in sample)]

    def _parse(self, lines: list[str], kinds: dict[int, Any]) -> NDArray[Any] | None:
        # Unused columns are parsed too, to one character, so that a row of another length is noticed.
        dtype = np.dtype([(str(column), kinds.get(column, "U1")) for column in range(len(self.first))])
        converters: Any = {c: _from_decimal_comma for c in kinds if kinds[c] is np.float64 and self._has_decimal_commas}
        try:
            parsed = np.loadtxt(
                lines, dtype, comments=None, delimiter=self.delimiter, converters=converters, quotechar='"', ndmin=1
            )
        except ValueError:
            return None
        return parsed if len(parsed) == len(lines) else None  # an unclosed quote swallows the rows after it

    def _first_bad_row(self, kinds: dict[int, Any]) -> int:
        start, stop = 0, len(self)
        while stop - start > 1:
            middle = (start + stop) // 2
            start, stop = (start, middle) if self._parse(self.lines[start:middle], kinds) is None else (middle, stop)
        return start

    @cached_property
    def _has_decimal_commas(self) -> bool:
        if self.delimiter == "," and '"' not in self._text:
            return False
        if "," not in self._text:
            return False
        fields = (field for line in self.lines[:5000] for field in _split(line[:_MAX_LINE], self.delimiter))
        numbers = " ".join(field for field in fields if _NUMBER.fullmatch(field))
        if "," in numbers and ("." in numbers or not _SURE_DECIMAL_COMMA.search(numbers)):
            example = next(number for number in numbers.split() if "," in number)
            row = next(row for row, line in enumerate(self.lines) if example in line)
            raise InputError(
                f"{self.where(row)}: the comma in {example!r} may mark decimals or thousands. "
                "Save the file with decimal points and no thousands separators."
            )
        return "," in numbers

    def _explain(self, row: int, floats: list[int]) -> InputError:
        fields = _split(self.lines[row][:_MAX_LINE], self.delimiter)
        problem = f"cannot read {self.lines[row][:60]!r}"
        if len(fields) != len(self.first):
            problem = f"the first row has {len(self.first)} columns, and this one {len(fields)}"
        elif bad := [column for column in floats if not _NUMBER.fullmatch(fields[column])]:
            found = repr(fields[bad[0]][:40]) if fields[bad[0]] else "empty"
            problem = f"column {bad[0] + 1} should be a number, and is {found}"
        return InputError(f"{self.where(row)}: {problem}.")


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def _is_data(line: str) -> bool:
    """Generous, so that a damaged first row is reported and not taken for a title."""
    words = [word for word in re.split(r'[\s,;|"]+', line[:2000]) if word]
    numbers = sum(map(is_number, words))
    return (
        line[0] != "#"
        and bool(words)
        and (
            numbers == len(words)
            or numbers >= 4
            or (numbers > 1 and is_number(words[0]))
            or (numbers == 3 and len(words) < 6)
        )
    )


def _find_delimiter(line: str, has_numbers: bool) -> str | None:
    """The one that yields the most numbers, or names. None stands for runs of blanks."""

    def yield_of(delimiter: str | None) -> tuple[int, bool]:
        fields = _split(line, delimiter)
        good = [is_number(field) if has_numbers else True for field in fields if field]
        return sum(good) - (len(good) - sum(good) if delimiter == "," and re.search(r"[;\t|]", line) else 0), all(good)

    candidates: list[str | None] = [delimiter for delimiter in ("\t", ";", "|", ",") if delimiter in line]
    return max([*candidates, None] if has_numbers else candidates or [None], key=yield_of)


def _split(line: str, delimiter: str | None) -> list[str]:
    line = line if delimiter else " ".join(line.split())
    return [field.strip() for field in next(csv.reader([line], delimiter=delimiter or " "), [])]


def _from_decimal_comma(field: str) -> float:
    return float(field.replace(".", "?").replace(",", "."))  # here a point could only separate thousands


def _stripped(column: NDArray[Any]) -> NDArray[Any]:
    return np.array([text.strip() for text in column.tolist()], object)
