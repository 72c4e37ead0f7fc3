"""From a scene and a callable that runs a batch to one list of detections."""
