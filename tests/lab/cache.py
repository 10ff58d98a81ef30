"""The lab's one folder on the host, and the commands it runs there."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("GPUFLEET_LAB_CACHE", "/var/cache/gpufleet-lab"))
SOURCE = Path(__file__).resolve().parent


class LabError(Exception):
    pass


def run(*argv, timeout=120, check=True, **options):
    result = subprocess.run(list(map(str, argv)), capture_output=True, text=True, timeout=timeout, **options)
    if check and result.returncode:
        raise LabError(f"{' '.join(map(str, argv))} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}")
    return result.stdout


def write(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(mode)


@contextmanager
def exclusive(name="lock"):
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / name, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def built(name, recipe, build):
    """A folder that `build` fills once for each recipe."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:10]}"
    with exclusive(f"lock-{name}"):
        if not folder.exists():
            print(f"lab: building {name}, once", flush=True)
            draft = CACHE / f"draft-{name}"
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            try:
                build(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder
