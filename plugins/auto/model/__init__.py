"""What `auto` computes on each frame. These are plain loops over the engine's records, which the engine compiles.

Nothing here is in pixels, in seconds or on a detector's score scale. Lengths are in a track's `unit`, the square root
of its area. Time is in looks: the usual interval between two frames that have detections. A box has four axes: the x
and y of its centre, and the logarithms of its width and height.
"""
