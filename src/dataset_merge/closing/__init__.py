"""The jobs that end a recipe, and work on its final rows: provenance, the duplicate report, inspect and forget."""
