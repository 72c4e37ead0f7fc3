import json
from pathlib import Path

from reports.load import load_results
from reports.record import Budget

SAVED = Path(__file__).parents[1] / "saved/results-format-1.json"


def lost(old, new, path=""):
    """The places at which `new` does not hold what `old` does."""
    if isinstance(old, dict):
        kept = {key: value for key, value in old.items() if key not in ("format", "checks")}
        return [place for key, value in kept.items() for place in lost(value, new[key], f"{path}.{key}")]
    if isinstance(old, list):
        return [place for index, value in enumerate(old) for place in lost(value, new[index], f"{path}.{index}")]
    return [path] * (old != new)


def test_results_of_format_1_open_whole_and_gain_a_decision():
    old, results = json.loads(SAVED.read_bytes()), load_results(SAVED)
    assert lost(old, results.model_dump(mode="json")) == []
    for was, now in zip(old["candidates"], results.candidates, strict=True):
        checks = {(check["limit"], check["allowed"], check["outcome"]) for check in was["verdict"]["checks"]}
        assert checks == {(check.limit, check.allowed, check.outcome) for check in now.verdict.checks}
    assert all(results.candidates[w.decision.choice].workload == w.name for w in results.workloads)


def test_results_survive_saving_and_hold_every_budget_key(tmp_path):
    results = load_results(SAVED)
    (tmp_path / "results.json").write_text(results.model_dump_json(), encoding="utf-8")
    assert load_results(tmp_path / "results.json") == results
    assert Budget.model_fields.keys() - json.loads(results.model_dump_json())["candidates"][0].keys() == {"margin"}
