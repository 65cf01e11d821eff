"""Imports the library that an adapter serves."""

from __future__ import annotations

import importlib
import warnings
from typing import Any


def import_peer(name: str, tested: str) -> Any:
    """Warns the adapter's caller unless the version is `tested`, or one of its patch releases."""
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"this adapter needs {name}: pip install {name}", name=name) from None
    version = getattr(module, "__version__", "unknown")
    if not f"{version}.".startswith(f"{tested}."):
        warnings.warn(
            f"Winnow's adapter is tested with {name} {tested}, but this is {version}; compare their answers once",
            stacklevel=3,
        )
    return module
