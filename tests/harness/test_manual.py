"""The manual's commands run as they are written, and its links lead somewhere."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.slow
def test_the_walk_through(tmp_path):
    script = "\n".join(re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/walk-through.md").read_text(encoding="utf-8")))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr + done.stdout
    assert "orbitbench:" not in done.stderr
    fine, coarse = map(float, re.findall(r"(?m)^mAP50 +([\d.]+)", done.stdout))
    assert coarse < fine - 0.2
    assert "[pass] Choose best" in done.stdout
    assert "inside" in done.stdout.lower()
    after = json.loads((tmp_path / "after/results.json").read_bytes())["candidates"]
    timed = [row for row in after if (row["unit"], row["precision"], row["power_mode"]) == ("gpu", "int8", "15W")]
    assert {row["power_w"]["grade"] for row in timed} == {"calibrated"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_files_exist(page):
    text = page.read_text(encoding="utf-8")
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    for name in re.findall(r"`((?:harness|reports|targets|tests|workloads)/[\w/.-]*)`", text):
        assert (ROOT / name).exists() or "NAME" in name, name
