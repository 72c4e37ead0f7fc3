"""Fixtures that hold a model to a budget on a chip. Nothing heavy loads until a test uses one."""

from collections.abc import Callable, Generator
from functools import partial
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from harness.budgets import Result


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("orbitbench").addoption(
        "--orbit-target",
        action="append",
        default=[],
        metavar="CHIP",
        help="A chip for orbit_predict: a built-in name, host or a chip file. Repeat, or use "
        "commas. Default: a1000, sa8155p, xavier-nx, orin-nx, rtx-3080-ti and rtx-4090.",
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    own = any("orbit_target" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize") if mark.args)
    if "orbit_target" in metafunc.fixturenames and not own:
        from targets.chips.store import FIRST_SIX

        chosen = [name.strip() for given in metafunc.config.getoption("orbit_target") for name in given.split(",")]
        metafunc.parametrize("orbit_target", list(dict.fromkeys(chosen)) or FIRST_SIX)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> Generator[None]:
    """`--benchmark-only` knows a benchmark by its fixture, which our tests ask for only as they run."""
    ours = [
        (item, item.fixturenames)
        for item in items
        if isinstance(item, pytest.Function) and {"orbit_predict", "orbit_measure"} & set(item.fixturenames)
    ]
    for item, names in ours:
        item.fixturenames = [*names, "benchmark"]
    try:
        return (yield)
    finally:
        for item, names in ours:
            item.fixturenames = names


@pytest.fixture
def orbit_predict(request: pytest.FixtureRequest, orbit_target: str) -> Callable[..., Result]:
    """Predict a model on each chosen chip. Takes `harness.simulate`'s options, and `data` to score on."""
    from harness.budgets import predicted

    return partial(predicted, request, orbit_target)


@pytest.fixture
def orbit_measure(request: pytest.FixtureRequest) -> Callable[..., Result]:
    """Time a model on this machine or a board. Takes `harness.measure`'s options, and `data` to score on."""
    from harness.budgets import measured

    return partial(measured, request)
