"""Opens the system's package manager."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .._base.run import Run
from .._system.platform import Platform
from . import apt, image_secrets
from .packages import Packages


@contextmanager
def session(run: Run, platform: Platform) -> Iterator[Packages]:
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="gpufleet-")) if run.check_mode else None
        if scratch:
            os.chmod(scratch, 0o755)  # apt downloads as its own user
        else:
            apt.drop_stale_policy()
        if platform.is_image and image_secrets.was_interrupted() and run.act("finish the interrupted build"):
            with image_secrets.not_kept():
                if platform.system.uses_apt:
                    with apt.starting_nothing():
                        apt.Apt(platform.settings.package_lock_timeout).configure_pending()
        if platform.system.uses_apt:
            from .apt_packages import AptPackages  # late, since a node compiles what it imports

            yield AptPackages(run, platform, scratch)
        else:
            from .dnf_packages import DnfPackages

            yield DnfPackages(run, platform, scratch)
