"""Rows as bytes, and the few ways to look inside them."""
