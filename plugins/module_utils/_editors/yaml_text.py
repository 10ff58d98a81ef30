"""YAML, read by the PyYAML that comes along from the controller."""

from __future__ import annotations

from typing import Any

from .._base.errors import ContentError

_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


def _load(text: str) -> Any:
    """Read the first document. Values stay text, since YAML 1.1 would take the MIG device 6:0 for the number 360."""
    import yaml  # late, since it is slow to import and most runs read no YAML

    class TextLoader(yaml.SafeLoader):
        yaml_implicit_resolvers = {  # noqa: RUF012
            first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
            for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        }

        def compose_node(self, parent: Any, index: Any) -> Any:
            """Let a later anchor take the name of an earlier one, as YAML does."""
            if not self.check_event(yaml.AliasEvent):
                self.anchors.pop(self.peek_event().anchor, None)  # type: ignore[no-untyped-call]
            return super().compose_node(parent, index)

        def scan_to_next_token(self) -> None:
            """Allow a tab between tokens, as YAML and the Go programs that own these files do."""
            super().scan_to_next_token()
            while self.peek() == "\t":
                self.forward()
                super().scan_to_next_token()

    try:
        return next(yaml.load_all(text, TextLoader), None)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise ContentError(f"this is not valid YAML ({error.problem}). Correct it.", line) from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise ContentError("this is not YAML text. Correct it.") from error


def mappings(text: str) -> list[dict[str, Any]]:
    content = _load(text) or []
    if not isinstance(content, list) or not all(isinstance(entry, dict) for entry in content):
        raise ContentError("this YAML is not a list of mappings. Correct it.", 1)
    return content


def mapping(text: str) -> dict[str, Any]:
    content = _load(text)
    if content is not None and not isinstance(content, dict):
        raise ContentError("this YAML does not map names to values. Correct it.", 1)
    return content or {}


def scalar(text: str, key: str) -> str | None:
    """Read one value of the top level."""
    value = mapping(text).get(key)
    if isinstance(value, (dict, list)):
        raise ContentError(f"{key} must be a single value. Correct it.")
    return None if value in (None, "") else str(value)
