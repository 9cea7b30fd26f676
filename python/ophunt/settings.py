"""What the launcher asks for. It is in the environment, so that child processes inherit it."""

from __future__ import annotations

import os


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdigit() else 0


class Settings:
    def __init__(self) -> None:
        self.folder = os.environ.get("OPHUNT_OUT", "")
        self.virtual = bool(_number("OPHUNT_VIRTUAL"))
        self.shorten = not os.environ.get("OPHUNT_ITERS")
        self.step_limit = _number("OPHUNT_ITERS")
        self.batch = _number("OPHUNT_BATCH")
        self.changes = os.environ.get("OPHUNT_WITH", "").split()
        self.upper_sizes = os.environ.get("OPHUNT_SIZES") != "lower"
        self.seconds = _number("OPHUNT_SECONDS")
        self.limit_bytes = _number("OPHUNT_LIMIT")
        self.detail = os.environ.get("OPHUNT_DETAIL") != "0"

    def write(self, name: str, content: bytes) -> None:
        """Writes a file for the launcher, which never sees half of one."""
        path = os.path.join(self.folder, name)
        draft = f"{path}.{os.getpid()}.draft"
        with open(draft, "wb") as file:
            file.write(content)
        os.replace(draft, path)
