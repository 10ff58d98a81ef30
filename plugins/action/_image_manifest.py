"""Reads the manifest of a build that is to be repeated. It asks no host."""

from __future__ import annotations

import os

from ..module_utils._base import state_file
from ..module_utils._base.errors import GpufleetError
from ..plugin_utils import _image_settings
from ..plugin_utils._step_action import StepAction
from ..plugin_utils._step_options import Options

_FIELDS = {"gpu": str, "kernel": str, "driver": dict, "packages": dict}
_PINNED = """gpufleet_image_kernel nvidia_driver_branch nvidia_driver_package_version nvidia_driver_modules
nvidia_container_toolkit_version""".split()
_LATER_FIELDS = {"settings": dict, "withheld": list, "tarball": dict}


class ActionModule(StepAction):
    options = {"path": {"type": "path", "required": True}}

    def perform(self, options: Options) -> Options:
        path = os.path.abspath(options["path"])
        if not (manifest := state_file.load(path, 1, _FIELDS, _LATER_FIELDS)):
            raise GpufleetError(f"{path}: no such file on the controller. Check gpufleet_image_manifest.")
        versions = (manifest["driver"].get("version"), *manifest["packages"].values())
        if not all(isinstance(version, str) for version in versions):
            raise state_file.damaged(path, 1)
        settings, defaults = manifest.get("settings", {}), _image_settings.defaults()
        if unknown := sorted(settings.keys() - defaults.keys()):
            raise GpufleetError(f"{path}: {unknown[0]} is no setting of an image. Delete it, or use a newer gpufleet.")
        for name in manifest.get("withheld", []):
            if not self.variables.get(name):
                raise GpufleetError(f"{path} lacks the value of {name}, which may be a secret. Set that variable.")
        if "settings" in manifest:  # then the other variables had their defaults
            stated = _image_settings.stated(
                lambda name, default: self._templar.template(self.variables.get(name, default))
            )
            settings = {**{name: defaults[name] for name in stated["settings"]}, **settings}
            settings = {name: value for name, value in settings.items() if name not in manifest.get("withheld", [])}
        return {
            "changed": False,
            "settings": {"gpufleet_image_gpu": manifest["gpu"], **settings},
            "fixed": {name: settings.get(name, defaults[name]) for name in _PINNED if "settings" in manifest},
            "sha256": manifest.get("tarball", {}).get("sha256", ""),
            "pins": {name: manifest[name] for name in ("kernel", "driver", "packages")},
        }
