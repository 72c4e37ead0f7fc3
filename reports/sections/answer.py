"""The first screen: what to choose, how it stands against each limit, what came second, and what to do next."""

from collections.abc import Iterator

from reports.document import Block, Code, Fold, Heading, Items, Table, Text
from reports.record import Candidate, Decision, NextStep, Remedy, Results, Workload
from reports.sections.tables import Chips, key_to, requirement_table
from reports.wording import amount, capitalised, counted, listed, margin, ranged

_FIRST_REMEDIES = 3


def failures(results: Results) -> Iterator[Block]:
    if results.failures:
        count = counted(len(results.failures), "job")
        yield Text(
            f"This answer is incomplete: {count} failed, so some candidates or scores are missing.", "answer", "fail"
        )
        rows = [(failure.job, failure.message) for failure in results.failures]
        yield Table(["Job", "Cause"], rows[:3])
        if rows[3:]:
            yield Fold("The other jobs that failed", [Table(["Job", "Cause"], rows[3:])])


def recommendation(workload: Workload, chips: Chips) -> Text:
    if not workload.decision:
        return Text("No candidate could be run.", "answer", "fail")
    best = chips.results.candidates[workload.decision.choice]
    name, verdict = chips.describe(best), best.verdict
    if not verdict:
        return Text(f"With no budget to judge by, the choice is {name}, by accuracy, evidence and energy.", "answer")
    unmet = listed(check.requirement.label for check in verdict.unmet if check.outcome == verdict.outcome)
    every = f"all {len(verdict.checks)} requirements" if len(verdict.checks) > 2 else "every requirement"
    text = {
        "pass": f"Choose {name}, which meets {every}.",
        "too close": f"Nothing is sure to pass: the likeliest is {name}, which is too close to call on {unmet}.",
        "unknown": f"Nothing can be shown to pass: the likeliest is {name}, for which there is no figure for {unmet}.",
        "fail": f"Nothing passes: the nearest is {name}, which fails on {unmet}.",
    }[verdict.outcome]
    return Text(text, "answer", verdict.outcome)


def question(workload: Workload) -> str:
    """The mission in a sentence or two."""
    mission, parts = workload.mission, []
    if mission:
        width = (
            f"{mission.line_pixels:,} pixels wide"
            if mission.line_pixels
            else f"{amount(mission.swath_km or 0, 'km')} wide"
        )
        parts.append(
            f"The camera is {width}, sees {amount(mission.gsd_m, 'm')} a pixel from "
            f"{amount(mission.altitude_km, 'km')}, and images for {amount(100 * mission.duty)}% of each orbit."
        )
    if workload.budget.margin:
        parts.append(f"{amount(100 * workload.budget.margin)}% of every resource is kept in reserve.")
    return " ".join(parts)


def first_screen(workload: Workload, chips: Chips) -> Iterator[Block]:
    yield recommendation(workload, chips)
    if not (decision := workload.decision):
        return
    best = chips.results.candidates[decision.choice]
    table = requirement_table(best)
    yield from [Text(question(workload))] * bool(question(workload))
    yield table
    yield from key_to([table])
    yield from (Text(caution, "note") for caution in _cautions(workload, best))
    yield from runner_up(decision, chips)
    yield Heading("What to change or measure next", 3)
    yield from what_next(workload, decision, chips)


def _cautions(workload: Workload, best: Candidate) -> Iterator[str]:
    if workload.accuracy_unknown:
        yield workload.accuracy_unknown
    elif best.accuracy:
        seen = f" at {amount(best.accuracy.gsd_m, 'm')} a pixel" if best.accuracy.gsd_m else ""
        limited = {"recall", "false_alarms_per_km2"} & workload.budget.limits.keys()
        yield (
            f"Accuracy is on the data set “{best.accuracy.dataset}”{seen}. "
            "mAP50 is the usual score of a detector, from 0 to 1."
            + f" Recall is the share of objects found, at a confidence of {workload.confidence:g}."
            * bool(limited)
        )
    sends_too_much = best.verdict and any(check.limit == "downlink_gb_per_day" for check in best.verdict.unmet)
    if sends_too_much and workload.mission and workload.mission.objects_per_km2 is None:
        yield "The downlink takes all the ground to be as crowded as one scene. Set objects_per_km2 to your own figure."
    if best.extrapolates:
        yield "The latency is for a run unlike any that was timed on this chip, so its interval is wider."


def runner_up(decision: Decision, chips: Chips) -> Iterator[Text]:
    if decision.runner_up is not None:
        yield Text(
            f"The runner-up is {chips.describe(chips.results.candidates[decision.runner_up])}. {decision.why}".strip()
        )


def what_next(workload: Workload, decision: Decision, chips: Chips) -> Iterator[Block]:
    best = chips.results.candidates[decision.choice]
    if decision.remedies:
        yield Text("Each of these changes to the study was tried, and passes:")
        yield Items([remedy_text(remedy) for remedy in decision.remedies[:_FIRST_REMEDIES]])
    elif decision.outcome == "fail":
        yield Text("No small change that was tried meets every limit at once. Taking them one at a time:")
        yield Items(list(shortfalls(decision, best, chips)))
    elif not best.verdict:
        yield Text(
            "For a verdict, add a [budget] and a [mission] to a study file, and give that file to orbitbench report."
        )
    elif decision.outcome == "pass":
        check = best.verdict.checks[0]
        yield Text(f"The tightest requirement is {check.requirement.label}, with {margin(check)}.")
    steps, uncertain = decision.next_steps, decision.is_uncertain
    if steps and (uncertain or not decision.remedies):
        yield from _step(steps[0]) if uncertain else [Text(steps[0].text)]
    more: list[Block] = [block for step in steps[uncertain:] for block in _step(step)]
    for remedy in decision.remedies:
        more += [
            Text(f"{remedy_text(remedy)} Then {chips.describe(remedy.candidate)} passes:"),
            requirement_table(remedy.candidate),
        ]
    if decision.remedies and decision.shortfalls:
        more += [Text("As the study stands:"), Items(list(shortfalls(decision, best, chips)))]
    if more:
        yield Fold("Every change and measurement in full, with commands", more, in_markdown=True)


def remedy_text(remedy: Remedy) -> str:
    lines = listed(edit.line + f" under [{edit.table}]" * bool(edit.table) for edit in remedy.edits)
    return f"{remedy.text} In the study, write {lines}." if lines else remedy.text


def _step(step: NextStep) -> Iterator[Block]:
    yield Text(step.text)
    if step.commands:
        yield Code("\n".join(step.commands))


def shortfalls(decision: Decision, best: Candidate, chips: Chips) -> Iterator[str]:
    checks = {check.limit: check for check in best.verdict.checks} if best.verdict else {}
    for shortfall in decision.shortfalls:
        need = checks[shortfall.limit].requirement
        name = capitalised(need.label)
        if shortfall.passing:
            yield f"{name}: {counted(shortfall.passing, 'candidate')} would pass, but not on every other limit."
        elif shortfall.change:
            yield f"{name}: this change was tried, and meets it. {shortfall.change}"
        elif shortfall.best is None:
            yield f"{name}: no candidate has a figure."
        else:
            best_figure = ranged(getattr(chips.results.candidates[shortfall.best], need.field), unit=need.unit)
            yield f"{name}: no single change was found that meets it. The best figure is {best_figure}."
