"""Has nodes boot from the network, through their BMCs' Redfish service."""

from __future__ import annotations

import base64
import http.client
import json
import ssl
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from .._base.data import lookup
from .._base.errors import GpufleetError
from .._base.run import Run
from .._editors import hostlist
from .settings import BrightSettings

_BOOT = {"BootSourceOverrideTarget": "Pxe", "BootSourceOverrideEnabled": "Continuous"}
_MODE = "BootSourceOverrideMode"  # which the BMCs of GB200 and GH200 lack
_RESTARTS = ("GracefulRestart", "ForceRestart", "PowerCycle")
_AT_ONCE = 16
_SECONDS = 60


def _tls(authorities: str, *, verifies: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authorities or None)
    except OSError as error:
        raise GpufleetError(f"{authorities}: no certificates in PEM ({error}). Check bright_bmc_ca_file.") from error
    if not verifies:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Bmc:
    """A client that follows no redirect or proxy, so the password goes to this address alone."""

    def __init__(self, address: str, user: str, password: str, context: ssl.SSLContext) -> None:
        self.address, self._context = address, context
        self._login = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"

    def ask(self, method: str, path: str, body: Mapping[str, Any] | None = None, etag: str = "") -> dict[str, Any]:
        headers = {"Authorization": self._login, "Content-Type": "application/json"}
        if etag:
            headers["If-Match"] = etag
        try:
            connection = http.client.HTTPSConnection(self.address, timeout=_SECONDS, context=self._context)
            connection.request(method, path, json.dumps(body) if body else None, headers)
            with connection.getresponse() as response:
                content = response.read(1 << 22)
                if response.status >= 300:
                    remedy = " Check bright_bmc_user and bright_bmc_password." if response.status == 401 else ""
                    raise GpufleetError(f"{method} {path} gives {response.status} {response.reason}.{remedy}")
                return {"@odata.etag": response.getheader("ETag", ""), **json.loads(content or "{}")}
        except ssl.SSLCertVerificationError as error:
            remedy = "Set bright_bmc_ca_file, or bright_bmc_verify_tls to false"
            raise GpufleetError(f"its certificate is not trusted: {error.verify_message}. {remedy}.") from error
        except (OSError, ValueError, TypeError, http.client.HTTPException) as error:
            raise GpufleetError(f"no answer in Redfish from {self.address}: {error}") from error


def addresses(settings: BrightSettings, names: Sequence[str]) -> dict[str, str]:
    given = {name: str(settings.bmcs.get(name) or settings.bmc_address.replace("%s", name)) for name in names}
    found = {name: address.removeprefix("https://").rstrip("/") for name, address in given.items() if address}
    if found and (not (settings.bmc_user and settings.bmc_password) or len(set(found.values())) < len(found)):
        raise GpufleetError(
            "Each node needs a BMC address of its own, and a login. Check bright_bmc_address and bright_bmcs, and set "
            "bright_bmc_user and bright_bmc_password."
        )
    return found


def set_boot(run: Run, settings: BrightSettings, names: Sequence[str]) -> None:
    def work(bmc: Bmc) -> bool:
        path, system = _system(bmc)
        # Where it has one, a BMC takes changes only in this object, and moves them over at the next boot.
        future = lookup(system, ("@Redfish.Settings", "SettingsObject", "@odata.id"), path)
        coming = bmc.ask("GET", future)
        present = {**system.get("Boot", {}), **coming.get("Boot", {})}
        wanted = {**_BOOT, _MODE: "UEFI"} if _MODE in present else _BOOT
        if _is_set(present, wanted):
            return False
        if not run.check_mode:
            bmc.ask("PATCH", future, {"Boot": wanted}, coming["@odata.etag"])
            if not any(_is_set(bmc.ask("GET", one).get("Boot", {}), wanted) for one in (future, path)):
                raise GpufleetError(
                    "it accepted the change, and does not show it. Set that node to boot by PXE yourself."
                )
        return True

    _on_each(run, settings, names, work, "set {} to boot by PXE")


def reset(run: Run, settings: BrightSettings, names: Sequence[str]) -> None:
    def work(bmc: Bmc) -> bool:
        path, system = _system(bmc)
        action = lookup(system, ("Actions", "#ComputerSystem.Reset"), {})
        offered = _reset_types(bmc, action)
        restart = next((kind for kind in _RESTARTS if kind in offered), "ForceRestart")
        if not run.check_mode:
            kind = "On" if system.get("PowerState") == "Off" else restart
            bmc.ask("POST", action.get("target", f"{path}/Actions/ComputerSystem.Reset"), {"ResetType": kind})
        return True

    try:
        _on_each(run, settings, names, work, "reset {}, ending whatever runs there", interrupts=True)
    except GpufleetError as error:
        raise GpufleetError(
            f"{error}\nThose nodes are in their category now, and no later run resets them. Reset them yourself."
        ) from error


def _reset_types(bmc: Bmc, action: dict[str, Any]) -> list[str]:
    if not (path := action.get("@Redfish.ActionInfo")):
        return list(action.get("ResetType@Redfish.AllowableValues", ()))
    parameters = bmc.ask("GET", path).get("Parameters", [])
    return [kind for one in parameters if one.get("Name") == "ResetType" for kind in one.get("AllowableValues", ())]


def _is_set(boot: dict[str, Any], wanted: dict[str, str]) -> bool:
    return all(boot.get(key) == value for key, value in wanted.items())


def _system(bmc: Bmc) -> tuple[str, dict[str, Any]]:
    """Find the node's path and resource. A DGX also lists its GPU baseboard as a system."""
    listed = [member.get("@odata.id", "") for member in bmc.ask("GET", "/redfish/v1/Systems").get("Members", [])]
    paths = [path for path in listed if "HGX" not in path]
    if len(paths) != 1:
        raise GpufleetError(f"it has {len(paths)} systems that could be the node. Set its boot order yourself.")
    return paths[0], bmc.ask("GET", paths[0])


def _on_each(
    run: Run,
    settings: BrightSettings,
    names: Sequence[str],
    work: Callable[[Bmc], bool],
    what: str,
    *,
    interrupts: bool = False,
) -> None:
    if not (bmcs := addresses(settings, names)):
        return
    context = _tls(settings.bmc_ca_file, verifies=settings.bmc_verify_tls)

    def attempt(name: str) -> bool | str:
        try:
            return work(Bmc(bmcs[name], settings.bmc_user, settings.bmc_password, context))
        except GpufleetError as error:
            return f"The BMC of {name}: {error}"

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        outcomes = dict(zip(bmcs, pool.map(attempt, bmcs)))
    if changed := [name for name, outcome in outcomes.items() if outcome is True]:
        run.act(what.format(hostlist.fold(changed)), interrupts=interrupts)
    if failures := [outcome for outcome in outcomes.values() if isinstance(outcome, str)]:
        raise GpufleetError("\n".join(failures[:10]))
