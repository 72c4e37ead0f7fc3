"""Labelled imagery: one reader per format, a generator, and a writer of working copies."""
