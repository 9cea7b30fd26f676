"""Python imports this at start-up, from the folder that ophunt puts on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys


def _run_the_hidden_one() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    others = [folder for folder in sys.path if os.path.abspath(folder) != here]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if "OPHUNT_OUT" in os.environ or "OPHUNT_SERVE" in os.environ:
    import ophunt.entry

    ophunt.entry.start()
_run_the_hidden_one()
