"""`auto`: a tracker and a post-processor that learned from simulated scenes, and their trainer."""
