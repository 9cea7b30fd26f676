"""Sets of names, written as text."""

from __future__ import annotations


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
