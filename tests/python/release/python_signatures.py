"""python_signatures.py PACKAGE: prints the package's public names, parameters and fields, as a surface."""

from __future__ import annotations

import dataclasses
import importlib
import importlib.util
import inspect
import json
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Entries = Iterator[tuple[str, list[str]]]

CONTEXT_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
MADE_BY_A_CLIENT = ("Stream", "AsyncStream")


def load(name: str) -> Any:
    """Sources alone will do: a compiled module that is missing gets a stand-in."""
    spec = importlib.util.find_spec(name)
    if spec and spec.origin and name == "winnow_ops" and not any(Path(spec.origin).parent.glob("_core*.so")):
        core = sys.modules["winnow_ops._core"] = types.ModuleType("_core")
        vars(core)["build_info"] = object()
    return importlib.import_module(name)


def of_function(name: str, function: Any, is_method: bool = False) -> Entries:
    yield name, ["async" if inspect.iscoroutinefunction(function) else "not async"]
    parameters = list(inspect.signature(function).parameters.values())
    for position, parameter in enumerate(parameters[1:] if is_method else parameters):
        if unpacked := re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation)):
            for keyword in inspect.unwrap(function).__globals__[unpacked[1]].__annotations__:
                yield f"{name} {keyword}", ["keyword"]
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            traits = ["required" if parameter.default is parameter.empty else f"default {parameter.default!r}"]
            if parameter.kind != parameter.KEYWORD_ONLY:
                traits.append(f"position {position}")
            if parameter.kind != parameter.POSITIONAL_ONLY:
                traits.append("keyword")
            yield f"{name} {parameter.name}", traits


def of_class(name: str, kind: Any) -> Entries:
    traits = [f"is a {base.__name__}" for base in kind.__mro__ if base.__module__ == "builtins"]
    if issubclass(kind, tuple):  # Callers unpack it, so it cannot even grow.
        traits.append(f"fields {', '.join(kind._fields)}")
    elif issubclass(kind, dict):
        traits += [f"key {key}" for key in kind.__annotations__]
    elif dataclasses.is_dataclass(kind):
        traits += [f"field {position} is {field.name}" for position, field in enumerate(dataclasses.fields(kind))]
    else:
        traits += [method for method in CONTEXT_METHODS if hasattr(kind, method)]
        for member, function in inspect.getmembers(kind, inspect.isfunction):
            if not member.startswith("_") or (member == "__init__" and kind.__name__ not in MADE_BY_A_CLIENT):
                yield from of_function(f"{name}.{member}", function, is_method=True)
    yield name, traits


def of_package(package: Any) -> Entries:
    for public in [*package.__all__, *({"__version__"} & set(vars(package)))]:
        name, value = f"{package.__name__}.{public}", getattr(package, public)
        if inspect.isclass(value):
            yield from of_class(name, value)
        elif inspect.isfunction(inspect.unwrap(value)):
            yield from of_function(name, value)
        else:
            yield name, []


if __name__ == "__main__":
    json.dump(dict(of_package(load(sys.argv[1]))), sys.stdout)
