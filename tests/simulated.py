"""A node's /proc and its programs, in place of the real ones, for the guards' quick tests."""

import json
import os
import re
from itertools import count
from types import SimpleNamespace

from ansible_collections.gpufleet.core.plugins.module_utils._base import commands
from ansible_collections.gpufleet.core.plugins.module_utils._base.commands import Result
from ansible_collections.gpufleet.core.plugins.module_utils._slurm import daemons
from ansible_collections.gpufleet.core.plugins.module_utils._system import sysfs

from tests.editing import write

GPU_SPEC = {"linux": {"devices": [{"path": "/dev/nvidiactl"}]}}
PLAIN_SPEC = {"process": {}}
POD = {"annotations": {"io.kubernetes.cri.sandbox-id": "1"}}
FAILURE, SILENCE = Result(1, "", "it failed"), Result(commands.TIMED_OUT, "", "no answer")


class Node:
    def __init__(self, root, monkeypatch):
        self.root, self.calls, self.programs, self._answers, self._pids = root, [], set(), [], count(1)
        clock = count()
        monkeypatch.setattr(sysfs, "ROOT", str(root))
        monkeypatch.setattr(commands, "run", self._run)
        monkeypatch.setattr(commands, "which", lambda name: f"/usr/bin/{name}" if name in self.programs else None)
        monkeypatch.setattr(commands, "time", SimpleNamespace(monotonic=lambda: next(clock), sleep=lambda _: None))
        daemons.forget_programs()
        self.start("systemd")
        self.answer("^systemctl show", "LoadState=not-found")

    def answer(self, pattern, *replies):
        """The replies come in turn, and the last one stays. A later pattern goes before an earlier one."""
        self._answers.insert(0, (pattern, list(replies)))

    def unit(self, name, **properties):
        self.answer(f"^systemctl show .* {name}$", "".join(f"{key}={value}\n" for key, value in properties.items()))

    def called(self, pattern):
        return [call for call in self.calls if re.search(pattern, call)]

    def _run(self, argv, *_, **__):
        self.calls.append(line := " ".join([os.path.basename(argv[0]), *argv[1:]]))
        replies = next((replies for pattern, replies in self._answers if re.search(pattern, line)), [""])
        reply = replies.pop(0) if replies[1:] else replies[0]
        reply = reply() if callable(reply) else reply
        return Result(0, reply, "") if isinstance(reply, str) else reply

    def start(self, name, *arguments, title=None, cwd=None, root="/", opens=()):
        folder = self.root / f"proc/{next(self._pids)}"
        write(folder / "comm", f"{name[:15]}\n")
        write(folder / "cmdline", "".join(f"{word}\0" for word in (title or name, *arguments)))
        write(folder / "stat", f"1 ({name}) {'0 ' * 30}")
        write(folder / "environ", "")
        (folder / "fd").mkdir()
        links = {
            "root": root,
            "exe": f"/usr/bin/{name}",
            "cwd": cwd,
            **{f"fd/{n}": path for n, path in enumerate(opens)},
        }
        for link, target in links.items():
            if target:
                (folder / link).symlink_to(target)
        return folder

    def bundle(self, folder, spec):
        write(self.root / folder.lstrip("/") / "config.json", json.dumps(spec) if spec else "")

    def start_in_containerd(self, name, spec, state="/run/containerd", has_shim=True):
        self.bundle(folder := f"{state}/io.containerd.runtime.v2.task/moby/{name}", spec)
        write(self.root / folder.lstrip("/") / "init.pid", self.start("sleep").name)
        if has_shim:
            self.start("containerd-shim-runc-v2", "-id", name, cwd=folder, root=self.root)
        return self.root / folder.lstrip("/")

    def start_in_podman(self, name, spec, *flags):
        self.bundle(folder := f"/home/a/.local/share/containers/storage/overlay-containers/{name}/userdata", spec)
        return self.start("conmon", "--api-version", "1", "-c", name, "-b", folder, *flags, root=self.root)
