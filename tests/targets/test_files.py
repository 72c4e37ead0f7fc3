"""Chip files and timings tables."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.chips import chip_of
from targets.calibration.timings import read_timings
from targets.chips.store import BUILT_IN, DATA, chip_text, load_chip, read_chip

HEADER = "model,width,height,batch,precision,latency_ms"


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_chip_file_is_written_as_it_was_read(name):
    assert chip_text(load_chip(name)) == (DATA / f"{name}.toml").read_text(encoding="utf-8")


def test_a_saved_format_1_chip_file_opens_whole():
    path = Path(__file__).parents[1] / "saved/chip-format-1.toml"
    chip = read_chip(path)
    assert (chip.name, chip.units["gpu"].runtimes["tensorrt"].fit.timings) == ("board", 6)
    assert harness.simulate("yolo11n", path).evidence == "calibrated"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("cache_kib = 4096.0", "cache_kb = 4096.0", r"units.npu.cache_kb: unknown key; did you mean cache_kib"),
        ("channel_align = 128", "channel_align = -1", "units.npu.channel_align"),
        ('fallback = "cpu"', 'fallback = "gpu"', "units.npu.fallback"),
        ("npu = 1200.0", "nup = 1200.0", "no unit 'nup'"),
        ("format = 1", "format = 2", "format"),
        ("format = 1", "format = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_chip_file_names_the_field(tmp_path, old, new, cause):
    (tmp_path / "c.toml").write_text(
        (DATA / "a1000.toml").read_text(encoding="utf-8").replace(old, new), encoding="utf-8"
    )
    with pytest.raises(ValueError, match=cause):
        chip_of(tmp_path / "c.toml")


@given(
    st.lists(st.integers(1, 999_999).map(lambda value: value / 100), min_size=1, max_size=4),
    st.sampled_from([",", ";", "\t", ", "]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "\ufeff", "Board timings\n\n", "sep=;\n"]),
    st.sampled_from([str, str.upper, lambda title: title.replace("_ms", " (ms)").title()]),
    st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, times, separator, end, above, titled, comma):
    cells = [f'"{ms:.2f}"'.replace(".", ",") if comma else f"{ms:.2f}" for ms in times]
    rows = [
        [titled(title) for title in HEADER.split(",")],
        *(["yolo11n", "640", "384", "1", "FP16", cell] for cell in cells),
        [""] * 6,
    ]
    path = tmp_path_factory.mktemp("tables") / "t.csv"
    path.write_bytes((above + end.join(separator.join(row) for row in rows)).encode())
    assert [(t.width, t.height, t.precision, t.latency_ms) for t in read_timings(path)] == [
        (640, 384, "fp16", ms) for ms in times
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("yolo11n,640,640,1,fp16,fast", "line 3: latency_ms"),
        ("yolo11n,640,640,1,fp16,-1", "line 3: latency_ms"),
        ("yolo11n,640,,1,fp16,3", "line 3: height is empty"),
        ("yolo11n,640,640,1,fp16,3,5", "line 3: has more cells"),
        ("yolo11n,640,640,1,fp8,3", "line 3: .* no precision 'fp8'"),
        ("yolo99,640,640,1,fp16,3", "line 3: yolo99"),
        ('yolo11n,640,640,1,fp16,"1,234"', "thousands or a decimal"),
    ],
)
def test_a_mistake_in_a_table_names_the_row(tmp_path, row, cause):
    (tmp_path / "t.csv").write_text(f"{HEADER}\nyolo11n,320,320,1,fp16,2\n{row}\n")
    with pytest.raises(ValueError, match=cause):
        harness.calibrate(tmp_path / "t.csv", "orin-nx")
