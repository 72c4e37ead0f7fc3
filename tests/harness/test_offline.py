import socket

import onnx
import pytest

from tests.graphs import small_detector
from tests.watching import network_calls

pytestmark = pytest.mark.slow


def test_the_watch_sees_a_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert network_calls(tmp_path, script=f"import socket; socket.create_connection({server.getsockname()})")


def test_no_command_opens_a_connection(tmp_path, scenes):
    onnx.save(small_detector(), tmp_path / "m.onnx")
    lines = [
        "report",
        "targets",
        "models",
        "simulate yolo11n --target a1000 --scene 2000",
        "measure m.onnx --size 64 --seconds 0 --out t.csv",
        "measure m.onnx --size 64 --seconds 0 --backend tvm",
        "calibrate t.csv --target host --out c.toml",
        "validate --target a1000",
        "compile m.onnx --size 64 --target orin-nx --unit gpu --precision fp16 --out k",
        "dataset generate --out g --count 1 --size 256",
        "dataset tile g --out h",
        "detect sample g/images --draw d.tif",
        "detect sample d.tif",
        "evaluate g --model sample --precision int8",
        "inspect sample --data g --target kv260",
        "upsets sample --data g --flips 5",
        "compare orbitbench-report/results.json orbitbench-report/results.json",
    ]
    assert network_calls(tmp_path, *map(str.split, lines)) == []
