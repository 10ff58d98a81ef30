"""What `nvidia-smi -q -x` prints, under the names and in the spelling of gpu_facts."""

from __future__ import annotations

from typing import Any
from xml.etree import ElementTree

from .._base.errors import ContentError

_TEXTS = {"model": "product_name", "uuid": "uuid", "vbios_version": "vbios_version"}
_NUMBERS = {"minor": "minor_number", "memory_mib": "fb_memory_usage/total"}
_SWITCHES = {
    "persistence_mode": "persistence_mode",
    "mig.enabled": "mig_mode/current_mig",
    "mig.pending": "mig_mode/pending_mig",
}


def parse(text: str) -> dict[str, dict[str, Any]]:
    """Give the values of `driver` and of each GPU's address, less those that nvidia-smi cannot or may not tell."""
    try:
        top = ElementTree.fromstring(text[max(0, text.find("<")) :])  # warnings may come first
        driver = {"version": _text(top, "driver_version"), "cuda_version": _text(top, "cuda_version")}
        found: dict[str, dict[str, Any]] = {"driver": driver}
        for index, gpu in enumerate(top.findall("gpu")):
            domain, _separator, rest = gpu.get("id", "").lower().partition(":")
            found[f"{int(domain, 16):04x}:{rest}"] = {"index": index, **_gpu(gpu)}
    except (ElementTree.ParseError, ValueError) as error:
        raise ContentError(f"its output is not the XML that was expected ({error}). Please report this.") from error
    return {name: {key: value for key, value in one.items() if value is not None} for name, one in found.items()}


def _gpu(gpu: ElementTree.Element) -> dict[str, Any]:
    values: dict[str, Any] = {name: _text(gpu, path) for name, path in _TEXTS.items()}
    for name, path in _NUMBERS.items():
        text = _text(gpu, path)
        values[name] = int(text.split()[0]) if text else None
    for name, path in _SWITCHES.items():
        values[name] = {"enabled": True, "disabled": False}.get((_text(gpu, path) or "").lower())
    mode, pci_id = _text(gpu, "compute_mode"), _text(gpu, "pci/pci_device_id")
    values["compute_mode"] = mode and mode.lower()
    values["device_id"] = pci_id and f"{int(pci_id, 16) >> 16:04x}"
    values["mig.instances"] = len(gpu.findall("mig_devices/mig_device")) if values["mig.enabled"] else None
    return values


def _text(element: ElementTree.Element, path: str) -> str | None:
    text = (element.findtext(path) or "").strip()
    is_excuse = text.strip("[]").startswith(("N/A", "Insufficient", "Not ", "Unknown Error", "Deprecated", "GPU is"))
    return text if text and not is_excuse else None
