import os
import subprocess
import sys

import pytest

from workloads.outputs import check_outputs, kind_of, mark, new_folder, replacing, sealed, write_outputs

OURS = f"{mark('plot')} first"


def test_only_our_own_file_of_the_same_kind_is_replaced(tmp_path):
    path = tmp_path / "a.svg"
    write_outputs({path: OURS})
    write_outputs({path: f"{'.' * 200_000}{mark('plot')}"})
    write_outputs({path: OURS})
    with pytest.raises(ValueError, match="left alone"):
        write_outputs({path: mark("model")})
    assert path.read_text() == OURS


def test_one_foreign_file_stops_every_write(tmp_path):
    (tmp_path / "theirs.csv").write_text("epoch,loss\n")
    with pytest.raises(ValueError, match=r"theirs\.csv"):
        write_outputs({tmp_path / "new.svg": OURS, tmp_path / "theirs.csv": OURS})
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"theirs.csv": "epoch,loss\n"}


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_spared_under_any_name(tmp_path, link):
    write_outputs({tmp_path / "input": OURS})
    getattr(tmp_path / "other", link)(tmp_path / "input")
    with pytest.raises(ValueError, match="one of the inputs"):
        check_outputs({tmp_path / "other": "plot"}, [tmp_path / "input"])


def test_a_file_is_the_users_once_they_edit_it(tmp_path):
    path = tmp_path / "chip.toml"
    write_outputs({path: sealed("chip", "cores = 4\n")})
    assert kind_of(path) == "chip"
    path.write_text(path.read_text().replace("cores = 4", "cores = 6"))
    with pytest.raises(ValueError, match="left alone"):
        write_outputs({path: sealed("chip", "cores = 4\n")})


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    write_outputs({tmp_path / "real": OURS})
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_outputs({tmp_path / "link": OURS + " again"})
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == (OURS + " again", 0o600)


def test_a_kill_keeps_the_old_file_and_the_next_run_clears_up(tmp_path):
    (tmp_path / "a").write_text(OURS)
    script = (
        "import os, sys, pathlib, workloads.outputs as o\n"
        "with o.replacing(pathlib.Path(sys.argv[1])) as scratch:\n scratch.write_text('half'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "a"], check=False)
    assert ((tmp_path / "a").read_text(), len(os.listdir(tmp_path))) == (OURS, 2)  # noqa: PTH208
    write_outputs({tmp_path / "b": OURS})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_a_failure_leaves_nothing(tmp_path):
    for writer in (replacing, new_folder):
        with pytest.raises(KeyError), writer(tmp_path / "out"):
            raise KeyError
    assert not list(tmp_path.iterdir())


def test_a_new_folder_may_be_the_empty_current_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_folder(type(tmp_path)()) as folder:
        (folder / "a").write_text("1")
    assert [path.name for path in type(tmp_path)().iterdir()] == ["a"]
    with pytest.raises(ValueError, match="not empty"), new_folder(tmp_path):
        pass
