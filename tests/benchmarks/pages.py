"""The default report from a cold cache, and a page of 5,000 candidates in Chromium."""

import shutil
from functools import partial

from harness.cache import cache_folder
from harness.studies.comparing import saved_results
from harness.studies.reporting import write_report
from reports.decision import conclude
from tests.benchmarks.clock import orbitbench, row, seconds

CANDIDATES = 5000
_PAINTED = "() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def run(options):
    from playwright.sync_api import sync_playwright

    def report(cold):
        shutil.rmtree(cache_folder() if cold else options.folder / "nothing", ignore_errors=True)
        orbitbench("report", folder=options.folder)

    row("Job", "Seconds", header=True)
    row("`report`, from a cold cache", seconds(partial(report, cold=True), 3))
    row("`report` again", seconds(partial(report, cold=False), 3))

    results = saved_results(options.folder / "orbitbench-report/results.json")
    first = results.of(results.workloads[0])
    results.workloads, results.ablations = results.workloads[:1], []
    results.candidates = [
        first[index % len(first)].model_copy(update={"model": f"model-{index // len(first)}"})
        for index in range(CANDIDATES)
    ]
    conclude(results)
    out = options.folder / "large"
    row(f"Writing a report of {CANDIDATES:,} candidates", seconds(partial(write_report, results, out)))
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto("data:text/plain,warm")
        fold = page.locator("details", has_text=f"All {CANDIDATES:,} candidates")
        typed = "(box, text) => { box.value = text; box.dispatchEvent(new Event('input')) }"
        for name, act in {
            "Opening its page": lambda: page.goto((out / "index.html").as_uri()),
            "Opening the list of candidates": lambda: page.evaluate(
                "document.querySelector('#candidate-0').closest('details').open = true"
            ),
            "Filtering it": lambda: page.eval_on_selector("details[open] input", typed, "jetson int8"),
            "Sorting it": lambda: page.eval_on_selector("details[open] th:nth-child(3)", "header => header.click()"),
        }.items():
            row(name, seconds(lambda act=act: (act(), page.evaluate(_PAINTED))))
        assert "rows match" in fold.get_by_role("status").inner_text()
