"""How many processor cores to use."""

import os

MOST_WORKERS = 8  # a worker process costs a second and 200 MB, which small jobs do not win back


def usable_cores() -> int:
    """Those that this process may run on, which under a batch system are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_workers() -> int:
    return min(usable_cores(), MOST_WORKERS)
