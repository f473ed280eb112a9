import math

from mottrack.engine import Extension, Pairs, Record, Values, declare_cost, for_each

JOINTS = 17
POSE = Extension(columns={"pose": (JOINTS, 2)})


@for_each
def joint_distance(track: Record, detection: Record, scene: Record) -> float:
    """The mean distance between the joints of a detection and those of the track's last one, in pixels."""
    total = 0.0
    for joint in range(JOINTS):
        old, new = track.pose[joint], detection.pose[joint]
        total += math.hypot(new[0] - old[0], new[1] - old[1])
    return total / JOINTS


@declare_cost(limit=0.5, extensions=(POSE,))
def pose(pairs: Pairs) -> Values:
    return joint_distance(pairs) / pairs.track.height
