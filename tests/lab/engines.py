"""Container engines on a node, as a site would have them. CRI-O, k3s, RKE2 and the snap's packaging are stand-ins."""

import tomllib

from .cache import SOURCE

CRIO_STOCK = """\
[crio.runtime]
default_runtime = "crun"

[crio.runtime.runtimes.crun]
runtime_path = "/usr/libexec/crio/crun"
monitor_path = "/usr/libexec/crio/conmon"
"""
SNAP_CONFIG = "/var/snap/docker/current/config/daemon.json"


def _start(node, unit, *service):
    lines = ("[Service]", *service, "[Install]", "WantedBy=multi-user.target", "")
    node.write(f"/etc/systemd/system/{unit}.service", "\n".join(lines))
    node.sh(f"systemctl enable --now {unit}")


def _stand_in(node, source, path):
    node.write(path, (SOURCE / "standins" / source).read_text())
    node.sh(f"chmod +x {path}")


def crio(node):
    _stand_in(node, "crio.py", "/usr/bin/crio")
    node.write("/etc/crio/crio.conf.d/10-crio.conf", CRIO_STOCK)
    node.sh("for name in crun conmon; do install -D /usr/bin/true /usr/libexec/crio/$name; done")
    _start(node, "crio", "ExecStart=/usr/bin/crio", "ExecReload=kill -HUP $MAINPID")


def rancher(node, name, unit):
    node.install("containerd")
    node.sh("systemctl disable --now containerd")
    _stand_in(node, "rancher.py", f"/usr/local/bin/{name}")
    _start(node, unit, "Type=notify", "KillMode=process", f"ExecStart=/usr/local/bin/{name} agent")


def snap_docker(node):
    """The real dockerd, at the snap's paths and under a unit like snapd's: no ExecReload, and no KillMode."""
    node.install("docker.io")
    node.sh(
        "systemctl disable --now docker.socket docker; rm /usr/lib/systemd/system/docker.*; systemctl daemon-reload; "
        "mkdir -p /snap/docker/current/{bin,usr/bin} /var/snap/docker/{7/config,common/var-lib-docker}; "
        "ln -s 7 /var/snap/docker/current; mv /usr/sbin/dockerd /snap/docker/current/bin; "
        "ln -s /usr/sbin/runc /snap/docker/current/usr/bin/nvidia-container-runtime; "
        "mount --bind /var/lib/docker /var/snap/docker/common/var-lib-docker"
    )
    node.write("/snap/docker/current/meta/snap.yaml", "name: docker\nversion: '26.1.5'\n")
    node.write(SNAP_CONFIG, '{\n    "log-level":        "error"\n}\n')
    flags = f"--config-file={SNAP_CONFIG} --data-root=/var/snap/docker/common/var-lib-docker"
    _start(node, "snap.docker.dockerd", f"ExecStart=/snap/docker/current/bin/dockerd {flags}")
    node.sh("timeout 60 sh -c 'until docker info; do sleep .5; done'")


def as_admin(script):
    return (
        f"runuser -u admin -- env XDG_RUNTIME_DIR=/run/user/1000 DOCKER_HOST=unix:///run/user/1000/docker.sock {script}"
    )


def rootless_docker(node):
    node.install("docker.io", "rootlesskit", "slirp4netns", "uidmap", "dbus-user-session")
    unit = (
        "[Service]\nEnvironment=PATH=/usr/bin:/usr/sbin\nType=notify\nNotifyAccess=all\nKillMode=mixed\nDelegate=yes\n"
        "ExecStart=/usr/share/docker.io/contrib/dockerd-rootless.sh --iptables=false\nExecReload=kill -s HUP $MAINPID\n"
    )
    node.write("/home/admin/.config/systemd/user/docker.service", unit)
    node.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    node.sh("chmod 666 /dev/net/tun")  # as udev has it
    node.sh("chown -R admin: /home/admin/.config; loginctl enable-linger admin; systemctl start user@1000")
    node.sh(as_admin("systemctl --user start docker"))


def reset_containerd(node, files):
    node.sh("rm -rf /etc/containerd/*")
    for name, text in files.items():
        node.write(f"/etc/containerd/{name}", text)
    node.sh("systemctl reset-failed; systemctl restart containerd")


def containerd_dump(node):
    """What the real containerd makes of its files, flat, and without the values that mean nothing is set."""

    def leaves(table, prefix):
        for key, value in table.items():
            if isinstance(value, dict):
                yield from leaves(value, f"{prefix}{key}.")
            elif value:
                yield (prefix + key).removeprefix("plugins.io.containerd.grpc.v1.cri."), value

    dump = node.sh("cd /; containerd config $(test -e /etc/containerd/config.toml && echo dump || echo default)")
    flat = dict(leaves(tomllib.loads(dump), ""))
    return {**flat, "imports": sorted({*flat.get("imports", []), "/etc/containerd/config.toml"})}


def containerd_started_with(node):
    """The CRI settings in the log of the present start: a witness other than the one the collection asks."""
    log = node.sh(
        "journalctl --sync; journalctl -o cat _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID containerd)"
    )
    return next(line for line in log.splitlines() if "Start cri plugin with config" in line)
