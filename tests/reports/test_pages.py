import csv
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import harness
from harness.studies.reporting import write_report
from reports.errors import ReportError
from reports.load import load_results

SAVED = Path(__file__).parents[1] / "saved/results-format-1.json"
HOSTILE = "=1+1 <script>document.title='x'</script> | **b** [a](http://x) $\\frac$ `c`\n# h"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    results, folder = load_results(SAVED), tmp_path_factory.mktemp("report")
    results.title, results.chips = HOSTILE, results.chips[:1]
    for candidate in results.candidates:
        candidate.model = HOSTILE
    write_report(results, folder)
    return folder


def test_a_saved_format_1_file_opens_whole():
    assert load_results(SAVED).model_dump(mode="json", exclude_unset=True) == json.loads(SAVED.read_bytes())


def test_a_newer_format_is_named(tmp_path):
    (tmp_path / "r.json").write_text('{"format": 2}')
    with pytest.raises(ReportError, match="newer"):
        harness.compare(SAVED, tmp_path / "r.json")


def test_names_stay_text_in_markdown_and_csv(hostile):
    tokens = MarkdownIt("commonmark").enable("table").parse((hostile / "report.md").read_text(encoding="utf-8"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text", "image", "strong_open", "strong_close"}
    assert sum(bool(children) and children[0].content == HOSTILE.replace("\n", " ") for children in inline) > 14
    rows = list(csv.DictReader(io.StringIO((hostile / "results.csv").read_text(encoding="utf-8"))))
    assert {row["model"] for row in rows} == {"'" + HOSTILE}


@pytest.mark.slow
def test_the_page_in_a_browser(hostile, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("ORBITBENCH_TEST_TOOLS") else pytest.skip)("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    alone = shutil.copy(hostile / "index.html", tmp_path)
    with sync_playwright() as playwright:
        page, problems, requests = playwright.chromium.launch(executable_path=chromium).new_page(offline=True), [], []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(alone).as_uri())
        assert page.title().startswith("=1+1 <script>")
        assert (
            page.evaluate(
                "Array.from(document.images).every(image => image.naturalWidth > 0) && document.images.length"
            )
            > 4
        )
        table = page.locator("details", has_text="candidates").first
        table.locator("summary").click()
        column = table.locator("th").all_inner_texts().index("Latency (ms)") + 1

        def latencies():
            return [
                float(text.split()[0].replace(",", ""))
                for text in table.locator(f"tr:visible td:nth-child({column})").all_inner_texts()
            ]

        before = latencies()
        for descending in (False, True):
            table.get_by_role("button", name="Latency (ms)").click()
            assert latencies() == sorted(before, reverse=descending) != before
        table.locator("input").fill("ORIN int8")
        assert len(latencies()) == 1
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert (problems, [url for url in requests if not url.startswith("data:")]) == ([], [Path(alone).as_uri()])
