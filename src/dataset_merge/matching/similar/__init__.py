"""Finds the rows that are alike or near each other, and keeps apart those that name different things."""
