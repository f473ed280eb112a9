"""Sequences, boxes, file formats and pictures."""
