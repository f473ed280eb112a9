"""Finding components, and turning a SPEC into one with checked options."""
