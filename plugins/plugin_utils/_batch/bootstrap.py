"""The shell script that readies a node. It finds a Python and unpacks the node tool, which does the rest."""

from __future__ import annotations

import base64
import json
import shlex

from ...module_utils._base.errors import GpufleetError
from ...module_utils._bootstrap.request import Request
from ...module_utils._engines.api import docker_repository
from ...module_utils._packages import repository_rules
from ...module_utils._system import platform_rules
from ...module_utils._toolkit.api import toolkit_rules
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
_UNPACK = (
    "import base64, lzma, sys; "
    "sys.stdout.buffer.write(lzma.decompress(base64.b85decode(str().join(sys.stdin.read().split()))))"
)
_LINE_LENGTH = 1000


def for_cos(seconds: int) -> str:
    return HEADING + _START.format(seconds=seconds) + _COS + _ONLY_COS


def for_any_system(seconds: int, node: Request) -> str:
    _check(node)
    proxy = platform_rules.proxy_environment(node.proxy, node.no_proxy)
    rest = _ELSEWHERE.format(
        pythons=" ".join(platform_rules.PYTHONS),
        suits=shlex.quote(platform_rules.PYTHON_SUITS),
        proxy="".join(f" {name}={shlex.quote(value)}" for name, value in proxy.items()),
        cases="\n".join(map(_case, platform_rules.DISTRIBUTIONS.values())),
        unpack=shlex.quote(_UNPACK),
        tool=_as_lines(_tool_archive.smallest()),
        flags=shlex.join(node.as_flags()),
    )
    return HEADING + _START.format(seconds=seconds) + _COS + rest


def _as_lines(content: bytes) -> str:
    """Encode in base 85 and in long lines, since clouds limit a script's size."""
    text = base64.b85encode(content).decode()
    return "".join(f"{text[start : start + _LINE_LENGTH]}\n" for start in range(0, len(text), _LINE_LENGTH))


def cloud_init(script: str, *, is_cos: bool) -> str:
    """Have cloud-init run the script at each boot, since a driver's installer may reboot."""
    path = "/etc/gpufleet-bootstrap.sh" if is_cos else "/var/lib/cloud/scripts/per-boot/gpufleet-bootstrap.sh"
    config: dict[str, object] = {"write_files": [{"path": path, "permissions": "0755", "content": script}]}
    if is_cos:  # which repeats runcmd by itself
        config["runcmd"] = [["sh", path]]
    return f"#cloud-config\n{json.dumps(config, indent=1)}\n"


def _case(system: platform_rules.Distribution) -> str:
    names = [name for name, family in platform_rules.FAMILIES.items() if family == system.family]
    patterns = "|".join(f"{name}-{system.release}*" for name in names)
    tries = "; ".join(f"try {shlex.join(argv)}" for argv in platform_rules.python_commands(system, 60))
    return f"    {patterns}) {tries} ;;"


def _check(node: Request) -> None:
    """Refuse a wrong proxy or mirror here, and not on a node that is being paid for."""
    if "@" in node.proxy:
        raise GpufleetError(
            "gpufleet_proxy holds a login, which anyone who can read the job would see. Leave the login out."
        )
    system = platform_rules.DISTRIBUTIONS["el", "9"]
    toolkit = repository_rules.Overrides(node.toolkit_repo_url, node.toolkit_key_url, node.toolkit_key_fingerprint)
    docker = repository_rules.Overrides(node.docker_repo_url, node.docker_key_url, node.docker_key_fingerprint)
    toolkit_rules.repository(system, "x86_64", toolkit)
    docker_repository(system, "x86_64", docker)
