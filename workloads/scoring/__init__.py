"""Whole-scene accuracy."""
