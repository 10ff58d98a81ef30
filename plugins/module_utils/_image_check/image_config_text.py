"""An image's variables and labels, from `docker inspect` or an OCI config."""

from __future__ import annotations

from typing import NamedTuple

from .._base import strict_json
from .._base.data import MISSING
from .._base.errors import ContentError
from .._base.text import assignments


class Image(NamedTuple):
    env: dict[str, str]
    labels: dict[str, str]
    unread_base: str = ""  # for a Dockerfile whose base image is not at hand


def parse(text: str) -> Image:
    is_list = text.lstrip().startswith("[")
    # The parser takes only an object. The wrapping adds no line, so its messages still point to the right one.
    found = strict_json.parse(f'{{"":{text}}}')[""] if is_list else [strict_json.parse(text)]
    if len(found) != 1 or not isinstance(found[0], dict):
        raise ContentError(f"it lists {len(found)} entries, and not one image. Inspect one image.")
    top = found[0]
    bare = top if top.keys() & {"Env", "Labels"} else MISSING
    config = top.get("Config", top.get("config", bare))
    if config is None:
        return Image({}, {})
    if not isinstance(config, dict) or "digest" in config:
        raise ContentError(
            "this is not an image's config. Save `docker inspect IMAGE`, or `skopeo inspect --config docker://IMAGE`."
        )
    entries, labels = config.get("Env") or [], config.get("Labels") or {}
    has_shape = isinstance(entries, list) and isinstance(labels, dict)
    if not has_shape or not all(isinstance(value, str) for value in (*entries, *labels.values())):
        raise ContentError("Env must be a list of strings, and Labels must map names to strings. Inspect it again.")
    return Image(assignments(entries), labels)
