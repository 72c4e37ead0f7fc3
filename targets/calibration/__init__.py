"""Fitting cost models to timings, and measuring their error on timings that were left out."""
