"""What is worked out for a workload's choice alone: its accuracy at other resolutions, upsets, and pictures."""

import base64
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from harness.jobs import Runner
from harness.studies.scenes import Scene
from harness.studies.trial import Trial
from reports.record import Figure, ObjectSize, Picture, Reload, Resolution
from workloads.detection.plan import Settings
from workloads.models.catalog import SAMPLE
from workloads.orbit import reload_interval_h

if TYPE_CHECKING:
    from harness.loading import Loaded
    from workloads.imagery.scene import Scene as Pixels

_MOST_POINTS, _MOST_PICTURES, _PICTURE_PX = 5, 6, 1100


def resolutions(trial: Trial, runner: Runner) -> list[Resolution]:
    """From the data's resolution to the camera's by doubling, each at the scale that scores best."""
    mission, finest_m, best = trial.spec.mission, trial.topic.gsd_m, trial.order[0]
    if not (mission and finest_m and trial.scene.view):
        return []
    doublings = math.log2(mission.gsd_m / finest_m)
    step = max(1, math.ceil(doublings / (_MOST_POINTS - 1)))
    finer = [finest_m * 2**power for power in range(0, math.ceil(doublings - 0.3), step)]
    subject, points = best.job.subject, []
    for gsd_m in [*finer, mission.gsd_m]:
        spec = trial.spec.model_copy(update={"mission": mission.model_copy(update={"gsd_m": gsd_m})})
        scene = Scene(spec, trial.topic)
        jobs = [
            (feed.priced.scale, job)
            for feed in scene.feeds(subject)
            if feed.priced.tile_wh == best.feed.priced.tile_wh
            and (job := scene.score_job(subject, feed, best.job.engine(best.setting)))
        ]
        done = runner.run((job for _, job in jobs), f"Scoring at {gsd_m:g} m")
        found = [
            Resolution(model=subject.label, scale=scale, accuracy=job.read(done[job.key]).accuracy)
            for scale, job in jobs
            if job.key in done
        ]
        points += sorted(found, key=lambda point: -point.accuracy.map50.value)[:1]
    return points


def object_sizes(trial: Trial) -> list[ObjectSize]:
    if not trial.scene.view:
        return []
    from workloads.data.resolution import object_sizes

    return [
        ObjectSize.model_validate(
            {"name": name, "objects": found["objects"], "metres": found["length_m"], "pixels": found["length_px"]}
        )
        for name, found in object_sizes(trial.scene.view.scored).items()
    ]


def reload(trial: Trial, runner: Runner) -> Reload | None:
    """Bits are flipped only in a choice that may fly. Otherwise every flip counts as harmful."""
    mission, best = trial.spec.mission, trial.order[0]
    ledger, verdict, share = best.candidate.ledger, best.candidate.verdict, None
    if not (mission and ledger and ledger.upsets_per_day):
        return None
    if verdict and verdict.outcome != "fail" and (scoring := trial.score_job(best)):
        from harness.studies.scoring import UpsetJob

        results = runner.run([UpsetJob(scoring)], "Flipping bits").values()
        share = next(map(Figure.model_validate_json, results), None)
    hours = partial(reload_interval_h, ledger.upsets_per_day, risk=mission.upset_risk)
    if share and share.low and share.high:
        interval = Figure(value=hours(share.value), low=hours(share.high), high=hours(share.low), grade="measured")
    else:  # no flip did harm, or none was tried, so only the shortest interval is known
        interval = Figure(value=hours(share.span[1] if share else 1.0), grade="measured" if share else "datasheet")
    return Reload(upsets_per_day=ledger.upsets_per_day, harmful_share=share, interval_h=interval)


def pictures(trials: Sequence[Trial], with_sample: bool) -> list[Picture]:
    """They are drawn afresh each time, so that the cache never holds a user's pixels."""
    found = []
    for trial in [trial for trial in trials if trial.spec.pictures and trial.scene.view][:_MOST_PICTURES]:
        best = next((entry for entry in trial.order if entry.candidate.accuracy), None)
        if best and trial.scene.view:
            sample = max(trial.scene.view.scored.samples, key=lambda sample: len(sample.boxes))
            model, settings = best.job.subject.load(), replace(best.feed.scored, confidence=trial.spec.confidence)
            with sample.open(trial.spec.bands or None, model.card.channels) as pixels:
                camera = ", through the mission's camera" * bool(trial.spec.mission)
                found.append(
                    _picture(f"{best.candidate.model} on {sample.image.name}{camera}", model, pixels, settings)
                )
    if with_sample:
        from harness.loading import model_of
        from workloads.data.synthetic import generate
        from workloads.imagery.scene import ArrayScene

        ((_, rgb, _),) = generate("overhead", 1, (1088, 608))
        caption = "The sample model on a generated scene, which is a drawing and not imagery"
        found.append(_picture(caption, model_of(SAMPLE), ArrayScene(rgb), Settings()))
    return found


def _picture(caption: str, model: Loaded, pixels: Pixels, settings: Settings) -> Picture:
    from harness.execution import open_runner
    from workloads.detection.pipeline import Detector
    from workloads.imagery.draw import draw
    from workloads.imagery.scene import encoded

    runner = open_runner(model, "onnxruntime")
    detector = Detector(model.card, runner.run, runner.lanes)
    drawn = draw(pixels, detector.detect(pixels, settings).boxes, detector.class_names, _PICTURE_PX)
    return Picture(caption=caption, jpeg_base64=base64.b64encode(encoded(drawn, ".jpg")).decode())
