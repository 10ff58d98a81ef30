"""An image's root directory on the build host: claiming it for one build, checking it and unpacking it."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
from typing import Any

from .._base import commands, files, state_file
from .._base.errors import GpufleetError, VerdictError
from .._base.node_lock import LATER_FIELDS, Owner
from .._base.run import Run
from .._system.platform_rules import SCRATCH_MARKER
from .._system.situation import Situation

_UNPACKING = ".gpufleet-unpacking"  # names the tarball, for as long as the tree is incomplete
_ORIGIN = f"{state_file.DIRECTORY}/tarball.json"
_SCRATCH = "/var/cache/gpufleet/previews"
_CLAIMS = "/run/gpufleet/builds"  # on the build host, so that no node inherits one
_CLAIM_FIELDS = {"run": str, "controller": str, "pid": int, "name": str}
_TAR_OPTIONS = ("--acls", "--xattrs", "--xattrs-include=*", "--numeric-owner", "--preserve-permissions")
# tar only warns of these.
_LOST = re.compile(r"^.*(?:Cannot set|acl_set_file|setxattr).*", re.M)


def claim(root: str, builder: Owner, displaced: str | None = None) -> None:
    """Claim the root for this run, unless another has it. `displaced` is a run known to be over."""
    _check_place(root)
    files.make_directory(_CLAIMS)
    with files.locked(_CLAIMS):
        holder = state_file.load(_claim_path(root), 1, _CLAIM_FIELDS, LATER_FIELDS)
        if holder and holder["run"] not in (builder.run, displaced):
            raise VerdictError(
                f"{root} is being built by {holder['name']}, as process {holder['pid']}. Wait for that build to end. "
                "If it ran on another Ansible controller and was cut short, set gpufleet_break_lock.",
                {"holder": holder},
            )
        files.replace(_claim_path(root), state_file.dumps(1, builder._asdict()).encode())
    shutil.rmtree(_scratch_of(root), ignore_errors=True)  # of a preview that was cut short


def release(root: str, builder: Owner) -> None:
    with files.locked(_CLAIMS):
        holder = state_file.load(_claim_path(root), 1, _CLAIM_FIELDS)
        if holder and holder["run"] == builder.run:
            shutil.rmtree(_scratch_of(root), ignore_errors=True)
            files.remove(_claim_path(root))


def _claim_path(root: str) -> str:
    return os.path.join(_CLAIMS, f"{_key_of(root)}.json")


def check_enterable(root: str) -> None:
    _check_place(root)
    if not os.path.isdir(root):
        raise GpufleetError(
            f"{root}: no such directory. Check gpufleet_image_root. To unpack gpufleet_image_tarball there first, run "
            "image.yml with --tags gpufleet_prepare."
        )
    if os.path.exists(f"{root}/{_UNPACKING}"):
        raise GpufleetError(f"{root} is only partly unpacked. Run again with gpufleet_image_tarball set.")
    for path in ("/bin/sh", "/etc/os-release"):
        if not os.path.isfile(files.resolve(root + path, root)):
            raise GpufleetError(f"{root} has no {path}, so it is not the root of a system. Check gpufleet_image_root.")
    for name in ("proc", "sys", "dev", "run"):
        if os.path.islink(f"{root}/{name}"):
            raise GpufleetError(f"{root}/{name} is a link, where a system needs a directory. Replace it with one.")


def unpack(run: Run, situation: Situation, root: str, tarball: str) -> dict[str, str]:
    """Unpack the tarball in place, since the root may be a mount point. A tree that is there is never overwritten.

    A preview unpacks a copy, and gives its place as `scratch`.
    """
    _check_place(root)
    tarball = os.path.abspath(tarball)
    note = f"{root}/{_UNPACKING}"
    if _content(root) and not os.path.exists(note):
        _compare(run, root, tarball)
        return {}
    if _content(root) and files.peek(note) != tarball:
        raise GpufleetError(f"{root} holds part of {files.peek(note)}. Empty that directory, to start from {tarball}.")
    if not os.path.isfile(tarball):
        raise GpufleetError(f"{tarball}: no such file on the build host. Check gpufleet_image_tarball.")
    digest = _digest(tarball)
    expected = situation.image_pins.get("tarball_sha256")
    if expected and digest != expected:
        raise GpufleetError(
            f"{tarball} has the hash {digest}, and the manifest's has {expected}. Set gpufleet_image_tarball to the "
            "tarball that the manifest was built from."
        )
    if run.act(f"unpack {tarball} into {root}"):
        _extract(tarball, digest, root)
        return {}
    files.make_directory(_SCRATCH, 0o700)
    scratch = _scratch_of(root)
    _extract(tarball, digest, scratch)
    files.replace(f"{scratch}{SCRATCH_MARKER}", b"")
    return {"scratch": scratch}


def _compare(run: Run, root: str, tarball: str) -> None:
    """Report a tree that was made from another tarball, and refuse one that is no system."""
    if not os.path.isdir(f"{root}/etc"):
        raise GpufleetError(
            f"{root} holds {_content(root)[0]} and no system. Empty that directory, to unpack {tarball} there."
        )
    if not os.path.isfile(tarball):
        run.warnings.append(
            f"{tarball} is not there, so {root} was not compared with it. Check gpufleet_image_tarball."
        )
    elif (unpacked := origin(root)) and _digest(tarball) != unpacked["sha256"]:
        run.pending.append(
            f"unpacking {tarball}, which differs from the tarball that {root} was made from. Empty that directory, or "
            "name a new one in gpufleet_image_root."
        )


def origin(root: str = "/") -> dict[str, Any] | None:
    """Read the name and the hash of the tarball that the tree came from, if that is known."""
    return state_file.load(resolve(root, _ORIGIN), 1, {"name": str, "sha256": str})


def resolve(root: str, path: str) -> str:
    """Find a path of the image on the build host, following links as the image would."""
    return files.resolve(files.under(root, path), root)


def _key_of(root: str) -> str:
    return hashlib.sha256(os.fsencode(os.path.realpath(root))).hexdigest()[:16]


def _scratch_of(root: str) -> str:
    return f"{_SCRATCH}/{_key_of(root)}"


def _digest(tarball: str) -> str:
    digest = hashlib.sha256()
    with files.explained(tarball, "read"), open(tarball, "rb") as handle:
        while block := handle.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _extract(tarball: str, digest: str, root: str) -> None:
    files.make_directory(root)
    note = f"{root}/{_UNPACKING}"
    files.replace(note, os.fsencode(tarball))
    result = commands.run(["tar", "--extract", *_TAR_OPTIONS, f"--file={tarball}", f"--directory={root}"], 7200)
    if not result.ok:
        raise GpufleetError(f"{tarball}: tar cannot unpack it. Check the file and the free space:\n{result.tail(5)}")
    if lost := _LOST.search(result.stderr):
        raise GpufleetError(f"{root} cannot keep ACLs or extended attributes. Use another file system:\n{lost[0]}")
    _lift_single_folder(root)
    path = resolve(root, _ORIGIN)
    files.make_directory(os.path.dirname(path))
    files.replace(path, state_file.dumps(1, {"name": os.path.basename(tarball), "sha256": digest}).encode())
    files.remove(note)


def _check_place(root: str) -> None:
    if not os.path.isabs(root):
        raise GpufleetError(f"The image's root is {root!r}. Set gpufleet_image_root to an absolute path.")
    if os.path.isdir(root) and os.path.samefile(root, "/"):
        raise GpufleetError(f"{root} is the build host's own root. Set gpufleet_image_root to the image's.")
    if os.geteuid():
        raise GpufleetError("Only root can work on an image. Run ansible-playbook with sudo.")


def _content(root: str) -> list[str]:
    return [name for name in files.names_in(root) if name not in (_UNPACKING, "lost+found")]


def _lift_single_folder(root: str) -> None:
    """Move the system up to the root, where the tarball keeps it all in one folder."""
    content = [f"{root}/{name}" for name in _content(root)]
    if len(content) == 1 and not os.path.islink(content[0]) and os.path.isdir(f"{content[0]}/etc"):
        folder = f"{root}/{_UNPACKING}.d"  # it may hold something of its own name
        os.rename(content[0], folder)
        for name in _content(folder):
            os.rename(f"{folder}/{name}", f"{root}/{name}")
        shutil.rmtree(folder)
