"""Detectors, data sets, tiling, training and scoring. Knows nothing of chips."""
