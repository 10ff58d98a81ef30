"""Says how a container gets its GPUs: by the legacy hook, or by NVIDIA's runtime through CDI."""

from __future__ import annotations

from .._base.versions import Version

LEGACY = "legacy"
_FIRST_WITH_JIT_CDI = (1, 18)
_FIRST_DOCKER_WITH_GPUS_BY_CDI = (29, 2)


def of_runtime(toolkit: Version, setting: str) -> str:
    """Give the mode of NVIDIA's runtime, from the one that config.toml sets."""
    if setting not in ("", "auto"):
        return setting
    return "jit-cdi" if toolkit >= _FIRST_WITH_JIT_CDI else LEGACY


def of_docker(runtime_mode: str, *, nvidia_is_default: bool, docker: Version, has_spec: bool) -> str:
    """Give the mode that serves `--gpus`, which adds the hook. Only NVIDIA's runtime takes that out again."""
    if docker >= _FIRST_DOCKER_WITH_GPUS_BY_CDI and has_spec:
        return "cdi"
    return runtime_mode if nvidia_is_default else LEGACY
