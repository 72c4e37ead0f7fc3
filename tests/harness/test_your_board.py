"""`targets NAME` and `calibrate`, on measurements made up from a board that differs from its starting chip."""

from pathlib import Path

import pytest

import harness
from harness.timings import read_timings

RUNS = (("yolov8n", 320), ("yolov8s", 640), ("yolov5m", 640), ("resnet50", 224))
LOG = """&&&& RUNNING TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=/work/yolo11n.onnx --int8 --fp16
[01/02/2025-10:00:00] [I] Model: /work/yolo11n.onnx
[01/02/2025-10:00:00] [I] Precision: FP32+FP16+INT8
[01/02/2025-10:00:00] [I] Load engine:
[01/02/2025-10:00:00] [I] DLACore:
[01/02/2025-10:00:00] [I] Inference Streams: 1
[01/02/2025-10:00:00] [I] Input binding for images with dimensions 2x3x384x640 is created.
[01/02/2025-10:00:00] [I] Output binding for output0 with dimensions 2x84x5040 is created.
[01/02/2025-10:00:03] [I] Latency: min = 5.5 ms, max = 7 ms, mean = 5.9 ms, median = 5.8 ms
[01/02/2025-10:00:03] [I] GPU Compute Time: min = 5.1 ms, max = 6.3 ms, mean = 5.4 ms, median = 5.31 ms
&&&& PASSED TensorRT.trtexec [TensorRT v100300] # trtexec --onnx=/work/yolo11n.onnx --int8 --fp16
"""


def table(path, factors=(1.5,) * 4):
    lines = ["model,width,height,batch,precision,fps,power_w,memory_mb"]
    for (model, side), factor in zip(RUNS, factors, strict=True):
        found = harness.simulate(model, "orin-nx", size=side)
        figures = (1000 / found.latency_ms / factor, 0.7 * found.power_w, found.memory_mb + 600)
        lines.append(",".join(map(str, (model, side, side, 1, "fp16", *figures))))
    Path(path).write_text("\n".join(lines))
    return path


def test_rates_watts_and_megabytes_carry_over_to_a_model_that_was_not_timed(command):
    found = command("calibrate", table("t.csv"), "--target", "orin-nx", "--out", "mine.toml", "--json").json
    assert [row["column"] for row in found["rows"]] == ["latency_ms"] * 4 + ["power_w"] * 4 + ["memory_mb"] * 4
    theirs, mine = (harness.simulate("yolov8m", target) for target in ("orin-nx", "mine.toml"))
    expected = (1.5 * theirs.latency_ms, 0.7 * theirs.power_w, theirs.memory_mb + 600)
    assert (mine.latency_ms, mine.power_w, mine.memory_mb) == pytest.approx(expected, rel=0.1)
    assert (mine.power.basis, mine.idle.basis, mine.memory.basis) == ("calibrated", "proxy", "calibrated")
    assert "Calibrated from: orin-nx" in command("targets", "mine.toml").out


@pytest.mark.parametrize(
    ("factors", "cause"),
    [((1e-3,) * 4, "Check that they are in milliseconds"), ((8, 0.3, 5, 0.2), "cannot explain these rows")],
)
def test_timings_that_no_fit_explains_make_no_chip(command, factors, cause):
    error = command("calibrate", table("t.csv", factors), "--target", "orin-nx", "--out", "mine.toml", status=2).err
    assert cause in error
    assert "t.csv, line" in error
    assert not Path("mine.toml").exists()


def rows(columns, cells, precision="fp16", runs=RUNS):
    lines = [f"{model},{side},{side},1,{precision},{cells(model, side)}" for model, side in runs]
    Path("t.csv").write_text("\n".join([f"model,width,height,batch,precision,{columns}", *lines]))
    return "t.csv"


def took(model, side, target="orin-nx", **options):
    return harness.simulate(model, target, size=side, **options).latency_ms


@pytest.mark.parametrize(
    ("cells", "cause"),
    [("12800,,", "are in watts"), (",,1.2", "are in megabytes"), ("5,12,", "idle_w is above power_w")],
)
def test_watts_and_megabytes_in_another_unit_make_no_chip(command, cells, cause):
    path = rows("latency_ms,power_w,idle_w,memory_mb", lambda *run: f"{took(*run)},{cells}")
    assert cause in command("calibrate", path, "--target", "orin-nx", "--out", "mine.toml", status=2).err


@pytest.mark.parametrize("head", ["raw", "decoded"])
def test_calibrate_finds_out_whether_decoding_was_timed(command, head):
    runs = [("yolov8n", 640), ("yolov8s", 640), ("yolov8m", 640)]
    path = rows("latency_ms", lambda *run: 1.1 * took(*run, "a1000", head=head), "int8", runs)
    found = command("calibrate", path, "--target", "a1000", "--out", "mine.toml", "--json")
    assert {row["head"] for row in found.json["rows"]} == {head}
    assert "--head" in found.err


def test_measured_watts_narrow_their_own_mode_and_no_other(command):
    def cells(model, side):
        found = harness.simulate(model, "orin-nx", size=side, power_mode="15W")
        return f"{found.latency_ms},{0.9 * found.power_w}"

    path = rows("latency_ms,power_w", cells, runs=[("yolov8n", side) for side in (320, 640, 1024)])
    harness.calibrate(path, "orin-nx", "mine.toml", power_mode="15W")
    own, other = (harness.simulate("yolov8n", "mine.toml", power_mode=mode).power for mode in ("15W", "10W"))
    assert (own.basis, other.basis) == ("calibrated", "proxy")
    assert own.high / own.value < 1.25 < other.value / other.low


def test_a_rate_beside_a_latency_counts_only_where_batches_overlap(command):
    overlapping, slower = (
        read_timings(rows("latency_ms,fps,power_w,classes,idle_w", lambda *_, at=fps: f'10,{at},7,"1,000",n/a'))[:2]
        for fps in (400, 50)
    )
    assert [(row.scope, row.latency_ms, row.power_w) for row in overlapping] == [
        ("throughput", 2.5, 7),
        ("latency", 10, None),
    ]
    assert {(row.scope, row.latency_ms, row.classes, row.idle_w) for row in slower} == {("latency", 10, 1000, None)}


def test_a_module_counts_its_host_even_without_a_link(command):
    module = 'host = "pi-5"\n[power_modes.on]\npower_w = 2\nclock_mhz.npu = 800\n[units.npu]\nkind = "npu"\ntops = 4\n'
    Path("module.toml").write_text(module)
    assert harness.simulate("yolov8n", "module.toml").idle_w > harness.simulate("yolov8n", "pi-5").idle_w


def test_a_sibling_with_more_tops_draws_more_and_is_less_sure(command):
    Path("larger.toml").write_text('based_on = "orin-nx"\n[power_modes.MAXN]\npower_w = 99\n[units.gpu]\ntops = 90\n')
    usual, larger = (harness.simulate("yolov8m", target).power for target in ("orin-nx", "larger.toml"))
    assert larger.value > 1.3 * usual.value
    assert larger.value / larger.low > 1.2 * usual.value / usual.low


def test_an_unknown_column_is_refused(tmp_path):
    (tmp_path / "t.csv").write_text("model,width,height,batch,precision,latency_ms,powr_w\nyolo11n,64,64,1,fp16,2,9\n")
    with pytest.raises(ValueError, match="unknown column 'powr_w'; did you mean power_w"):
        read_timings(tmp_path / "t.csv")


def test_trtexec_logs(tmp_path):
    def read(text, **given):
        (tmp_path / "run.log").write_text(text)
        return read_timings(tmp_path / "run.log", given)

    first, second = read(LOG + LOG.replace("DLACore:", "DLACore: 0").replace("+INT8", ""))
    assert (first.model, first.classes, first.batch, first.width, first.height) == ("yolo11n", 80, 2, 640, 384)
    assert (first.latency_ms, first.precision, first.unit) == (5.31, "int8", "")
    assert (second.precision, second.unit) == ("fp16", "dla")
    prebuilt = LOG.replace("Load engine:", "Load engine: best.engine")
    assert read(prebuilt, precision="FP16", model="yolov8n")[0].precision == "fp16"
    for text, cause in (
        (prebuilt, "give --precision"),
        (LOG.replace("FP16+INT8", "BF16"), "give --precision"),
        (LOG.replace("yolo11n", "best"), "put best.onnx beside the log"),
        (LOG.replace("Streams: 1", "Streams: 4"), "several streams"),
        (LOG[:600], "cut off"),
    ):
        with pytest.raises(ValueError, match=cause):
            read(text)


def test_a_chip_file_to_start_from_predicts_the_same_and_is_not_replaced_once_edited(command):
    for name in ("hailo-8l", "orin-nx"):
        assert "Radiation" in command("targets", name, "--out", "mine.toml").out
        assert harness.simulate("yolov8n", "mine.toml").as_json() == harness.simulate("yolov8n", name).as_json()
    Path("mine.toml").write_text(edited := Path("mine.toml").read_text() + "# mine now\n")
    command("targets", "orin-nx", "--out", "mine.toml", status=2)
    command("calibrate", table("t.csv"), "--target", "orin-nx", "--out", "mine.toml", status=2)
    assert Path("mine.toml").read_text() == edited


def test_validate_draws_only_when_asked(command):
    command("validate", table("t.csv"), "--target", "orin-nx")
    assert [path.name for path in Path().iterdir()] == ["t.csv"]
    command("validate", "t.csv", "--target", "orin-nx", "--plot", "errors.svg")
    assert "<svg" in Path("errors.svg").read_text()
