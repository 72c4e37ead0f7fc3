class WorkloadError(ValueError):
    """A model, image, label file or setting cannot be used. The message names it and the cause."""
