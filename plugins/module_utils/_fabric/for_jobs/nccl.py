"""Keeps our block in /etc/nccl.conf. A key that the site has set stays, and we then write none."""

from __future__ import annotations

import os
from collections.abc import Mapping

from ..._base import files, leftovers
from ..._base.config_file import ConfigFile, editing
from ..._base.errors import ContentError, GpufleetError
from ..._base.run import Run
from ..._system import rdma, rdma_rules, sysfs
from ..._system.platform import Platform
from . import nccl_rules, nccl_text
from .nccl_text import HCA, INTERFACES, Conf, Line
from .paths import NCCL_CONF
from .settings import JobSettings


def asked(platform: Platform, settings: JobSettings) -> dict[str, str]:
    """Give the keys that follow from the variables alone. Without NCCL_IB_HCA among them, the bus decides that."""
    values = nccl_text.asked(settings.nccl_socket_interfaces, settings.nccl_settings)
    named = rdma_rules.port_names(platform.settings.rails)
    if not named or HCA in values:
        return values
    if len(named) > nccl_text.MAX_PORTS or len(nccl_text.exact(named)) > nccl_text.MAX_BYTES:
        raise GpufleetError(
            f"gpufleet_rails names more than NCCL takes, which is {nccl_text.MAX_PORTS} ports in "
            f"{nccl_text.MAX_BYTES} bytes. Set {HCA} in gpu_fabric_nccl_settings."
        )
    return {HCA: nccl_text.exact(named), **values}


def ensure(run: Run, platform: Platform, settings: JobSettings) -> None:
    values = asked(platform, settings)
    network = rdma_rules.Network() if platform.is_image else rdma.network_in_time(platform.settings.rails)
    with editing(run, NCCL_CONF, strict=False) as file:
        conf = _parse(file)
        sites = conf.sites()
        if HCA not in values and HCA not in sites:
            values = {**_rails(run, network, conf), **values}
        elif HCA not in sites and network.ports and network.missing and not network.rails:
            _hold_back(run, values, conf, HCA, "this node has none of gpufleet_rails. Correct that variable")
        names = settings.nccl_socket_interfaces
        if names and INTERFACES not in sites and not platform.is_image and not any(map(_has_interface, names)):
            remedy = "Correct gpu_fabric_nccl_socket_interfaces"
            _hold_back(run, values, conf, INTERFACES, f"this node has no interface {' or '.join(names)}. {remedy}")
        _save(file, conf.with_ours({key: value for key, value in values.items() if key not in sites}))
    _report_sites(run, conf, values, network)


def follow_rails(run: Run) -> None:
    """Bring the rails in our block up to date, and nothing else."""
    with editing(run, NCCL_CONF, lambda: False, strict=False) as file:
        conf = _parse(file)
        if conf.block and HCA not in conf.sites():
            others = {key: value for key, value in conf.ours.items() if key != HCA}
            _save(file, conf.with_ours({**_rails(run, rdma.network_in_time(), conf), **others}))


def drop(run: Run) -> None:
    """Deal with our block, which its markers tell from the lines that the site has put around it since."""
    entry = leftovers.file_entry(run, NCCL_CONF)
    if not entry or not os.path.isfile(NCCL_CONF):
        return
    what = f"our keys in {NCCL_CONF}"
    if leftovers.is_left(entry):
        leftovers.of_file(run, entry, what)
        return
    with editing(run, NCCL_CONF, strict=False) as file:
        conf = nccl_text.parse(file.text)
        if conf.block and conf.block in entry.get("written", "") and leftovers.should_prune(run, what):
            file.save(conf.with_ours(None))
            leftovers.forget(run, entry)


def _parse(file: ConfigFile) -> Conf:
    if file.encoding.codec != "utf-8":
        raise ContentError("NCCL cannot read UTF-16. Save the file as plain UTF-8.", 1)
    return nccl_text.parse(file.text, has_mark=bool(file.encoding.mark))


def _save(file: ConfigFile, text: str) -> None:
    if text != file.text:
        file.save_for_undo(text)


def _rails(run: Run, network: rdma_rules.Network, conf: Conf) -> dict[str, str]:
    choice = nccl_rules.choose(network, nccl_text.ports_of(conf.ours.get(HCA, "")))
    run.digest.notices += [f"{HCA} in {NCCL_CONF} {notice}" for notice in choice.notices]
    if choice.doubt:
        run.pending.append(f"naming the rails in {NCCL_CONF}, since {choice.doubt}. Name them in gpufleet_rails.")
    return {HCA: nccl_text.exact(choice.ports)} if choice.ports else {}


def _has_interface(name: str) -> bool:
    return name in files.names_in(sysfs.at("/sys/class/net"))


def _hold_back(run: Run, values: dict[str, str], conf: Conf, key: str, reason: str) -> None:
    """Keep a key as it is, where its new value would leave every job without a network."""
    if conf.ours.get(key) != values[key]:
        run.pending.append(f"setting {key} in {NCCL_CONF}, since {reason}.")
    if key in conf.ours:
        values[key] = conf.ours[key]
    else:
        del values[key]


def _report_sites(run: Run, conf: Conf, values: Mapping[str, str], network: rdma_rules.Network) -> None:
    run.digest.notices += [f"{NCCL_CONF}, line {number}: {reason}." for number, reason in conf.unread()]
    for key, line in conf.sites().items():
        if difference := _difference(key, line, values, network):
            run.digest.notices.append(
                f"{NCCL_CONF} has the site's own {key}, which {difference}. That line was kept. Delete it to get "
                "gpufleet's value."
            )


def _difference(key: str, line: Line, values: Mapping[str, str], network: rdma_rules.Network) -> str:
    if line.value.rstrip("\r") == values.get(key):
        return ""
    if key == HCA and network.rails and not network.doubt:
        rails = [rail.port.name for rail in network.rails]
        others = [port.name for port in network.ports if port.is_active and port.name not in rails]
        return nccl_rules.disagreement(line.value, rails, others)
    return f"is {line.value!r} and not {values[key]!r}" if key in values else ""
