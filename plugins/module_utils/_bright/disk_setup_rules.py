"""Bright's disk layouts: what its schema and its installer take, and the layout for Kubernetes."""

from __future__ import annotations

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .._base.errors import ContentError

_FILE_SYSTEM = "(filesystem (mkfsFlags )?(mountPoint )?(mountOptions )?)?"
_CHILDREN = {
    "diskSetup": "(diskless )?(device )*(raid )*(volumeGroup )*(subVolumes )*",
    "device": "(blockdev )+(vendor )?(requiredSize )?(assert )*(alignMiB )?(partitionTable )?(partition )+",
    "partition": f"(cephosdassociation )?size type (encryption )?{_FILE_SYSTEM}(priority )?",
    "raid": f"member (member )+level (encryption )?{_FILE_SYSTEM}(swap )?(priority )?",
    "volumeGroup": "name extentSize physicalVolumes logicalVolumes ",
    "physicalVolumes": "(member )+",
    "logicalVolumes": "(volume )+",
    "volume": f"name size (pool )?(stripes )?(stripeSize )?(encryption )?(swap )?(priority )?{_FILE_SYSTEM}",
}
_VALUES = {
    "type": r"linux( swap| raid| lvm)?|unspecified",
    "filesystem": r"ext[234]|xfs|btrfs|zfs|fat|fat32",
    "extentSize": r"\d+[KMG]?",
    "mountPoint": r"/.*",
    "partitionTable": r"gpt|msdos",
    "size": r"max|auto|\d+[MGT]|\d+(\.\d+)?%|\d+/\d+",
}
_STORE = "/var/lib/docker"
_POOL = f"""<pool>
  <device><blockdev>DISK</blockdev>
    <partition id="docker0"><size>max</size><type>linux lvm</type></partition>
  </device>
  <volumeGroup><name>docker_thin_pool</name><extentSize>4M</extentSize>
    <physicalVolumes><member>docker0</member></physicalVolumes>
    <logicalVolumes>
      <volume thinpool="1" metadatasize="2G"><name>docker_data</name><size>max</size><filesystem>ext4</filesystem>
        <mountPoint>{_STORE}</mountPoint><mountOptions>defaults,noatime,nodiratime</mountOptions></volume>
    </logicalVolumes>
  </volumeGroup>
</pool>"""


def parse(text: str) -> Element:
    if "<!DOCTYPE" in text:
        raise ContentError("it has a DOCTYPE, which no disk setup has. Remove it.")
    text = re.sub("[\udc80-\udcff]", lambda byte: chr(ord(byte[0]) - 0xDC00), text)  # Bright's own are in Latin-1
    try:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        root = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*>", lambda m: "\n" * m[0].count("\n"), text), parser)
    except ElementTree.ParseError as error:
        raise ContentError(f"not valid XML: {error}. Correct it.") from error
    if root.tag != "diskSetup":
        raise ContentError(f"<{root.tag}> is at the top, where <diskSetup> belongs. Check the file.")
    return root


def is_same(left: str, right: str) -> bool:
    def canonical(text: str) -> str:
        return ElementTree.canonicalize(ElementTree.tostring(parse(text), "unicode"), strip_text=True)

    return bool(left and right) and canonical(left) == canonical(right)


def for_kubernetes(text: str, pool_disk: str) -> str:
    """Take swap out of a layout, and add a thin pool for Docker on `pool_disk`, if one is named."""
    root = parse(text)
    check(root)
    _drop_swap(root)
    if pool_disk and _STORE in _texts(root, "device/partition/mountPoint"):
        raise ContentError(f"a <partition> has {_STORE} already. Take it out, or leave bright_thin_pool_disk empty.")
    if pool_disk and _STORE not in _texts(root, ".//mountPoint"):
        _add_pool(root, pool_disk)
    check(root)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}'


def check(root: Element) -> None:
    for element in root.iter():
        if element.tag in _CHILDREN:
            tags = "".join(f"{child.tag} " for child in element if isinstance(child.tag, str))
            if not re.fullmatch(_CHILDREN[element.tag], tags):
                raise _fault(element, f"holds {tags}where Bright takes, in order: {_CHILDREN[element.tag]}".strip())
        for child in (child for child in element if child.tag in _VALUES and element.tag in _CHILDREN):
            value = (child.text or "").strip()
            if not re.fullmatch(_VALUES[child.tag], value):
                raise _fault(element, f"has the <{child.tag}> {value!r}, which is none of {_VALUES[child.tag]}")
    for device in root.iter("device"):
        _check_partitions(device)
    _check_names(root)


def _check_partitions(device: Element) -> None:
    if _texts(device, "partition/size").count("max") > 1:
        raise _fault(device, "has two partitions of the size max")
    for partition in device.iter("partition"):
        (kind,), (size,) = _texts(partition, "type"), _texts(partition, "size")
        if not partition.get("id"):
            raise _fault(partition, "has no id")
        if kind != "linux" and partition.find("filesystem") is not None:
            raise _fault(partition, f"is of the type {kind}, which takes no <filesystem>")
        if size == "auto" and kind != "linux swap":
            raise _fault(partition, "has the size auto, which is for swap alone")


def _check_names(root: Element) -> None:
    ids = [one.get("id", "") for one in root.iter() if one.tag in ("partition", "raid")]
    disks = [
        f"{(one.text or '').strip()} {one.get('mode', '').replace('normal', '')}".strip()
        for one in root.iter("blockdev")
    ]
    lists = {
        "id": ids,
        "<blockdev>": disks,
        **{f"<{tag}>": _texts(root, f".//{tag}") for tag in ("mountPoint", "member")},
    }
    for what, values in lists.items():
        if repeated := [value for value in values if values.count(value) > 1]:
            raise ContentError(f"the {what} {repeated[0]} is there twice. Keep one.")
    if strangers := [member for member in lists["<member>"] if member not in ids]:
        raise ContentError(f"the <member> {strangers[0]} is no partition's id. Correct it.")
    for partition in (one for one in root.iter("partition") if one.get("id") in _texts(root, "raid/member")):
        if _texts(partition, "type") != ["linux raid"]:
            raise _fault(partition, "is a raid's member, and not of the type linux raid")
    if "/" not in lists["<mountPoint>"] and root.find("diskless") is None and root.find("subVolumes") is None:
        raise ContentError("no <mountPoint> is /. Add one.")


def _drop_swap(root: Element) -> None:
    members = [member for raid in root.findall("raid[swap]") for member in _texts(raid, "member")]
    for parent in list(root.iter()):
        for child in list(parent):
            is_swap = _texts(child, "type") == ["linux swap"] or child.find("swap") is not None
            if is_swap or child.get("id") in members:
                parent.remove(child)
    for device in root.findall("device"):
        if device.find("partition") is None:
            root.remove(device)


def _add_pool(root: Element, disk: str) -> None:
    """Add the pool's disk. Stock layouts name many disks as other names for the first, so it is taken from those."""
    for device in root.findall("device"):
        for name in (name for name in device.findall("blockdev") if (name.text or "").strip() == disk):
            if name is device.find("blockdev"):
                raise _fault(device, f"has {disk} first, so that is in use. Name another in bright_thin_pool_disk")
            device.remove(name)
    for new, earlier in zip(ElementTree.fromstring(_POOL.replace("DISK", disk)), ("device", "device raid volumeGroup")):
        places = [place for place, child in enumerate(root, 1) if child.tag in ("diskless", *earlier.split())]
        root.insert(max(places, default=0), new)


def _texts(element: Element, path: str) -> list[str]:
    return [(found.text or "").strip() for found in element.findall(path)]


def _fault(element: Element, complaint: str) -> ContentError:
    name = [element.get("id"), *_texts(element, "name"), *_texts(element, "blockdev")]
    return ContentError(f"<{element.tag}> {next(filter(None, name), '')} {complaint}. Correct it.".replace("  ", " "))
