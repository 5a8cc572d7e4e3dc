"""Finds the source text of a function, and makes functions from source text."""
