"""The shell script that readies a node. It finds a Python and unpacks the node tool, which does the rest."""

from __future__ import annotations

import base64
import json
import shlex
from collections.abc import Mapping
from typing import Any

from ...module_utils._base.errors import GpufleetError
from ...module_utils._packages import repository_rules
from ...module_utils._system import platform_rules
from .. import _tool_archive

HEADING = "#!/bin/sh\n# gpufleet bootstrap: exits 0 only once a container would get this node's GPUs.\n"
_START = """\
set -eu
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
fail() {{ echo "gpufleet: $*" >&2; exit 1; }}
left() {{ echo $((deadline > $(date +%s) ? deadline - $(date +%s) : 0)); }}
deadline=$(($(date +%s) + {seconds}))
[ "$(id -u)" = 0 ] || fail "this has to run as root."
. /etc/os-release
"""
_COS = """\
driver=/var/lib/nvidia
lacking() {
  [ -e $driver/bin/nvidia-smi ] || { echo "a driver in $driver"; return; }
  # /var is mounted noexec, and a container's volume would inherit that.
  [ -x $driver/bin/nvidia-smi ] || flock /run/gpufleet.lock sh -c \\
    "mountpoint -q $driver || mount --bind $driver $driver; mount -o remount,bind,exec $driver"
  said=$(LD_LIBRARY_PATH=$driver/lib64 timeout -k 1 20 $driver/bin/nvidia-smi -L 2>&1) ||
    { echo "nvidia-smi, which says: $said"; return; }
  cards=$(for v in $(grep -ls 0x10de /sys/bus/pci/devices/*/vendor); do cat "${v%vendor}class"; done | grep -c ^0x03)
  [ "$(echo "$said" | grep -c ^GPU)" -ge "$cards" ] || { echo "all $cards GPUs on the PCI bus"; return; }
  [ -e /dev/nvidia-uvm ] || { echo /dev/nvidia-uvm; return; }
  timeout -k 1 20 docker info >/dev/null 2>&1 || echo Docker
}
if [ "$ID" = cos ]; then
  earlier=
  while awaited=$(set +e; lacking; true) && [ -n "$awaited" ]; do
    [ "$(left)" -gt 0 ] || fail "NOT READY. Still awaited: $awaited"
    [ "$awaited" = "$earlier" ] || echo "Waiting for $awaited"
    earlier=$awaited
    sleep 1
  done
  echo Ready.
  exit 0
fi
"""
_ONLY_COS = 'fail "this script was made for Container-Optimized OS, and this is $ID. Set cloud_batch_boot_image."\n'
_ELSEWHERE = """\
has_python() {{
  for python in {pythons}; do "$python" -IS -c {suits} 2>/dev/null && return; done
  return 1
}}
install_python() {{
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1{proxy}
  case "$ID-${{VERSION_ID:-}}" in
{cases}
    *) fail "$ID ${{VERSION_ID:-}} is not supported, and has no Python 3.9." ;;
  esac
}}
try() {{ has_python || flock /run/gpufleet.lock timeout $(($(left) + 60)) "$@" </dev/null || true; }}
until has_python; do
  install_python
  has_python || {{ [ "$(left)" -gt 0 ] && sleep 5; }} || fail "Python 3.9 or newer could not be installed."
done
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
"$python" -IS -c {unpack} >"$work/gpufleet" <<'END'
{tool}END
"$python" -IS "$work/gpufleet" configure --timeout="$(left)" {flags}
"""
_UNPACK = "import base64, lzma, sys; sys.stdout.buffer.write(lzma.decompress(base64.b64decode(sys.stdin.read())))"


def for_cos(seconds: int) -> str:
    return HEADING + _START.format(seconds=seconds) + _COS + _ONLY_COS


def for_any_system(seconds: int, node: Mapping[str, Any]) -> str:
    """`node` has the options of `gpufleet configure`."""
    _check(node)
    rest = _ELSEWHERE.format(
        pythons=" ".join(platform_rules.PYTHONS),
        suits=shlex.quote(platform_rules.PYTHON_SUITS),
        proxy="".join(
            f" {name}={shlex.quote(value)}"
            for name, value in platform_rules.proxy_environment(node["proxy"], node["no_proxy"]).items()
        ),
        cases="\n".join(map(_case, platform_rules.DISTRIBUTIONS.values())),
        unpack=shlex.quote(_UNPACK),
        tool=base64.encodebytes(_tool_archive.smallest()).decode(),
        flags=shlex.join(_flags(node)),
    )
    return HEADING + _START.format(seconds=seconds) + _COS + rest


def cloud_init(script: str, is_cos: bool) -> str:
    """At each boot, as a driver's installer may reboot. Container-Optimized OS repeats runcmd by itself."""
    path = "/etc/gpufleet-bootstrap.sh" if is_cos else "/var/lib/cloud/scripts/per-boot/gpufleet-bootstrap.sh"
    config = {"write_files": [{"path": path, "permissions": "0755", "content": script}]}
    return f"#cloud-config\n{json.dumps({**config, 'runcmd': [['sh', path]]} if is_cos else config, indent=1)}\n"


def _case(system: platform_rules.Distribution) -> str:
    names = [name for name, family in platform_rules.FAMILIES.items() if family == system.family]
    patterns = "|".join(f"{name}-{system.release}*" for name in names)
    return f"    {patterns}) {'; '.join(f'try {shlex.join(a)}' for a in platform_rules.python_commands(system, 60))} ;;"


def _flags(node: Mapping[str, Any]) -> list[str]:
    flags = []
    for name, value in node.items():
        flag = f"--{name.replace('_', '-')}"
        if name in ("install_docker", "no_add_repos", "await_extension"):
            flags += [flag] * value
        elif isinstance(value, list):
            flags += [f"{flag}={item}" for item in value]
        elif value not in ("", None):
            flags.append(f"{flag}={str(value).lower() if isinstance(value, bool) else value}")
    return flags


def _check(node: Mapping[str, Any]) -> None:
    """Here, and not on a node that is being paid for."""
    if "@" in node["proxy"]:
        raise GpufleetError("gpufleet_proxy holds a login, which anyone who can read the job would see. Leave it out.")
    system = platform_rules.DISTRIBUTIONS["el", "9"]
    for prefix, repository in (("toolkit", repository_rules.toolkit), ("docker", repository_rules.docker)):
        mirror = (node[f"{prefix}_{name}"] for name in ("repo_url", "key_url", "key_fingerprint"))
        repository(system, "x86_64", repository_rules.Overrides(*mirror))
