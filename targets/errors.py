class TargetError(ValueError):
    """A chip file, graph, timings table or setting cannot be used. The message names it and the cause."""
