"""One training loop for both papers' networks."""

import workloads.networks  # noqa: F401 - checks for torch and sets ultralytics' switches
