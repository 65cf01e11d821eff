"""Whether torch is tracing the caller, and the moment at which this package connects to torch.

A saved program names the operators, so they must exist as soon as both packages are imported, in either order. This
package does not import torch to that end: if it comes first, it watches for torch's import.
"""

from __future__ import annotations

import contextlib
import importlib
import sys
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any

#: Whether this thread's calls are being recorded, so that a kernel's answer would become a constant. Every public
#: function asks. Until torch is imported it is `bool`, the quickest function that gives False.
active: Callable[[], object] = bool

if TYPE_CHECKING:
    from . import _torch_calls

    calls = _torch_calls
else:
    calls = None  #: What to call instead while `active()`.


def connect_to_torch() -> None:
    """Registers the operators now if torch has been imported, or else when it is."""
    if sys.modules.get("torch") is None:
        sys.meta_path.insert(0, _Finder())
    else:
        _connect()


def _connect() -> None:
    global active, calls
    try:
        calls = importlib.import_module("._torch_calls", __package__)
        active = calls.is_tracing
        if calls.HAS_OPERATORS:
            importlib.import_module("._torch_operators", __package__)
    except Exception as error:  # This may be inside `import torch`, which must not fail on our account.
        warnings.warn(f"winnow_ops cannot be compiled or exported with this torch: {error!r}", stacklevel=2)


class _Finder:
    """Lets the other finders find torch, and wraps its loader. It stays until torch is really imported."""

    def __init__(self) -> None:
        self._searching = False  # Another finder of this kind would ask us in turn. The import lock guards it.

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            specs = (each.find_spec(name, path, target) for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec


class _Loader:
    """Loads torch with its own loader, connects, and leaves nothing of the watch behind."""

    def __init__(self, spec: ModuleSpec, finder: _Finder) -> None:
        self._loader: Any = spec.loader
        self._spec = spec
        self._finder = finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        with contextlib.suppress(ValueError):
            sys.meta_path.remove(self._finder)
        _connect()
