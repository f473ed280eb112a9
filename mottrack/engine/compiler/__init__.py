"""Turns a recipe into the instructions that the kernel runs: `trace` its rules, `prune` its pairs, and `assemble`."""
