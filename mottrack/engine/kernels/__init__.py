"""Plain loops, which `jit` compiles. `step.advance` runs a recipe's program by calling the other modules."""
