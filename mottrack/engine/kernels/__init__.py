"""The compiled arithmetic. `step.advance` runs a recipe's program by calling the other modules."""
