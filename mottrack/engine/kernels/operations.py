"""The instruction set. A recipe compiles to a list of these, which runs once per frame."""

from enum import IntEnum, auto

SCRATCH_REGISTERS = 8  # the first registers are the kernels' own, and are indexed by track or detection too


class Op(IntEnum):
    # Arithmetic: one value for each entry of the current list, into the register `out`.
    CONSTANT = auto()
    TRACK = auto()
    DETECTION = auto()
    SCENE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    MINIMUM = auto()
    MAXIMUM = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    WHERE = auto()
    ABSOLUTE = auto()
    SQRT = auto()
    LOG = auto()
    EXP = auto()
    ARCCOS = auto()
    POWER = auto()
    IOU = auto()
    COSINE_DISTANCE = auto()
    TOTAL = auto()
    RIVAL = auto()
    NETWORK = auto()
    CHECK = auto()
    CALL = auto()
    # Steps of a frame. Those that take a value read the register `a`.
    RUN = auto()  # a function of an extension, at the address `b`
    LOAD = auto()
    PASS_TIME = auto()
    PREDICT = auto()
    LIST_TRACKS = auto()
    LIST_DETECTIONS = auto()
    LIST_PAIRS = auto()
    LIST_MATCHES = auto()
    KEEP = auto()
    SET_TRACK = auto()
    SET_DETECTION = auto()
    SET_AFFINITY = auto()
    ASSIGN = auto()
    ACCEPT = auto()
    LEARN_DISTANCES = auto()
    UPDATE = auto()
    MEASURE_DETECTIONS = auto()
    MEASURE_TRACKS = auto()
    START = auto()
    LEARN_LIMIT = auto()
    RETIRE = auto()
    SHOW = auto()
    END = auto()
    HALT = auto()


class Pause(IntEnum):
    """Why the kernel returned to Python. After the first four, it resumes where it stopped."""

    CALL = auto()
    RUN = auto()
    MORE_ROOM = auto()
    MORE_PAIRS = auto()
    DONE = auto()
    BAD_ROW = auto()
    BAD_COST = auto()
    FAILED = auto()


class Solver(IntEnum):
    OPTIMAL = auto()
    CASCADE = auto()
    ITERATIVE = auto()
