"""Finished tracks: scoring their files, and keeping, merging and showing runs."""
