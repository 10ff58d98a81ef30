#!/usr/bin/python3 -IS
"""Stands in for GRUB on a node that is a container, whose kernel is then the one that /etc/lab/uname names."""

import re
import subprocess
import sys
from pathlib import Path

FOLDER = Path("/boot/grub")
ENVIRONMENT, CUSTOM = FOLDER / "grubenv", FOLDER / "custom.cfg"
MENU = """\
if [ "${{next_entry}}" ] ; then
 set default="${{next_entry}}"
 set boot_once=true
else
 set default="0"
fi
{}submenu 'Advanced options' $menuentry_id_option 'more' {{
{}}}
if [ -f $prefix/custom.cfg ]; then
 source $prefix/custom.cfg
fi
"""


def entry(identity, release):
    return f"menuentry 'Linux {release}' $menuentry_id_option '{identity}' {{\n linux /boot/vmlinuz-{release} ro\n}}\n"


def update_grub():
    releases = sorted((path.name.removeprefix("vmlinuz-") for path in Path("/boot").glob("vmlinuz-*")), reverse=True)
    each = "".join(entry(f"gnulinux-{release}-advanced", release) for release in releases)
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / "grub.cfg").write_text(MENU.format(entry("gnulinux-simple", releases[0]), each))


def grub_reboot(choice):
    ENVIRONMENT.write_text(f"next_entry={choice}\n")


def grub_editenv(*_):
    ENVIRONMENT.write_text("")


def grub_boot():
    """The one-shot entry goes before custom.cfg's default, and that before the first entry."""
    asked = "".join(path.read_text() for path in (ENVIRONMENT, CUSTOM) if path.exists())
    named = re.findall(r"gnulinux-(\S+)-advanced", asked)
    release = [*named, *re.findall(r"vmlinuz-(\S+)", (FOLDER / "grub.cfg").read_text())][0]
    grub_editenv()
    Path("/etc/lab/uname").write_text(release)
    Path("/run/cmdline").write_text(f"BOOT_IMAGE=/boot/vmlinuz-{release} ro\n")
    subprocess.run(["mount", "--bind", "/run/cmdline", "/proc/cmdline"], check=True)
    with open("/var/log/lab-kernels", "a") as log:
        print(release, file=log)


if __name__ == "__main__":
    globals()[Path(sys.argv[0]).name.replace("-", "_")](*sys.argv[1:])
