"""What each runtime needs of an image before it gives it a GPU, and the lines that supply it."""

from __future__ import annotations

import re
from typing import TypedDict

from .._base import printable, versions
from .._base.errors import ContentError
from .._toolkit.api import LEGACY
from . import dockerfile_text, requirement_rules
from .image_config_text import Image
from .requirement_rules import Node

RUNTIMES = ("docker", "kubernetes", "mesos", "cos", "enroot", "apptainer")
LAST_MESOS = "1.11.0"
MODES = (LEGACY, "jit-cdi", "cdi")
WITH_MODES = ("docker", "kubernetes")
ERROR, WARNING = "error", "warning"
_WITH_TOOLKIT = (*WITH_MODES, "enroot")
_WITHOUT_FORWARD_COMPATIBILITY = ("geforce", "titan")  # how those brands begin
_FIRST_MESOS_WITH_VARIABLES = (1, 7, 3)
_DEVICES = "NVIDIA_VISIBLE_DEVICES"
_CAPABILITIES = "NVIDIA_DRIVER_CAPABILITIES"
_LIBRARY_PATH = "LD_LIBRARY_PATH"
_VOLUMES_LABEL = "com.nvidia.volumes.needed"
_CUDA_LABEL = "com.nvidia.cuda.version"
_KNOWN_CAPABILITIES = ("compute", "compat32", "graphics", "utility", "video", "display", "ngx", "all")
_PROGRAMS = ["/usr/local/nvidia/bin"]
_LIBRARIES = ["/usr/local/nvidia/lib", "/usr/local/nvidia/lib64"]
_OUTCOMES = {
    True: "gets a GPU",
    False: "gets NO usable GPU",
    None: "may get NO GPU, depending on what was not checked,",
}
_HOW = {"docker": " with --gpus", "kubernetes": " in a pod that asks for nvidia.com/gpu", "apptainer": " with --nv"}


class Finding(TypedDict):
    id: str
    severity: str
    summary: str


class Verdict(TypedDict):
    format: int
    runtime: str
    gets_gpu: bool | None  # None where that depends on something unchecked
    findings: list[Finding]
    lines: list[str]  # to add to the Dockerfile
    unchecked: list[str]


def check(image: Image, runtime: str, node: Node, mesos: str = LAST_MESOS, mode: str | None = LEGACY) -> Verdict:
    """Judge an image. `mode` is the toolkit's, and None where that is not known."""
    if runtime not in WITH_MODES:
        return _check(image, runtime, node, mesos, by_hook=runtime == "enroot")
    if mode:
        return _check(image, runtime, node, mesos, by_hook=mode == LEGACY)
    by_hook = _check(image, runtime, node, mesos, by_hook=True)
    by_cdi = _check(image, runtime, node, mesos, by_hook=False)
    if by_hook["gets_gpu"] == by_cdi["gets_gpu"]:
        return by_hook
    doubt = (
        "the toolkit's mode is not known, and only the legacy mode enforces the image's capabilities and "
        "requirements. Name the mode with --mode, or with the module's option mode"
    )
    return {**by_hook, "gets_gpu": None, "unchecked": [*by_hook["unchecked"], doubt]}


def _check(image: Image, runtime: str, node: Node, mesos: str, *, by_hook: bool) -> Verdict:
    review = _Review(image, runtime, node)
    review.separators()
    review.stubs()
    if runtime in _WITH_TOOLKIT:
        if by_hook:
            review.toolkit_variables()
    elif runtime == "mesos":
        review.mesos(reads_variables=versions.parse(mesos) >= _FIRST_MESOS_WITH_VARIABLES)
    elif runtime == "cos":
        review.on_path(_LIBRARY_PATH, _LIBRARIES, ERROR, "where the driver's libraries are mounted")
        review.on_path("PATH", _PROGRAMS, WARNING, "where nvidia-smi is mounted")
    else:
        review.apptainer()
    review.requirements(by_hook=by_hook)
    return review.verdict()


class _Review:
    """The findings on one image. `env` and `labels` become what the image should have."""

    def __init__(self, image: Image, runtime: str, node: Node) -> None:
        self.image, self.runtime, self.node = image, runtime, node
        self.env, self.labels = dict(image.env), dict(image.labels)
        self.findings: list[Finding] = []
        self.unchecked: list[str] = []
        self.is_undecided = False
        self.is_certain = False  # that it fails, whatever an unread base holds

    def find(self, name: str, severity: str, summary: str, *, is_lack: bool = False) -> None:
        self.findings.append({"id": f"image.{name}", "severity": severity, "summary": printable.line(summary)})
        self.is_certain |= severity == ERROR and not (is_lack and self.image.unread_base)

    def entries(self, name: str) -> list[str]:
        return [entry.rstrip("/") for entry in self.env.get(name, "").split(":") if entry]

    def separators(self) -> None:
        if ";" in self.env.get("PATH", ""):
            severity = ERROR if self.runtime in ("mesos", "cos") else WARNING
            self.find(
                "semicolon", severity, "PATH has a semicolon in place of a colon, so both entries beside it are lost"
            )
        if ";" in self.env.get(_LIBRARY_PATH, ""):
            summary = f"{_LIBRARY_PATH} has a semicolon in place of a colon, which glibc accepts and others do not"
            self.find("semicolon", WARNING, summary)
        for name in self.env.keys() & {"PATH", _LIBRARY_PATH}:
            self.env[name] = self.env[name].replace(";", ":")

    def stubs(self) -> None:
        entries = self.entries(_LIBRARY_PATH)
        is_mounted = self.runtime in ("mesos", "cos") and _LIBRARIES[-1] in entries
        ahead = entries[: entries.index(_LIBRARIES[-1])] if is_mounted else entries
        if stubs := [entry for entry in ahead if re.search(r"(cuda|nvidia).*/stubs$", entry)]:
            # A stub has the name that programs load, libcuda.so.1, only where someone has linked it.
            severity = ERROR if self.runtime == "apptainer" else WARNING
            self.find("stubs", severity, f"{stubs[0]} on {_LIBRARY_PATH} can hide the host's driver behind stubs")
            self.env[_LIBRARY_PATH] = ":".join(entry for entry in entries if entry not in stubs)

    def on_path(self, name: str, wanted: list[str], severity: str, why: str) -> None:
        present = self.entries(name)
        if wanted[-1] in present:
            return
        finding, default = ("path", dockerfile_text.DEFAULT_PATH) if name == "PATH" else ("library_path", "")
        self.find(finding, severity, f"{name} lacks {wanted[-1]}, {why}", is_lack=True)
        lacking = [entry for entry in wanted if entry not in present]
        self.env[name] = ":".join(filter(None, [*lacking, self.env.get(name) or default]))

    def toolkit_variables(self) -> None:
        is_enroot = self.runtime == "enroot"
        # docker --gpus and the device plugin supply the variable themselves.
        if is_enroot and self.env.get(_DEVICES, "") in ("", "void", "none"):
            self.find("no_devices", ERROR, f"{_DEVICES} names no GPU", is_lack=_DEVICES not in self.env)
            self.env[_DEVICES] = "all"
        toolkits_default = "all" if requirement_rules.is_legacy(self.env) else "compute,utility"
        asked = (self.env.get(_CAPABILITIES) or ("utility" if is_enroot else toolkits_default)).split(",")
        if self.image.unread_base and "" in asked:  # the base's own value belongs there
            return
        known = [one for one in asked if one in _KNOWN_CAPABILITIES and not (is_enroot and one == "ngx")]
        if known != asked:
            wrong = next(one for one in asked if one not in known)
            self.find("capabilities", ERROR, f"{_CAPABILITIES} has '{wrong}', which {self.runtime} rejects")
        elif not {"compute", "all"} & {*known}:
            summary = f"{_CAPABILITIES} lacks compute, which CUDA needs"
            self.find("capabilities", ERROR, summary, is_lack=_CAPABILITIES not in self.env)
        else:
            return
        self.env[_CAPABILITIES] = ",".join(dict.fromkeys(["compute", "utility", *known]))

    def mesos(self, *, reads_variables: bool) -> None:
        devices = self.env.get(_DEVICES) if reads_variables else None
        older = "Mesos before 1.7.3"
        if devices in ("", "void"):
            self.find("no_devices", ERROR, f"{_DEVICES} is '{devices}', so Mesos mounts no driver, even with the label")
            self.env[_DEVICES] = "all"
        if _VOLUMES_LABEL not in self.labels:
            severity, who = (ERROR, "Mesos") if devices is None else (WARNING, older)
            self.find("no_label", severity, f"without the label {_VOLUMES_LABEL}, {who} mounts no driver", is_lack=True)
            self.labels[_VOLUMES_LABEL] = "nvidia_driver"
        if "PATH" not in self.env:
            self.find("path", WARNING, f"with no PATH, Mesos gives the image only {_PROGRAMS[0]}")
            self.env["PATH"] = f"{_PROGRAMS[0]}:{dockerfile_text.DEFAULT_PATH}"
        why = f"which {older} does not add"
        self.on_path("PATH", _PROGRAMS, WARNING, why)
        self.on_path(_LIBRARY_PATH, _LIBRARIES, WARNING if reads_variables else ERROR, why)
        cuda, stated = self.env.get("CUDA_VERSION"), self.labels.get(_CUDA_LABEL)
        if cuda and versions.parse(stated)[:2] != versions.parse(cuda)[:2]:
            said = f"says {stated}" if stated else "is missing"
            summary = f"the label {_CUDA_LABEL} {said}, and the image has {cuda}. Mesos ignores this label"
            self.find("cuda_label", WARNING, summary)
            self.labels[_CUDA_LABEL] = cuda

    def apptainer(self) -> None:
        if own := [entry for entry in self.entries(_LIBRARY_PATH) if re.search(r"cuda[^/]*/compat\b", entry)]:
            self.find("own_driver", WARNING, f"{own[0]} on {_LIBRARY_PATH} hides the host's driver libraries")
        self.unchecked.append("whether the image's glibc suits the host's driver libraries")

    def requirements(self, *, by_hook: bool) -> None:
        is_enforced = by_hook and self.env.get("NVIDIA_DISABLE_REQUIRE", "").lower() not in ("1", "t", "true")
        asked = requirement_rules.requirements_in(self.env)
        if not asked and (stated := versions.parse(self.labels.get(_CUDA_LABEL))):
            asked = {_CUDA_LABEL: "cuda>={}.{}".format(*stated)}
            is_enforced = False
        here = ", ".join(f"{name} {' and '.join(values)}" for name, values in self.node.items() if values)
        for name, requirement in asked.items():
            try:
                holds = requirement_rules.holds(requirement, self.node)
            except ContentError as error:
                self.find("requirement", ERROR if is_enforced else WARNING, f"{name} is malformed: {error}")
                continue
            first = requirement.split()[0]
            if holds is None:
                self.is_undecided |= is_enforced and bool(self.node)
                named = (key for key in ("cuda", "driver", "brand", "arch") if key in requirement)
                lacking = [key for key in named if not self.node.get(key)]
                self.unchecked.append(f"{name} ({first}), since the node's {', '.join(lacking)} is not known")
            elif not holds:
                # Where no toolkit enforces it, CUDA itself still fails on a driver of an earlier major version.
                by_major = re.sub(r"(cuda>=\d+)[.\d]*", r"\1", requirement)
                severity = ERROR if is_enforced or requirement_rules.holds(by_major, self.node) is False else WARNING
                remedy = "Use an image with an older CUDA, or a newer driver"
                self.find("requirement", severity, f"{name} asks for {first}, and the node has {here}. {remedy}")
            if self.runtime in _WITH_TOOLKIT and not self.is_certain:
                self.forward_compatibility(first)

    def forward_compatibility(self, condition: str) -> None:
        # On an older driver the toolkit puts the image's own libcuda first, which refuses these cards.
        brands = [one for one in self.node.get("brand", ()) if one.lower().startswith(_WITHOUT_FORWARD_COMPATIBILITY)]
        if brands and condition.startswith("cuda>=") and requirement_rules.holds(condition, self.node) is False:
            self.find(
                "forward_compatibility",
                WARNING,
                f"the driver is older than {condition}, and {brands[0]} has no forward compatibility, so CUDA fails "
                "with error 804 if the image has cuda-compat. Remove that package, or use a newer driver",
            )

    def verdict(self) -> Verdict:
        findings = sorted(self.findings, key=lambda finding: finding["severity"] != ERROR)
        gets_gpu: bool | None = not self.is_certain
        if gets_gpu and (self.is_undecided or any(finding["severity"] == ERROR for finding in findings)):
            gets_gpu = None
        if base := self.image.unread_base:
            self.unchecked.insert(0, f"what the base image {base} sets, since no engine here has it")
        lines = []
        for name, value in self.labels.items():
            if self.image.labels.get(name) != value:
                lines.append(f"LABEL {name}={dockerfile_text.quoted(value)}")
        for name, value in self.env.items():
            if self.image.env.get(name) != value:
                lines.append(f"ENV {name}={self._new_value(name, value)}")
        return {
            "format": 1,
            "runtime": self.runtime,
            "gets_gpu": gets_gpu,
            "findings": findings,
            "lines": [printable.line(line, limit=1 << 17) for line in lines],
            "unchecked": list(map(printable.line, self.unchecked)),
        }

    def _new_value(self, name: str, value: str) -> str:
        """Write a value. One that only adds to the earlier one refers to it, so that it outlives a change of base."""
        earlier = self.image.env.get(name)
        if earlier and name in ("PATH", _LIBRARY_PATH) and value.endswith(f":{earlier}"):
            return f'"{value.removesuffix(earlier)}${{{name}}}"'
        if not earlier and name == _LIBRARY_PATH and self.image.unread_base:
            return f'"{value}${{{name}:+:${name}}}"'
        return dockerfile_text.quoted(value)


def terminal(verdict: Verdict) -> str:
    lines = [f"{one['severity'].upper()} {one['id']}: {one['summary']}" for one in verdict["findings"]]
    lines += [f"Not checked: {text}" for text in verdict["unchecked"]]
    runtime = verdict["runtime"]
    lines.append(f"The image {_OUTCOMES[verdict['gets_gpu']]} under {runtime}{_HOW.get(runtime, '')}.")
    if verdict["lines"]:
        lines += ["", "Add to the end of its Dockerfile:", *verdict["lines"]]
    return "\n".join(lines)
