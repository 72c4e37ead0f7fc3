"""Latency, energy and memory of a kernel list on a chip, for one inference or a whole scene."""
