"""The variables and labels that a Dockerfile's last stage ends up with."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping

from .._base.errors import ContentError
from .._base.text import assignments
from .image_config_text import Image

DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OTHERS = (
    "ADD CMD COPY ENTRYPOINT EXPOSE HEALTHCHECK MAINTAINER ONBUILD RUN SHELL STOPSIGNAL USER VOLUME WORKDIR".split()
)
_ESCAPE = re.compile(r"(?:[ \t]*#[ \t]*\w+[ \t]*=.*\n)*?[ \t]*#[ \t]*escape[ \t]*=[ \t]*([`\\])", re.I)
_HEREDOC = re.compile(r"""(?:^|\s)\d*<<-?(["']?)([A-Za-z_][\w.-]*)\1(?=\s|$)""")
_QUOTED = re.compile(r"""(?<![<-])("[^"]*"|'[^']*')""")
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:(:?[-+])((?:[^{}]|\{[^{}]*\})*)|[^{}]*)\})")
_MAX_VALUE = 1 << 17  # the kernel's limit for one variable


def platform_arguments(machine: str) -> dict[str, str]:
    """List the arguments that the builder defines by itself, for a build on such a machine."""
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)
    values = {"PLATFORM": f"linux/{architecture}", "OS": "linux", "ARCH": architecture, "VARIANT": ""}
    return {side + name: value for side in ("TARGET", "BUILD") for name, value in values.items()}


def parse(
    text: str, find_base: Callable[[str], Image | None], given: Mapping[str, str] | None = None, machine: str = "x86_64"
) -> Image:
    """Work out the image that a Dockerfile builds. `given` is what --build-arg would give."""
    text = re.sub(r"\r\n?", "\n", text)
    directive = _ESCAPE.match(text)
    escape = directive[1] if directive else "\\"
    given = given or {}
    outer = {name: given.get(name, value) for name, value in platform_arguments(machine).items()}
    arguments = outer
    image = None
    stages: dict[str, Image] = {}
    arguments_of: dict[str, dict[str, str]] = {}
    for line, verb, rest in _instructions(text, escape):
        reader = _Reader({**arguments, **(image.env if image else {})}, escape, line)
        if verb == "FROM":
            words = [word for word in _Reader(outer, escape, line).words(rest) if not word.startswith("--")]
            if not words:
                raise ContentError("FROM names no image. Give one, or a default for its ARG.", line)
            base = stages.get(words[0].lower()) or (Image({}, {}) if words[0] == "scratch" else find_base(words[0]))
            base = base or Image({}, {}, words[0])
            image = Image({"PATH": DEFAULT_PATH, **base.env}, {**base.labels}, base.unread_base)
            arguments = {**arguments_of.get(words[0].lower(), {})}
            if len(words) > 2:  # FROM base AS name
                stages[words[2].lower()] = image
                arguments_of[words[2].lower()] = arguments
        elif verb == "ARG":
            for name, has_default, default in (word.partition("=") for word in reader.words(rest)):
                arguments[name] = given.get(name, default if has_default else outer.get(name, arguments.get(name, "")))
        elif not image or verb not in ("ENV", "LABEL", *_OTHERS):
            place = "is no instruction of a Dockerfile" if image else "comes before any FROM"
            raise ContentError(f"{verb[:40]!a} {place}. Give a Dockerfile, or an image's config as JSON.", line)
        elif verb in ("ENV", "LABEL"):
            (image.env if verb == "ENV" else image.labels).update(reader.pairs(rest))
    if not image:
        raise ContentError("it has no FROM. Give a Dockerfile, or an image's config as JSON.")
    return image


def quoted(value: str) -> str:
    return '"' + re.sub(r'([\\"$])', r"\\\1", value) + '"'


def _instructions(text: str, escape: str) -> Iterator[tuple[int, str, str]]:
    lines = enumerate(text.split("\n"), 1)
    significant = ((number, line) for number, line in lines if line.strip() and not line.lstrip().startswith("#"))
    for number, whole in significant:
        while whole.rstrip().endswith(escape):
            whole = whole.rstrip()[:-1] + next(significant, (0, ""))[1]
        verb, rest = _split_first_word(whole)
        documents = _HEREDOC.findall(_QUOTED.sub("", rest)) if verb.upper() in ("RUN", "COPY", "ADD") else []
        for _unused, ending in documents:
            if not any(line.strip() == ending for _unused, line in lines):
                raise ContentError(f"the here-document has no line {ending}. Close it.", number)
        yield number, verb.upper(), rest.strip()


def _split_first_word(text: str) -> tuple[str, str]:
    first, rest, *_unused = *text.split(None, 1), "", ""
    return first, rest


class _Reader:
    """Splits an instruction into words, with quotes taken off and variables expanded."""

    def __init__(self, variables: Mapping[str, str], escape: str, line: int) -> None:
        self.variables, self.line = variables, line
        self.escaped = rf"{re.escape(escape)}."
        self.piece = re.compile(
            rf"""'[^']*'|"(?:{self.escaped}|[^"{re.escape(escape)}])*"|{self.escaped}|\$\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}|\$\w+|."""
        )

    def pairs(self, text: str) -> dict[str, str]:
        first, rest = _split_first_word(text)
        if rest and "=" not in first:  # the old form, with one name and no equals sign
            return {first: "".join(map(self._value, self.piece.findall(rest)))}
        words = self.words(text)
        if not words or not all("=" in word[1:] for word in words):
            raise ContentError("each entry needs a name and a value. Write NAME=value, and quote spaces.", self.line)
        return assignments(words)

    def words(self, text: str) -> list[str]:
        words = [""]
        for piece in self.piece.findall(text):
            if piece.isspace():
                words.append("")
            else:
                words[-1] += self._value(piece)
        return list(filter(None, words))

    def _value(self, piece: str) -> str:
        if piece in ("'", '"'):
            raise ContentError(f"a {piece} is not closed. Close it on that line.", self.line)
        if piece.startswith("'"):
            return piece[1:-1]
        is_quoted = piece.startswith('"')

        def replaced(match: re.Match[str]) -> str:
            if match[0].startswith("$"):
                return self._variable(match)
            return match[0] if is_quoted and match[0][1] not in f'"${match[0][0]}' else match[0][1]

        value = re.sub(f"{self.escaped}|{_VARIABLE.pattern}", replaced, piece[1:-1] if is_quoted else piece)
        if len(value) > _MAX_VALUE:
            raise ContentError("a value grows past 128 KiB, which no process can be given. Shorten it.", self.line)
        return value

    def _variable(self, match: re.Match[str]) -> str:
        name = match[1] or match[2]
        operator = match[3] or ""
        value = self.variables.get(name, "")
        is_set = bool(value) if operator.startswith(":") else name in self.variables
        other = _VARIABLE.sub(self._variable, match[4] or "")
        if operator.endswith("+"):
            return other if is_set else ""
        return other if operator and not is_set else value
