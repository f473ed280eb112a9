"""Plugins made ready to run: data sets, detectors, embedders, trackers, posts and camera motion."""
