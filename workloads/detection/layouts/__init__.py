"""Turning a detector's outputs into boxes."""
