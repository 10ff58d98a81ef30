"""A node as a virtual machine, with a kernel of its own. QEMU emulates it in software, so no KVM is needed."""

import shlex
import shutil
from pathlib import Path

from . import isolation
from .cache import LabError, run, write

TOOLS = {
    "qemu-system-x86_64": "qemu-system-x86",
    "mke2fs": "e2fsprogs",
    "mformat": "mtools",
    "/usr/share/OVMF/OVMF_CODE_4M.fd": "ovmf",
}
PACKAGES = (
    "udev kmod initramfs-tools libpam-systemd linux-image-amd64 linux-image-cloud-amd64 "
    "grub-efi-amd64-signed shim-signed grub2-common"
)
BOOT_SECONDS = 900
_ROOT_UUID = "1ab1ab1a-0000-4000-8000-000000000001"
_KERNEL_LINE = (
    "console=ttyS0 quiet panic=1 net.ifnames=0 mitigations=off init_on_alloc=0 cryptomgr.notests tsc=reliable nokaslr "
    "audit=0 apparmor=0 fsck.mode=skip noresume"
)
# For a root that is yet to get its kernels. A full initramfs would take a minute to unpack.
EARLY_FILES = {
    "etc/initramfs-tools/conf.d/lab": "MODULES=list\nRESUME=none\n",
    "usr/share/initramfs-tools/modules.d/lab": "virtio_pci\nvirtio_blk\nvirtio_net\next4\ncrc32c\n",
}
_SLOW_TO_START = (
    "ldconfig.service systemd-hwdb-update.service getty@tty1.service serial-getty@ttyS0.service getty-static.service "
    "systemd-journal-catalog-update.service e2scrub_reap.service e2scrub_all.timer fstrim.timer"
)
_NETWORK = "[Service]\nExecStartPre=ip addr add {}/24 dev eth0\nExecStartPre=ip link set eth0 up\n"


def kernels(base):
    """The generic one, which a node starts with, and then the one for clouds."""
    return sorted(path.name.removeprefix("vmlinuz-") for path in base.glob("boot/vmlinuz-*"))


def start(lab, folder, layers, address, faults):
    """With the trait grub or secure-boot it boots through UEFI, shim and GRUB. Otherwise QEMU loads the kernel."""
    if not Path("/dev/net/tun").exists():
        raise LabError("a virtual machine needs /dev/net/tun")
    base, port = layers[-1], f"port{address.rpartition('.')[2]}"
    _prepare(folder / "upper", base, address)
    _make_disk(folder, layers)
    isolation.add_tap(lab, port)
    argv = [
        *("ip", "netns", "exec", isolation.namespace(lab), "qemu-system-x86_64", "-accel", "tcg", "-nodefaults"),
        # The guest's clock counts its instructions, so a starved guest does not run into systemd's time limits.
        *("-cpu", "qemu64", "-smp", "1", "-m", "2048", "-icount", "shift=1", "-display", "none"),
        *("-serial", f"file:{folder}/console", "-device", "virtio-rng-pci"),
        *("-drive", f"file={folder}/disk,format=raw,if=none,id=root,cache=unsafe"),
        *("-device", "virtio-blk-pci,drive=root,bootindex=1"),  # UEFI shows GRUB only the disks that have an index
        *("-netdev", f"tap,id=lab,ifname={port},script=no,downscript=no"),
        *("-device", f"virtio-net-pci,netdev=lab,romfile=,mac={isolation.hardware_address(address)}"),
    ]
    if {"grub", "secure-boot"} & {*faults}:
        argv += _firmware(folder, base, "secure-boot" in faults)
    else:
        kernel = kernels(base)[0]
        argv += ["-machine", "q35", "-kernel", base / f"boot/vmlinuz-{kernel}"]
        argv += ["-initrd", base / f"boot/initrd.img-{kernel}", "-append", f"root=/dev/vda rw {_KERNEL_LINE}"]
    isolation.spawn(isolation.CGROUPS / lab / folder.name, argv, folder / "log")


def _prepare(upper, base, address):
    kernel = kernels(base)[0]
    files = {
        "etc/machine-id": f"{address.replace('.', ''):0>32}\n",
        "etc/fstab": "/dev/vda / ext4 defaults 0 0\n",
        "etc/systemd/system/lab-boot.service.d/network.conf": _NETWORK.format(address),
        "etc/default/grub": f'GRUB_TIMEOUT=0\nGRUB_TERMINAL=console\nGRUB_CMDLINE_LINUX="{_KERNEL_LINE}"\n',
        # Only for the first boot. A test runs update-grub, as the site would.
        "boot/grub/grub.cfg": f"linux /boot/vmlinuz-{kernel} root=/dev/vda rw {_KERNEL_LINE}\n"
        f"initrd /boot/initrd.img-{kernel}\nboot\n",
        # The stand-in for DKMS compiles nothing, and only looks for these.
        **{f"usr/lib/modules/{release}/build/Makefile": "" for release in kernels(base)},
    }
    for path, text in files.items():
        write(upper / path, text)
    for name in ("gcc-14", "g++-14"):
        write(upper / "usr/local/bin" / name, "", 0o755)
    for unit in _SLOW_TO_START.split():
        (upper / "etc/systemd/system" / unit).symlink_to("/dev/null")


def _make_disk(folder, layers):
    overlay = f"lowerdir={':'.join(map(str, layers))},upperdir={folder}/upper,workdir={folder}/work"
    steps = [
        ["mount", "-t", "overlay", "-o", overlay, "overlay", f"{folder}/root"],
        ["mke2fs", "-q", "-t", "ext4", "-U", _ROOT_UUID, "-d", f"{folder}/root", f"{folder}/disk", "4G"],
    ]
    run("unshare", "--mount", "sh", "-c", " && ".join(map(shlex.join, steps)), timeout=600)


def _firmware(folder, base, is_secure):
    tree, disk, kind = folder / "esp", folder / "esp.img", ".ms" * is_secure
    write(tree / "EFI/BOOT/BOOTX64.EFI", (base / "usr/lib/shim/shimx64.efi.signed").read_bytes())
    write(tree / "EFI/BOOT/grubx64.efi", (base / "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed").read_bytes())
    stub = f"search.fs_uuid {_ROOT_UUID} root\nset prefix=($root)/boot/grub\nconfigfile $prefix/grub.cfg\n"
    write(tree / "EFI/debian/grub.cfg", stub)
    run("mformat", "-C", "-i", disk, "-T", "65536", "::")
    run("mcopy", "-s", "-i", disk, tree / "EFI", "::")
    shutil.copy(f"/usr/share/OVMF/OVMF_VARS_4M{kind}.fd", folder / "variables")
    return [
        *("-machine", "q35,smm=on" if is_secure else "q35"),
        *("-global", "driver=cfi.pflash01,property=secure,value=on") * is_secure,
        *("-drive", f"if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE_4M{kind}.fd"),
        *("-drive", f"if=pflash,format=raw,file={folder}/variables"),
        *(
            "-drive",
            f"file={disk},format=raw,if=none,id=esp",
            "-device",
            "virtio-blk-pci,drive=esp,addr=10,bootindex=0",
        ),
    ]
