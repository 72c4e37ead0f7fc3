class ReportError(ValueError):
    """A results file cannot be used. The message names it and the cause."""
