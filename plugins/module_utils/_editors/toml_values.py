"""Writing TOML keys and values."""

from __future__ import annotations

import datetime
import json
import re
from typing import Any

from .._base.errors import ContentError
from . import toml_scan
from .brackets import BracketEditor, Item

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_NEEDS_ESCAPES = re.compile(r"[\x00-\x1f\x7f']")


class ValueEditor(BracketEditor):
    def __init__(self, text: str, *, single_quotes: bool) -> None:
        super().__init__(text)
        self.single_quotes = single_quotes

    def items(self, start: int) -> list[Item]:
        return toml_scan.items(self.text, start)[0]

    def key(self, name: str) -> str:
        return name if _BARE_KEY.fullmatch(name) else self.value(name, None)

    def member(self, key: tuple[str, ...], value: Any, indent: str | None) -> str:
        return f"{'.'.join(map(self.key, key))} = {self.value(value, None)}"

    def value(self, value: Any, indent: str | None, replaces: str = "") -> str:
        if isinstance(value, str):
            single = replaces[0] == "'" if replaces.startswith(("'", '"')) else self.single_quotes
            if single and not _NEEDS_ESCAPES.search(value):
                return f"'{value}'"
            return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
            raise ContentError(f"{value} is beyond TOML's 64-bit integers. Write it as a string.")
        if isinstance(value, (int, float)):
            return repr(value)
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if isinstance(value, list):
            return "[" + ", ".join(self.value(item, None) for item in value) + "]"
        if isinstance(value, dict):
            members = ", ".join(self.member((key,), item, None) for key, item in value.items())
            return f"{{ {members} }}" if members else "{}"
        raise ContentError("TOML has no null. Give the key a value, or list it under absent to remove it.")
