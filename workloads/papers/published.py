"""Figures quoted from the papers. They are shown beside our results and enter no fit."""

TILED_TITLE = "On-Orbit Fast Small Target Detection Method Based on Improved YOLOv5 Model"
SPACE_TITLE = "Improved Space Object Detection Based on YOLO11, Aerospace 2025, 12(7), 568"

SCENE_WH, TILE_WH, SCALED_WH = (4960, 2912), (2560, 1536), (4096, 2400)
INSTANCES, BATCH = 2, 2
LITE_SCENE_MS, GAIN_MS = 100.0, 30.0

# Differences in mAP50 and mAP50-95, from 0 to 1.
LITE_MINUS_ORIGINAL = (-0.006, -0.012)
SIX_MINUS_THREE_ANCHORS = (0.014, 0.016)

# The space-object paper's Tables 3 (SPARK 2022), 4 (its small objects) and 6 (SPEED).
SPARK_SCORES = {
    "baseline": (0.964, 0.865),
    "bilateral": (0.973, 0.887),
    "clahe": (0.978, 0.894),
    "replay": (0.986, 0.915),
    "random-extra": (0.970, 0.889),
    "p2": (0.981, 0.908),
    "complete": (0.990, 0.926),
}
SPARK_SMALL_SCORES = {
    "baseline": (0.901, 0.786),
    "replay": (0.969, 0.862),
    "p2": (0.945, 0.838),
    "complete": (0.983, 0.885),
}
SPEED_SCORES = {
    "baseline": (0.977, 0.905),
    "bilateral": (0.980, 0.909),
    "clahe": (0.987, 0.924),
    "replay": (0.990, 0.927),
    "random-extra": (0.986, 0.921),
    "p2": (0.984, 0.918),
    "complete": (0.995, 0.935),
}

# Name: model, bilateral filter, CLAHE, and the kind of extra samples.
SPACE_VARIANTS = {
    "baseline": ("yolo11n", False, False, ""),
    "bilateral": ("yolo11n", True, False, ""),
    "clahe": ("yolo11n", False, True, ""),
    "replay": ("yolo11n", False, False, "replay"),
    "random-extra": ("yolo11n", False, False, "random"),
    "p2": ("yolo11n-p2", False, False, ""),
    "complete": ("yolo11n-p2", True, True, "replay"),
}
