"""Reading users' text, JSON and TOML, with one wording for what is wrong in them."""

import difflib
import json
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from workloads.errors import WorkloadError

_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise WorkloadError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise WorkloadError(f"{path}: not valid JSON: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise WorkloadError(f"{path}: not valid TOML: {error}") from None


def validated[T](adapter: TypeAdapter[T], content: Any, where: Path | str) -> T:
    with explained(adapter, where):
        return adapter.validate_python(content)


@contextmanager
def explained(schema: TypeAdapter[Any] | type, where: Path | str) -> Iterator[None]:
    """Turn a failed check against `schema` into one message, which names the place and the cause."""
    try:
        yield
    except ValidationError as error:
        # A misspelt key also shows as a missing one; the misspelling is the better clue.
        first = min(error.errors(), key=lambda found: found["type"] not in _UNKNOWN)
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] in _UNKNOWN:
            adapter = schema if isinstance(schema, TypeAdapter) else TypeAdapter(schema)
            cause = "unknown key" + _suggestion(adapter, [part for part in first["loc"] if isinstance(part, str)])
        elif first["type"] == "missing":
            cause = "is missing"
        elif first["type"] != "value_error" and isinstance(first["input"], str | int | float):
            cause += f", not {str(first['input'])[:60]!r}"
        raise WorkloadError(": ".join(filter(None, [str(where), place, cause]))) from None


def _suggestion(adapter: TypeAdapter[Any], keys: list[str]) -> str:
    """The nearest key of the same table, unless the key is spelt as another table's."""
    schema, key = adapter.json_schema(), keys[-1].lower()
    tables = dict(_tables(schema, schema.get("$defs", {}), ()))
    fitting = (
        names
        for path, names in tables.items()
        if len(path) == len(keys) - 1 and all(step in ("NAME", given) for step, given in zip(path, keys, strict=False))
    )
    here = next(fitting, [])
    if key not in here and (homes := sorted((path for path in tables if key in tables[path]), key=len)):
        return f"; did you mean {key} " + (
            f"under [{'.'.join(homes[0])}]?" if homes[0] else "at the top, before any table?"
        )
    return "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(key, here, 1, 0))


def _tables(node: Any, named: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each table of a JSON schema, with its keys. NAME stands for a key that the user chooses."""
    if not isinstance(node, dict) or len(path) > 8:
        return
    node = named[node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    if "properties" in node:
        yield path, list(node["properties"])
    for name, inner in [*node.get("properties", {}).items(), ("NAME", node.get("additionalProperties"))]:
        yield from _tables(inner, named, (*path, name))
    for inner in [node.get("items"), *node.get("anyOf", ())]:
        yield from _tables(inner, named, path)
