"""The networks behind the published timings, which are priced but never trained."""
