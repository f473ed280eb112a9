"""Sizes past which input is refused. Each is far above real use."""

from mottrack.errors import InputError

MAX_FILE_BYTES = 512 * 2**20  # one text or JSON file
MAX_LINES = 20_000_000  # in one text file: 25 times MOT20-05's labels
MAX_FRAMES = 10_000_000  # in one sequence: 92 hours at 30 fps
MAX_BOXES_PER_FRAME = 10_000
MAX_OVERLAPS = 100_000_000  # pairs of a true and a predicted box that touch, in one sequence
MAX_ID = 2**53 - 1  # larger whole numbers are not exact as doubles, so two ids could merge
MAX_COORDINATE = 1e9  # pixels
MAX_PIXELS = 2**26  # one picture or mask: twice 8K
MAX_ARCHIVE_BYTES = 64 * 2**30  # unpacked
MAX_ARCHIVE_RATIO = 200  # unpacked to packed size, for archives that unpack to more than 64 MiB
MAX_ARCHIVE_FILES = 1_000_000
MAX_CLASSES = 5_000  # in one data set
MAX_LABEL = 2**31 - 1
MAX_TABLE_BYTES = 8 * 2**30  # TrackEval's tables of ids by ids, for one sequence: about 19,000 ids in all


def check_size(source: object, width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS or width < 0:
        raise InputError(f"{source}: a size of {width}x{height} is empty or past the limit of {MAX_PIXELS:,} pixels.")
