"""Expressions over one row: the tree that `filter`, `where` and `compute` share, and its functions."""
