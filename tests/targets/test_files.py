"""Chip files and timings tables."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.timings import read_timings
from targets.chips.engine import Engine
from targets.chips.store import BUILT_IN, chip_text, load_chip, read_chip

HEADER = "model,width,height,batch,precision,latency_ms"


def written(tmp_path, text, name="board"):
    (tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")
    return tmp_path / f"{name}.toml"


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_chip_reads_back_as_it_was_written_and_names_its_sources(tmp_path, name):
    chip = load_chip(name)
    assert read_chip(written(tmp_path, chip_text(chip))) == chip.model_copy(update={"based_on": ""})
    assert all([chip.sources, *(unit.sources for unit in chip.units.values())])


def test_a_saved_format_1_chip_file_opens_whole():
    path = Path(__file__).parents[1] / "saved/chip-format-1.toml"
    chip = read_chip(path)
    runtime, operators = chip.units["gpu"].runtimes["tensorrt"], chip.units["dla"].operators
    assert (chip.name, runtime.fit.timings, runtime.parameters["int8_efficiency"]) == ("board", 6, 0.9493)
    assert ("Conv" in operators, "Gemm" in operators, "MatMul" in operators) == (True, True, False)
    found = harness.simulate("yolo11n", path)
    assert (found.evidence, found.latency_ms) == ("calibrated", pytest.approx(4.768, rel=0.03))  # as version 0.1
    slower, slowest = (harness.simulate("yolo11n", path, power_mode=mode) for mode in ("Super", "10W"))
    assert slowest.latency_high_ms / slowest.latency_ms > slower.latency_high_ms / slower.latency_ms


def test_a_sibling_gives_whatever_the_file_does_not(tmp_path):
    text = """
        based_on = "orin-nx"
        power_modes.15W = { power_w = 15, dram_gb_per_s = 68, clock_mhz = { gpu = 625, cpu = 1500 } }
        power_modes.10W.clock_mhz.gpu = 500
    """
    path, sibling = written(tmp_path, text), load_chip("orin-nx")
    chip = read_chip(path)
    assert (chip.name, list(chip.power_modes), chip.heritage) == ("board", ["15W", "10W"], "")
    assert (Engine.of(chip).cores, Engine.of(chip, power_mode="10W").cores) == (8, 4)
    assert chip.power_modes["10W"].clock_mhz == sibling.power_modes["10W"].clock_mhz | {"gpu": 500}
    found, nano = (harness.simulate("yolo11n", target) for target in (path, "orin-nano"))
    assert (found.evidence, found.latency_ms, found.latency_high_ms) == ("proxy", nano.latency_ms, nano.latency_high_ms)


def test_an_edited_clock_is_a_step_from_the_fit_whatever_the_modes_name(tmp_path):
    path = written(tmp_path, chip_text(load_chip("orin-nx")).replace("gpu = 918.0", "gpu = 500.0"))
    assert harness.simulate("yolo11n", path).evidence == "proxy"


@pytest.mark.parametrize(
    ("text", "macs"),
    [
        ('based_on = "rk3588"\nunits.npu.tops = 12.288', {"int8": 2048, "fp16": 1024}),  # three engines at 1 GHz
        ('based_on = "rk3588"\nunits.npu.tops = { fp16 = 3 }', {"fp16": 500}),
        ('host = "rk3588"\npower_modes.on.clock_mhz.npu = 500\nunits.npu = { kind = "npu", tops = 4 }', {"int8": 4000}),
    ],
)
def test_tops_stand_for_macs(tmp_path, text, macs):
    assert read_chip(written(tmp_path, text)).units["npu"].macs_per_cycle == pytest.approx(macs)


def test_a_module_takes_its_hosts_cpu_and_memory(tmp_path):
    written(tmp_path, 'based_on = "kv260"\nmemory_gb = 2', "carrier")
    chip = read_chip(written(tmp_path, 'based_on = "hailo-8l"\nhost = "carrier.toml"'))
    assert (list(chip.units), chip.units["cpu"], chip.memory_gb) == (["npu", "cpu"], load_chip("kv260").units["cpu"], 2)
    assert Engine.of(chip, "cpu").clock_mhz == 1333


def test_power_modes_that_differ_by_a_decimal_mark_are_apart(tmp_path):
    modes = 'power_modes."2.5W".clock_mhz.gpu = 100\npower_modes.25W.clock_mhz.gpu = 900'
    chip = read_chip(written(tmp_path, f'based_on = "orin-nx"\n{modes}'))
    assert [Engine.of(chip, power_mode=mode).clock_mhz for mode in ("2.5 w", "2,5W", "25w")] == [100, 100, 900]
    with pytest.raises(ValueError, match=r"no power mode '1\.5W'"):
        Engine.of(load_chip("orin-nx"), power_mode="1.5W")


def test_an_unknown_capacity_is_assumed_and_marked():
    found = harness.simulate("yolov5s", "a1000", scene="200000x200000").as_json()
    assert (found["capacity_assumed"], found["capacity_mb"]) == (True, 4000)
    assert not load_chip("orin-nx").memory_is_assumed


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("units.npu.cache_kb = 4096", r"units.npu.cache_kb: unknown key; did you mean cache_kib"),
        ("units.npu.channel_align = -1", "units.npu.channel_align: "),
        ("units.npu.channel_align = []", "units.npu.channel_align"),
        ('units.npu.fallback = "gpu"', "units.npu.fallback"),
        ('units.npu.operators = ["Conv", "Rellu"]', "did you mean Relu"),
        ('units.npu.tops = "many"', "units.npu.tops: is 'many'"),
        ("units.npu = 3", "units.npu"),
        ("units.npu.runtimes.rknn.parameters.speed = 2", "no parameter 'speed'"),
        ("power_modes.default.clock_mhz.nup = 1200", "no unit 'nup'"),
        ("power_modes = 3", "power_modes"),
        ('host = "board.toml"', "based on each other"),
        ('host = "pi-6"', "pi-6: no such chip"),
        ("format = 3", "format"),
        ("format = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_chip_file_names_the_field(tmp_path, line, cause):
    with pytest.raises(ValueError, match=cause):
        harness.simulate("yolov5n", written(tmp_path, f'based_on = "rk3588"\n{line}'), size=64)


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
        ("yolo11n,640,,1,fp16,3", "line 3: height: is missing"),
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
