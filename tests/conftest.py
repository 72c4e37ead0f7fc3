import importlib.util
import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from harness.cli.app import main

pytest_plugins = ["pytester"]
collect_ignore = [] if importlib.util.find_spec("torch") else ["training"]
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORBITBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ORBITBENCH_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("ORBITBENCH_TEST_DATA names no folder")
    return Path(folder)


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Three generated overhead scenes, as a YOLO data set."""
    from workloads.data import synthetic
    from workloads.data.write import write_dataset

    folder = tmp_path_factory.mktemp("data") / "scenes"
    write_dataset(folder, synthetic.generate("overhead", 3, (704, 448), 7), synthetic.class_names("overhead"))
    return folder


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """Run `orbitbench` in an empty folder, and return its status and output."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["orbitbench", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capfd.readouterr()
        assert stopped.value.code == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run
