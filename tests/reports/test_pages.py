import base64
import csv
import io
import textwrap
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from PIL import Image

from harness.studies.reporting import write_report
from reports.chart import Axis, Scale
from reports.load import load_results
from reports.record import Check, Picture
from reports.render import summary
from reports.wording import margin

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


def test_names_stay_text_in_markdown_and_csv(hostile):
    tokens = MarkdownIt("commonmark").enable("table").parse((hostile / "report.md").read_text(encoding="utf-8"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text", "image", "strong_open", "strong_close"}
    assert sum(HOSTILE.replace("\n", " ") in children[0].content for children in inline if children) > 4
    rows = list(csv.DictReader(io.StringIO((hostile / "results.csv").read_text(encoding="utf-8"))))
    assert {row["model"] for row in rows} == {"'" + HOSTILE}


def test_names_stay_text_in_the_page_and_its_figures(hostile):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed((hostile / "index.html").read_text(encoding="utf-8"))
    assert tags.count("script") == 1
    figures = [ElementTree.parse(path).getroot() for path in hostile.glob("figures/*.svg")]
    assert any(HOSTILE.replace("\n", " ") in "".join(figure.itertext()) for figure in figures)


def test_markdown_and_the_terminal_stay_short_however_large_the_study(tmp_path):
    results = load_results(SAVED)
    results.workloads *= 40
    write_report(results, tmp_path)
    assert 20_000 < (tmp_path / "report.md").stat().st_size < 30_000
    assert sum(len(textwrap.wrap(line, 80)) or 1 for line in summary(results, []).split("\n")) <= 20


def test_a_report_leaves_no_old_picture_and_no_other_file_is_touched(tmp_path):
    results = load_results(SAVED)
    jpeg = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(jpeg, "JPEG")
    results.pictures = [Picture(caption="a scene", jpeg_base64=base64.b64encode(jpeg.getvalue()).decode())]
    write_report(results, tmp_path)
    (picture,) = tmp_path.glob("figures/*.jpg")
    assert Image.open(picture).getpixel((4, 4))[0] > 240
    (tmp_path / "figures/99.jpg").write_bytes(b"the user's own")
    (tmp_path / "figures/detections-1.jpg").write_bytes(jpeg.getvalue())  # as format 1 named it
    results.pictures = []
    write_report(results, tmp_path)
    assert [path.name for path in tmp_path.glob("figures/*.jpg")] == ["99.jpg"]


def test_someone_elses_results_stop_a_report_before_it_starts(command, tmp_path):
    (tmp_path / "results.csv").write_text("epoch,loss\n")
    assert "results.csv" in command("report", "--model", "no-such-model", "--out", ".", status=2).err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["epoch,loss\n"]


@given(st.lists(st.floats(1e-3, 1e6), min_size=1, max_size=5), st.booleans(), st.none() | st.floats(1e-6, 1e12))
def test_points_fill_their_axis_whatever_the_limit(values, log, limit):
    scale = Scale.over(Axis("", log, limit=limit), values)
    shares = [scale.share(value) for value in values]
    assert 0 <= min(shares) <= max(shares) <= 1
    assert max(shares) - min(shares) > 0.5 or max(values) < min(values) * 1.001
    assert 2 <= len(scale.ticks()) <= 8


@pytest.mark.parametrize(
    ("limit", "outcome", "share", "words"),
    [
        ("power_w", "pass", 0.309, "at least 30% to spare"),
        ("power_w", "too close", -0.121, "up to 13% over"),
        ("power_w", "fail", -4.7, "at least 5 times the limit"),
        ("recall", "fail", -0.5, "at least 50% short"),
        ("recall", "unknown", None, "not known"),
    ],
)
def test_a_margin_is_rounded_so_that_it_stays_true(limit, outcome, share, words):
    assert margin(Check(limit=limit, stated=1, allowed=1, outcome=outcome, margin=share)) == words
