#!/usr/bin/python3 -IS
"""Stands in for the NVIDIA Container Toolkit's programs, as 1.20.0 behaves. The name it is called by says which."""

import ctypes
import json
import os
import shutil
import stat
import struct
import subprocess
import sys
import sysconfig
from glob import glob
from pathlib import Path

import tomllib

VERSION = (0, 0)  # filled in for each package
CONFIG = Path(os.environ.get("XDG_CONFIG_HOME", "/etc"), "nvidia-container-runtime/config.toml")
LIBRARIES = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}"
CONTROL_DEVICES = ("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools")
DEVICE_LIST = Path("/var/run/nvidia-container-devices")
DEFAULTS = {
    "": {"disable-require": False},
    "nvidia-container-cli": {"environment": [], "ldconfig": "@/sbin/ldconfig", "load-kmods": True},
    "nvidia-container-runtime": {"log-level": "info", "mode": "auto", "runtimes": ["runc", "crun"]},
}
COMMENTED_OUT = {"nvidia-container-cli": {"no-cgroups": False, "user": "root:video"}}
MODES = ("auto", "legacy", "csv", "cdi", "jit-cdi")
DISPLAY_CARDS = ("NVIDIA DGX Display", "DGX Display")


def config():
    return tomllib.loads(CONFIG.read_text()) if CONFIG.exists() else {}


def setting(table, key):
    return config().get(table, {}).get(key, DEFAULTS[table].get(key))


def check_config():
    """A wrong mode is not noticed here."""
    for table in ("nvidia-container-cli", "nvidia-container-runtime"):
        for key, usual in {**DEFAULTS[table], **COMMENTED_OUT.get(table, {})}.items():
            if (value := setting(table, key)) is not None and type(value) is not type(usual):
                sys.exit(f"error loading config: failed to unmarshal config: Can't convert {value} in {key}")
    is_allowed = config().get("features", {}).get("allow-ldconfig-from-container") or VERSION < (1, 17, 3)
    if not (ldconfig := setting("nvidia-container-cli", "ldconfig")).startswith("@") and not is_allowed:
        sys.exit(f'error loading config: nvidia-container-cli.ldconfig value "{ldconfig}" is not host-relative')


def rows():
    """Asking NVML first makes the GPUs' device files, as it does for real, and not nvidia-uvm."""
    if subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode:
        sys.exit("failed to initialize NVML")
    return [line.split(None, 8) for line in Path("/run/lab/nvml").read_text().splitlines()[1:]]


def gpus():
    """Index, UUID and device file of each. With MIG on, the instances take their GPU's place."""
    found, state = [], Path("/run/lab/state")
    for index, (_, _, minor, identity, *_, model) in enumerate(rows()):
        device, mode = f"/dev/nvidia{minor}", state / f"{minor}.mig"
        if mode.exists() and int(mode.read_text()):
            starts = sorted(path.name[-1] for path in state.glob(f"{minor}.ci?") if path.read_text() != "0")
            found += [(f"{index}:{slot}", f"MIG-{start}{identity[5:]}", device) for slot, start in enumerate(starts)]
        elif model not in DISPLAY_CARDS:
            found.append((str(index), identity, device))
    return found


def driver_files():
    library = f"{LIBRARIES}/libnvidia-ml.so.1"
    # The state file is how the stand-in NVML reaches the stand-in kernel.
    return {os.path.realpath(library): library, **{path: path for path in ("/usr/bin/nvidia-smi", "/run/lab/nvml")}}


def numbers(path):
    device = os.stat(path).st_rdev
    return os.major(device), os.minor(device)


def requested_devices(spec):
    asked = dict(entry.partition("=")[::2] for entry in spec["process"].get("env", [])).get("NVIDIA_VISIBLE_DEVICES")
    if "CAP_SYS_ADMIN" not in spec["process"].get("capabilities", {}).get("bounding", []):
        asked = asked if config().get("accept-nvidia-visible-devices-envvar-when-unprivileged", True) else None
    if config().get("accept-nvidia-visible-devices-as-volume-mounts"):
        places = [Path(mount["destination"]) for mount in spec["mounts"] if mount.get("source") == "/dev/null"]
        asked = ",".join(place.name for place in places if place.parent == DEVICE_LIST) or asked
    if asked in (None, "", "void"):
        return []
    known = gpus()
    names = [name.removeprefix("nvidia.com/gpu=") for name in asked.split(",")]
    if unknown := set(names) - {"all", "none", *(name for gpu in known for name in gpu[:2])}:
        sys.exit(f"unresolvable CDI devices {unknown}")
    return [*filter(os.path.exists, CONTROL_DEVICES), *(gpu[2] for gpu in known if {"all", *gpu[:2]} & set(names))]


def nvidia_ctk(*arguments):
    if "--version" in arguments:
        return print(f"NVIDIA Container Toolkit CLI version {'.'.join(map(str, VERSION))}")
    if "config" in arguments:
        return rewrite_config()
    if arguments[:2] == ("system", "create-dev-char-symlinks"):
        return link_devices()
    if arguments[:2] != ("cdi", "generate"):
        return "the stand-in does not know this command"
    output = os.environ.get("NVIDIA_CTK_CDI_OUTPUT_FILE_PATH")
    output = Path(next((word.partition("=")[2] for word in arguments if word.startswith("--output=")), output))
    flags = os.environ.get("NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS", "").split(",")
    needs_group = any(info.st_gid and not info.st_mode & stat.S_IWOTH for info in map(os.stat, glob("/dev/dri/*")))
    with_groups = VERSION >= (1, 19) and needs_group and "no-additional-gids-for-device-nodes" not in flags

    asked = {*os.environ.get("NVIDIA_CTK_CDI_GENERATE_DEVICE_IDS", "all").split(",")}
    if not (known := [gpu for gpu in gpus() if asked & {"all", *gpu[:2]}]):
        return "failed to generate CDI spec: invalid spec, no devices"
    devices = {**{name: [gpu[2]] for gpu in known for name in gpu[:2]}, "all": [gpu[2] for gpu in known]}
    lines = ["---", f"cdiVersion: {'0.7.0' if with_groups else '0.5.0'}", "kind: nvidia.com/gpu", "devices:"]
    for name, paths in devices.items():
        lines += [f'    - name: "{name}"', "      containerEdits:", "        deviceNodes:"]
        lines += [device_node(path, 12) for path in paths] + ["        additionalGids: [44]"] * with_groups
    lines += ["containerEdits:", "    env:", "        - NVIDIA_VISIBLE_DEVICES=void", "    deviceNodes:"]
    lines += [device_node(path, 8) for path in CONTROL_DEVICES if os.path.exists(path)] + ["    mounts:"]
    for source, target in driver_files().items():
        lines += [
            f"        - hostPath: {source}",
            f"          containerPath: {target}",
            "          options: [ro, rbind]",
        ]
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text("\n".join(lines) + "\n")
    return None


def device_node(path, indent):
    lines = (f"- path: {path}", *(f"  {name}: {n}" for name, n in zip(("major", "minor"), numbers(path)) if n))
    return "\n".join(" " * indent + line for line in lines)


def link_devices():
    if not os.path.isdir("/sys/module/nvidia_uvm"):
        sys.exit("failed to create symlink creator: missing required device major nvidia-uvm")
    Path("/dev/char").mkdir(exist_ok=True)
    for path in (*(f"/dev/nvidia{row[2]}" for row in rows()), *filter(os.path.exists, CONTROL_DEVICES)):
        if not os.path.lexists(link := "/dev/char/{}:{}".format(*numbers(path))):
            os.symlink(path, link)


def rewrite_config():
    """Keeps values and drops the site's comments, as the real one does at each install."""

    def tables(name, table):
        yield name, {key: value for key, value in table.items() if not isinstance(value, dict)}
        for key, value in table.items():
            if isinstance(value, dict):
                yield from tables(f"{name}.{key}".lstrip("."), value)

    present, text = dict(tables("", config())), ""
    for name in sorted({*DEFAULTS, *present}):
        live = {**DEFAULTS.get(name, {}), **present.get(name, {})}
        text += f"\n[{name}]\n" if name else ""
        for key, value in sorted({**COMMENTED_OUT.get(name, {}), **live}.items()):
            text += f"{'' if key in live else '#'}{key} = {json.dumps(value)}\n"
    CONFIG.parent.mkdir(exist_ok=True)
    CONFIG.write_text(text)


def nvidia_container_runtime(*arguments):
    """From 1.18 it writes the devices into the OCI spec, in place of the hook. Before, it adds the hook."""
    check_config()
    if "--version" in arguments:
        print(f"NVIDIA Container Runtime version {'.'.join(map(str, VERSION))}", flush=True)
    if "create" in arguments:
        if (mode := setting("nvidia-container-runtime", "mode")) not in MODES:
            sys.exit(f"failed to construct OCI spec modifier: invalid runtime mode: {mode}")
        file = Path(arguments[arguments.index("--bundle") + 1]) / "config.json"
        spec = json.loads(file.read_text())
        if paths := requested_devices(spec):
            hooks = spec.setdefault("hooks", {})
            hooks["prestart"] = [hook for hook in hooks.get("prestart", []) if "nvidia" not in hook["path"]]
            if mode != "legacy" and (mode != "auto" or VERSION >= (1, 18)):
                add_to_spec(spec, paths)
            else:
                hooks["prestart"].append({"path": "/usr/bin/nvidia-container-runtime-hook"})
            file.write_text(json.dumps(spec))
    listed = config().get("nvidia-container-runtime", {}).get("runtimes", ["runc", "crun"])
    if not (low_level := next(filter(None, map(shutil.which, listed)), None)):
        sys.exit(f"no runtime binary found from candidate list: {listed}")
    os.execv(low_level, [low_level, *arguments])


def add_to_spec(spec, paths):
    for path in paths:
        device = dict(zip(("major", "minor"), numbers(path)), type="c")
        spec["linux"].setdefault("devices", []).append({**device, "path": path, "fileMode": 0o666})
        spec["linux"].setdefault("resources", {}).setdefault("devices", []).append(
            {**device, "allow": True, "access": "rwm"}
        )
    for source, target in driver_files().items():
        spec["mounts"].append({"source": source, "destination": target, "options": ["ro", "rbind"]})


def nvidia_container_runtime_hook(*_):
    """The legacy way: it enters the container and widens its device cgroup behind runc's back."""
    state = json.load(sys.stdin)
    spec = json.loads((Path(state["bundle"]) / "config.json").read_text())
    os.environ["PATH"] = "/usr/sbin:/usr/bin"
    check_config()
    if not (paths := requested_devices(spec)):
        return
    if setting("nvidia-container-runtime", "mode") not in ("auto", "legacy"):
        sys.exit("invoking the NVIDIA Container Runtime Hook directly is not supported")
    ldconfig = setting("nvidia-container-cli", "ldconfig").removeprefix("@").removesuffix(".real")
    if not os.path.exists(ldconfig):
        sys.exit(f"nvidia-container-cli: ldcache error: open failed: {ldconfig}: no such file or directory")
    root = f"/proc/{state['pid']}/root{os.path.realpath(Path(state['bundle']) / spec['root']['path'])}"
    os.umask(0)
    for path in paths:
        os.mknod(root + path, stat.S_IFCHR | 0o666, os.stat(path).st_rdev)
    for source, target in driver_files().items():
        subprocess.run(["install", "-D", source, root + target], check=True)
    if not config().get("nvidia-container-cli", {}).get("no-cgroups"):
        group = Path(f"/proc/{state['pid']}/cgroup").read_text().rpartition("0::")[2].strip()
        allow_only(f"/sys/fs/cgroup{group}", [(1, 3), (1, 5), (1, 8), (1, 9), (5, 0), (5, 2), *map(numbers, paths)])


def allow_only(group, devices):
    """Replaces the cgroup's device filters with one that allows mknod and `devices`."""

    def bpf(command, layout, *fields):
        attributes = ctypes.create_string_buffer(struct.pack(layout, *fields), 128)
        number = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
        if (result := ctypes.CDLL(None, use_errno=True).syscall(number, command, attributes, 128)) < 0:
            sys.exit(f"bpf command {command}: {os.strerror(ctypes.get_errno())}")
        return result

    load, shift, unless_equal, put, leave = 0x61, 0x77, 0x55, 0xB7, 0x95
    allow = [(put, 0, 0, 1), (leave, 0, 0, 0)]
    code = [
        (load, 0x12, 0, 0),
        (load, 0x13, 4, 0),
        (load, 0x14, 8, 0),
        (shift, 2, 0, 16),
        (unless_equal, 2, 2, 1),
        *allow,
    ]
    for major, minor in devices:
        code += [(unless_equal, 3, 3, major), (unless_equal, 4, 2, minor), *allow]
    code += [(put, 0, 0, 0), (leave, 0, 0, 0)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("BBhi", *line) for line in code))
    licence, earlier = ctypes.create_string_buffer(b"GPL"), (ctypes.c_uint * 16)()
    target, device_filter, one_of_several = os.open(group, os.O_RDONLY), 6, 2
    ours = bpf(5, "IIQQ", 15, len(code), ctypes.addressof(program), ctypes.addressof(licence))
    bpf(16, "IIIIQI", target, device_filter, 0, 0, ctypes.addressof(earlier), len(earlier))
    bpf(8, "IIII", target, ours, device_filter, one_of_several)
    for identity in filter(None, earlier):
        bpf(9, "III", target, bpf(13, "I", identity), device_filter)


if __name__ == "__main__":
    sys.exit(globals()[Path(sys.argv[0]).name.replace("-", "_")](*sys.argv[1:]))
