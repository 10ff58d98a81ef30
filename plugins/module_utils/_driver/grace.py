"""Gives the module the options that it needs on GH200, GB200 and GB300, where CPU and GPU share their memory."""

from __future__ import annotations

import glob
from collections.abc import Sequence

from .._base import files, versions
from .._base.config_file import edit_text, remove_text
from .._base.run import Run
from .._system import hardware, kernel

PATH = "/etc/modprobe.d/gpufleet-nvidia-grace.conf"
_HEADING = "# Written by gpufleet. A value in nvidia_driver_module_params takes the place of these.\n"
_MEMORY = "NVreg_CoherentGPUMemoryMode=driver"
_CHANNEL = "NVreg_CreateImexChannel0=1"
_FIRST_WITH_MEMORY_MODE = (580,)
_ONLINING = "/sys/devices/system/memory/auto_online_blocks"
_CHANNELS = "/dev/nvidia-caps-imex-channels/channel*"


def needs(*, imex: bool, is_image: bool) -> list[str]:
    """List the options for what the system does not provide in another way. An image has no system to ask."""
    options = []
    if is_image or files.peek(_ONLINING) != "online_movable":
        options.append(_MEMORY)
    if imex and (is_image or not glob.glob(_CHANNELS)):
        options.append(_CHANNEL)
    return options


def ensure(run: Run, needed: Sequence[str], version: str, sites_options: str, *, is_own: bool) -> None:
    """Give options only to a module that is yet to be loaded, so that this is never the cause of a reboot."""
    stated = f"{kernel.modprobe_settings(without=PATH)}\n{sites_options}"
    written = files.read_text(PATH).split()
    left_to_us = [option for option in (_MEMORY, _CHANNEL) if option.partition("=")[0] not in stated]
    options = [option for option in left_to_us if option in written]
    lacking = [option for option in left_to_us if option in needed and option not in written]
    if _MEMORY in lacking and versions.parse(version) < _FIRST_WITH_MEMORY_MODE:
        lacking.remove(_MEMORY)
        run.pending.append(
            f"bringing the GPUs' memory online, which driver {version} cannot do by itself. Add "
            "memhp_default_state=online_movable to the kernel's command line, or use branch 580 or newer."
        )
    if is_own and not hardware.loaded_module():
        options += lacking
    elif lacking:
        line = f"options nvidia {' '.join(lacking)}"
        run.pending.append(
            f"setting module options that these GPUs need. Add `{line}` to nvidia_driver_module_params, run again, "
            "and reboot the node."
        )
    if options:
        edit_text(run, PATH, lambda _: f"{_HEADING}options nvidia {' '.join(sorted(options))}\n")
    else:
        remove_text(run, PATH)
