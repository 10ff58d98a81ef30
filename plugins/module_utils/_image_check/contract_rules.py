"""What each runtime needs of an image before it gives it a GPU, and the lines that supply it."""

from __future__ import annotations

import re
from typing import Any

from .._base import printable, versions
from .._base.errors import ContentError
from .._system.finding_rules import ERROR, WARNING
from .._toolkit.api import LEGACY
from . import dockerfile_text, requirement_rules
from .image_config_text import Image
from .requirement_rules import Node

RUNTIMES = ("docker", "kubernetes", "mesos", "cos", "enroot", "apptainer")
LAST_MESOS = "1.11.0"
MODES, WITH_MODES = (LEGACY, "jit-cdi", "cdi"), ("docker", "kubernetes")
_WITH_TOOLKIT = (*WITH_MODES, "enroot")
_WITHOUT_FORWARD_COMPATIBILITY = ("geforce", "titan")  # how those brands begin
_FIRST_MESOS_WITH_VARIABLES = (1, 7, 3)
_DEVICES, _CAPABILITIES, _LIBRARY_PATH = "NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES", "LD_LIBRARY_PATH"
_VOLUMES_LABEL, _CUDA_LABEL = "com.nvidia.volumes.needed", "com.nvidia.cuda.version"
_KNOWN_CAPABILITIES = ("compute", "compat32", "graphics", "utility", "video", "display", "ngx", "all")
_PROGRAMS, _LIBRARIES = ["/usr/local/nvidia/bin"], ["/usr/local/nvidia/lib", "/usr/local/nvidia/lib64"]


def check(image: Image, runtime: str, node: Node, mesos: str = LAST_MESOS, mode: str | None = LEGACY) -> dict[str, Any]:
    """`mode` is the toolkit's, and None where that is not known."""
    if runtime not in WITH_MODES:
        return _check(image, runtime, node, mesos, by_hook=runtime == "enroot")
    if mode:
        return _check(image, runtime, node, mesos, by_hook=mode == LEGACY)
    by_hook, by_cdi = (_check(image, runtime, node, mesos, by_hook) for by_hook in (True, False))
    if by_hook["gets_gpu"] == by_cdi["gets_gpu"]:
        return by_hook
    doubt = "the toolkit's mode: only legacy enforces the image's capabilities and requirements. Name the mode"
    return {**by_hook, "gets_gpu": None, "unchecked": [*by_hook["unchecked"], doubt]}


def _check(image: Image, runtime: str, node: Node, mesos: str, by_hook: bool) -> dict[str, Any]:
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
    review.requirements(by_hook)
    return review.verdict()


class _Review:
    """`env` and `labels` become what the image should have."""

    def __init__(self, image: Image, runtime: str, node: Node) -> None:
        self.image, self.runtime, self.node = image, runtime, node
        self.env, self.labels = dict(image.env), dict(image.labels)
        self.findings: list[dict[str, Any]] = []
        self.unchecked: list[str] = []
        self.is_undecided = False
        self.is_certain = False  # that it fails, whatever an unread base holds

    def find(self, name: str, severity: str, summary: str, is_lack: bool = False) -> None:
        self.findings.append({"id": f"image.{name}", "severity": severity, "summary": printable.line(summary)})
        self.is_certain |= severity == ERROR and not (is_lack and self.image.unread_base)

    def entries(self, name: str) -> list[str]:
        return [entry.rstrip("/") for entry in self.env.get(name, "").split(":") if entry]

    def separators(self) -> None:
        if ";" in self.env.get("PATH", ""):
            severity = ERROR if self.runtime in ("mesos", "cos") else WARNING
            self.find("semicolon", severity, "PATH has ; for :, which fuses two entries and loses both")
        if ";" in self.env.get(_LIBRARY_PATH, ""):
            self.find("semicolon", WARNING, f"{_LIBRARY_PATH} has ; for :. glibc takes that, and other readers do not")
        self.env |= {name: self.env[name].replace(";", ":") for name in ("PATH", _LIBRARY_PATH) if name in self.env}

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
        if wanted[-1] not in self.entries(name):
            self.find("path" if name == "PATH" else "library_path", severity, f"{name} lacks {wanted[-1]}, {why}", True)
            rest = self.env.get(name) or dockerfile_text.DEFAULT_PATH * (name == "PATH")
            self.env[name] = ":".join(filter(None, [*(e for e in wanted if e not in self.entries(name)), rest]))

    def toolkit_variables(self) -> None:
        is_enroot, is_legacy = self.runtime == "enroot", requirement_rules.is_legacy(self.env)
        # docker --gpus and the device plugin supply the variable themselves.
        if is_enroot and self.env.get(_DEVICES, "") in ("", "void", "none"):
            self.find("no_devices", ERROR, f"{_DEVICES} names no GPU", _DEVICES not in self.env)
            self.env[_DEVICES] = "all"
        default = "utility" if is_enroot else "all" if is_legacy else "compute,utility"
        asked = (self.env.get(_CAPABILITIES) or default).split(",")
        if self.image.unread_base and "" in asked:  # the base's own value belongs there
            return
        known = [one for one in asked if one in _KNOWN_CAPABILITIES and not (is_enroot and one == "ngx")]
        if known != asked:
            wrong = next(one for one in asked if one not in known)
            self.find("capabilities", ERROR, f"{_CAPABILITIES} has '{wrong}', which {self.runtime} rejects")
        elif not {"compute", "all"} & {*known}:
            self.find(
                "capabilities", ERROR, f"{_CAPABILITIES} lacks compute, which CUDA needs", _CAPABILITIES not in self.env
            )
        else:
            return
        self.env[_CAPABILITIES] = ",".join(dict.fromkeys(["compute", "utility", *known]))

    def mesos(self, reads_variables: bool) -> None:
        devices = self.env.get(_DEVICES) if reads_variables else None
        older = "Mesos before 1.7.3"
        if devices in ("", "void"):
            self.find("no_devices", ERROR, f"{_DEVICES} is '{devices}', so Mesos mounts no driver, even with the label")
            self.env[_DEVICES] = "all"
        if _VOLUMES_LABEL not in self.labels:
            severity, who = (ERROR, "Mesos") if devices is None else (WARNING, older)
            self.find("no_label", severity, f"without the label {_VOLUMES_LABEL}, {who} mounts no driver", True)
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
            self.find(
                "cuda_label", WARNING, f"the label {_CUDA_LABEL} {said}, and the image has {cuda}. Mesos ignores it"
            )
            self.labels[_CUDA_LABEL] = cuda

    def apptainer(self) -> None:
        if own := [entry for entry in self.entries(_LIBRARY_PATH) if re.search(r"cuda[^/]*/compat\b", entry)]:
            self.find("own_driver", WARNING, f"{own[0]} on {_LIBRARY_PATH} hides the host's driver libraries")
        self.unchecked.append("whether the image's glibc suits the host's driver libraries")

    def requirements(self, by_hook: bool) -> None:
        """Where no toolkit enforces them, CUDA itself still fails on a driver of an earlier major version."""
        is_enforced = by_hook and self.env.get("NVIDIA_DISABLE_REQUIRE", "").lower() not in (
            "1",
            "t",
            "true",
        )
        asked = requirement_rules.of_image(self.env)
        if not asked and (stated := versions.parse(self.labels.get(_CUDA_LABEL))):
            asked, is_enforced = {_CUDA_LABEL: "cuda>={}.{}".format(*stated)}, False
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
                lacking = [
                    key for key in ("cuda", "driver", "brand", "arch") if key in requirement and not self.node.get(key)
                ]
                self.unchecked.append(f"{name} ({first}), since the node's {', '.join(lacking)} is not known")
            elif not holds:
                by_major = re.sub(r"(cuda>=\d+)[.\d]*", r"\1", requirement)
                severity = ERROR if is_enforced or requirement_rules.holds(by_major, self.node) is False else WARNING
                remedy = "Use an image with an older CUDA, or a newer driver"
                self.find("requirement", severity, f"{name} asks for {first}, and the node has {here}. {remedy}")
            if self.runtime in _WITH_TOOLKIT and not self.is_certain:
                self.forward_compatibility(first)

    def forward_compatibility(self, condition: str) -> None:
        """On an older driver the toolkit puts the image's own libcuda first, which refuses these cards."""
        brands = [one for one in self.node.get("brand", ()) if one.lower().startswith(_WITHOUT_FORWARD_COMPATIBILITY)]
        if brands and condition.startswith("cuda>=") and requirement_rules.holds(condition, self.node) is False:
            self.find(
                "forward_compatibility",
                WARNING,
                f"the driver is older than {condition}, and {brands[0]} has no forward compatibility, so CUDA fails "
                "with error 804 if the image has cuda-compat. Remove that package, or use a newer driver",
            )

    def verdict(self) -> dict[str, Any]:
        findings = sorted(self.findings, key=lambda finding: finding["severity"] != ERROR)
        has_errors = bool(findings) and findings[0]["severity"] == ERROR
        if base := self.image.unread_base:
            self.unchecked.insert(0, f"what the base image {base} sets, since no engine here has it")
        lines = [
            f"LABEL {n}={dockerfile_text.quoted(v)}" for n, v in self.labels.items() if self.image.labels.get(n) != v
        ]
        lines += [f"ENV {n}={self._new_value(n, v)}" for n, v in self.env.items() if self.image.env.get(n) != v]
        return {
            "format": 1,
            "runtime": self.runtime,
            "gets_gpu": False if self.is_certain else None if has_errors or self.is_undecided else True,
            "findings": findings,
            "lines": [printable.line(line, limit=1 << 17) for line in lines],
            "unchecked": list(map(printable.line, self.unchecked)),
        }

    def _new_value(self, name: str, value: str) -> str:
        """It refers to the earlier value where it only adds to it, so that the line outlives a change of base."""
        earlier = self.image.env.get(name)
        if earlier and name in ("PATH", _LIBRARY_PATH) and value.endswith(f":{earlier}"):
            return f'"{value.removesuffix(earlier)}${{{name}}}"'
        if not earlier and name == _LIBRARY_PATH and self.image.unread_base:
            return f'"{value}${{{name}:+:${name}}}"'
        return dockerfile_text.quoted(value)


def terminal(verdict: dict[str, Any]) -> str:
    lines = [f"{one['severity'].upper()} {one['id']}: {one['summary']}" for one in verdict["findings"]]
    lines += [f"Not checked: {text}" for text in verdict["unchecked"]]
    outcome = {
        True: "gets a GPU",
        False: "gets NO usable GPU",
        None: "may get NO GPU, depending on what was not checked,",
    }
    how = {"docker": " with --gpus", "kubernetes": " in a pod that asks for nvidia.com/gpu", "apptainer": " with --nv"}
    lines.append(
        f"The image {outcome[verdict['gets_gpu']]} under {verdict['runtime']}{how.get(verdict['runtime'], '')}."
    )
    return "\n".join(lines + ["", "Add to the end of its Dockerfile:"] * bool(verdict["lines"]) + verdict["lines"])
