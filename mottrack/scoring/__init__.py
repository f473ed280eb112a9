"""Benchmark protocols, TrackEval scores and their statistics."""
