"""Spares the host the weights that are only on their way to the virtual GPU."""

from __future__ import annotations

from ophunt.host import checkpoints, deferred, initialisers


def install() -> None:
    """Operators reach deferred.serve() through ophunt.values, which must be installed too."""
    deferred.install()
    checkpoints.install()
    initialisers.install()
