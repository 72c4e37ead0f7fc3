"""Progress on standard error: a bar on a terminal, and only logged lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(frozen=True)
class Bar:
    advance: Callable[..., None]  # by one, or by a given count
    log: Callable[[str], None]


@contextmanager
def progress(title: str, total: int, done: int = 0, quiet: bool = False) -> Iterator[Bar]:
    if quiet or not sys.stderr.isatty():
        yield Bar(lambda *_: None, lambda line: None if quiet else print(f"{title}: {line}", file=sys.stderr))
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as display:
        task = display.add_task(escape(title), total=total, completed=done)
        yield Bar(lambda count=1: display.advance(task, count), lambda line: display.print(line, markup=False))
