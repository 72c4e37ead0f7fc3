"""The page as a reader meets it, in Chromium."""

import os
import re
import shutil
import subprocess

import pytest

import harness
from harness.studies.pricing import PriceJob

pytestmark = pytest.mark.slow
STUDY = """
title = "A study"
models = ["yolo11n", "yolov5s"]
targets = ["a1000", "orin-nx", "xavier-nx", "kv260"]
scene = 2000
tiles = [480, 640]
units = ["npu", "gpu"]
[budget]
power_w = 40
latency_ms = {}
"""
every_report = pytest.mark.parametrize("name", ["default", "passes", "nothing passes", "a job fails"])


def tool(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        (pytest.fail if os.environ.get("ORBITBENCH_TEST_TOOLS") else pytest.skip)(f"{names[0]} is not installed")
    return found


@pytest.fixture(scope="module")
def browser():
    chromium = tool("chromium", "chromium-browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """Each report's results, and its page, copied away from the files beside it."""
    made = {}

    def report(name):
        if name not in made:
            folder = tmp_path_factory.mktemp("report")
            (folder / "study.toml").write_text(STUDY.format(0.01 if name == "nothing passes" else 2000))
            with pytest.MonkeyPatch.context() as patch:
                if name == "a job fails":
                    patch.setenv("ORBITBENCH_CACHE", str(folder / "cache"))
                    run = PriceJob.__call__
                    patch.setattr(PriceJob, "__call__", lambda job: 1 / 0 if "a1000" in job.title else run(job))
                results = harness.report(None if name == "default" else folder / "study.toml", out=folder / "out")
            made[name] = results, (folder / "out/index.html").rename(folder / "alone.html")
        return made[name]

    return report


@pytest.fixture
def opened(browser, reports):
    pages, problems = [], []

    def open_page(name, width=1280, **options):
        results, path = reports(name)
        page = browser.new_page(offline=True, viewport={"width": width, "height": 900}, **options)
        pages.append(page)
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(path.as_uri())
        return results, page

    yield open_page
    for page in pages:
        page.close()
    assert not problems


def choice_of(results):
    return results.candidates[results.workloads[0].decision.choice]


def point_of(page, candidate):
    return page.locator(f'.plot a[href="#candidate-{candidate.id}"] .reach').first


def all_candidates(page):
    fold = page.locator("details", has=page.locator("summary", has_text=re.compile(r"^All [\d,]+ candidates"))).first
    fold.evaluate("fold => fold.open = true")
    return fold


@every_report
def test_the_first_screen_holds_the_decision(opened, name):
    results, page = opened(name)
    opening = {"nothing passes": "Nothing passes", "a job fails": "incomplete"}.get(name, "Choose")
    assert opening in page.locator(".answer").first.inner_text()
    table = page.locator(".cards").first
    assert table.locator("tbody tr").count() == len(choice_of(results).verdict.checks)
    for part in (
        table,
        page.get_by_text("The runner-up is").first,
        page.get_by_text("What to change or measure").first,
    ):
        box = part.bounding_box()
        assert box["y"] + box["height"] < 900
    assert not re.search(r"\b[a-z]+_(w|ms|mj|mb|per_\w+)\b", table.inner_text())


@every_report
def test_a_point_names_itself_and_leads_to_its_row(opened, name):
    results, page = opened(name)
    best = choice_of(results)
    point_of(page, best).hover()
    assert page.locator("#tip").inner_text().startswith(f"{best.model} on {results.chip_titles[best.target]}")
    colour = point_of(page, best).evaluate("mark => getComputedStyle(mark).color")
    point_of(page, best).click()
    row = page.locator(f"#candidate-{best.id}")
    assert 0 < row.bounding_box()["y"] < 900
    assert row.locator("i").evaluate("swatch => getComputedStyle(swatch).backgroundColor") == colour


@every_report
def test_on_a_phone(opened, name):
    results, page = opened(name, 390, has_touch=True)
    best = choice_of(results)
    point_of(page, best).tap()
    assert best.model in page.locator("#tip").inner_text()
    assert not page.locator(f"#candidate-{best.id}").is_visible()
    point_of(page, best).tap()
    assert page.locator(f"#candidate-{best.id}").is_visible()
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate("document.querySelector('.cards table').scrollWidth") <= 390
    heights = page.locator(".plot text").evaluate_all("all => all.map(text => text.getBoundingClientRect().height)")
    assert min(filter(None, heights)) >= 12
    scrolled = all_candidates(page).locator(".scroll")
    scrolled.evaluate("box => box.scrollLeft = 1000")
    assert scrolled.locator("td").first.bounding_box()["x"] >= 0


@every_report
def test_with_the_keyboard_alone(opened, name):
    _, page = opened(name)
    for _ in range(40):
        if not page.evaluate("document.activeElement.matches('.point')"):
            page.keyboard.press("Tab")
    first = page.locator("#tip").inner_text()
    page.keyboard.press("ArrowRight")
    assert "" != page.locator("#tip").inner_text() != first
    link = page.evaluate("document.activeElement.getAttribute('href')")
    page.keyboard.press("Enter")
    assert page.evaluate("'#' + document.activeElement.id") == link

    header = all_candidates(page).get_by_role("columnheader", name="Latency")
    cells = all_candidates(page).locator(f"td:nth-child({header.evaluate('th => th.cellIndex') + 1})")
    for descending in (False, True):
        header.press("Enter")
        shown = [float(text.split()[0].replace(",", "")) for text in cells.all_text_contents()]
        assert shown == sorted(shown, reverse=descending)


@every_report
def test_the_filter_counts_and_survives_back(opened, name):
    results, page = opened(name)
    candidates = results.of(results.workloads[0])
    width, height = next(c.tile_wh for c in candidates if c.target == "orin-nx")
    wanted = [c for c in candidates if "Jetson" in results.chip_titles[c.target] and c.tile_wh == (width, height)]
    all_candidates(page).locator("input").fill(f"JETSON {width}x{height}")
    assert 0 < len(wanted) < len(candidates)
    status = f"{len(wanted):,} of {len(candidates):,} rows match"
    assert all_candidates(page).get_by_role("status").inner_text().startswith(status)
    page.goto(page.url.replace("alone.html", "out/figures/1.svg"))
    page.go_back()
    page.get_by_text(status).wait_for(timeout=10_000)
    assert all_candidates(page).locator("tbody tr:visible").count() == min(len(wanted), 100)


@every_report
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_in_either_theme(opened, name, scheme):
    def luminance(colour):
        shares = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
        linear = [x / 12.92 if x < 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in shares]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    _, page = opened(name, color_scheme=scheme)
    paper = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (luminance(paper) < 0.1) == (scheme == "dark")
    pairs = page.locator(".tag, .answer, .note, summary, .plot text").evaluate_all(
        "all => [...new Set(all.map(part => { const style = getComputedStyle(part);"
        " return (part.ownerSVGElement ? style.fill : style.color) + '|' + style.backgroundColor }))]"
    )
    for pair in pairs:
        ink, behind = pair.split("|")
        low, high = sorted(map(luminance, (ink, paper if behind.startswith("rgba") else behind)))
        assert (high + 0.05) / (low + 0.05) >= 4.5, pair


@every_report
def test_in_print(opened, name, tmp_path):
    def printed():
        page.pdf(path=tmp_path / "a.pdf", prefer_css_page_size=True)
        text = subprocess.run([tool("pdftotext"), tmp_path / "a.pdf", "-"], capture_output=True, check=True).stdout
        return [" ".join(sheet.split()) for sheet in text.decode().split("\f")]

    _, page = opened(name)
    sheets = printed()
    for part in ("Requirement", "The runner-up is", "What to change or measure next", "The chips compared"):
        assert part in sheets[0]
    assert "against latency" in sheets[0] + sheets[1]
    assert "How far the predictions miss" not in sheets[0]
    assert re.search(r"All [\d,]+ candidates: not printed", " ".join(sheets))
    all_candidates(page)
    for sheet in printed():
        assert ("Chip, model and setting" in sheet) >= (sheet.count("tiles of") > 5)
        assert sheet.count("against latency") == sheet.count("Each chip's best is drawn")
