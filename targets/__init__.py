"""Chips, kernels, cost models, calibration and the back ends that really execute. Knows nothing of boxes."""
