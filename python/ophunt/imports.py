"""Acts when the program imports a module, without importing it for the program."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

Action = Callable[[Any], None]


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Action]] = {}
        self.on_failure: dict[str, Callable[[], None]] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            self._failed(name)
            return spec
        # Libraries ask for a spec only to see whether a package is there, so wait for the loader.
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            try:
                execute(module)
            except Exception:
                self._failed(module.__name__)
                raise
            for action in self.actions.pop(module.__name__, []):
                action(module)

        spec.loader.exec_module = execute_and_act  # type: ignore[assignment]
        return spec

    def _failed(self, name: str) -> None:
        if name in self.on_failure:
            self.on_failure[name]()


_finder = _Finder()


def when_imported(name: str, action: Action, on_failure: Callable[[], None] | None = None) -> None:
    """Calls `action` with the module as soon as its code has run: now, if it has."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.actions.setdefault(name, []).append(action)
    if on_failure:
        _finder.on_failure[name] = on_failure
