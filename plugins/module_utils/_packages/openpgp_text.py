"""Works out the fingerprints of OpenPGP public keys (RFC 4880), since a fresh node may have no gpg."""

from __future__ import annotations

import base64
import binascii
import hashlib
import re
from collections.abc import Iterator

from .._base.errors import ContentError

_ARMOUR = re.compile(rb"-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END PGP PUBLIC KEY BLOCK-----", re.S)
_BASE64_LINE = re.compile(rb"[A-Za-z0-9+/]+={0,2}|={1,2}")
_PRIMARY_KEY = 6
_NOT_A_KEY = "not an OpenPGP public key. Check the address, and that no proxy answers in its place."


def keys(raw: bytes) -> dict[str, bytes]:
    """Give each primary key in an armoured or binary keyring, with its subkeys and signatures, by fingerprint."""
    found: dict[str, bytes] = {}
    fingerprint = ""
    for tag, body, packet in _packets(_binary(raw)):
        if tag == _PRIMARY_KEY and len(body) < 1 << 16:
            fingerprint = hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).hexdigest().upper()
        if not fingerprint:
            raise ContentError(_NOT_A_KEY)
        found[fingerprint] = found.get(fingerprint, b"") + packet
    if not found:
        raise ContentError(_NOT_A_KEY)
    return found


def armoured(packets: bytes) -> str:
    """Armour a key. rpm imports no other form, and its older releases insist on the checksum."""
    checksum = 0xB704CE
    for byte in packets:
        checksum ^= byte << 16
        for _round in range(8):
            checksum = checksum << 1 ^ (0x1864CFB if checksum & 0x800000 else 0)
    lines = re.findall(r".{1,64}", base64.b64encode(packets).decode())
    lines.append("=" + base64.b64encode(checksum.to_bytes(3, "big")).decode())
    return "\n".join(("-----BEGIN PGP PUBLIC KEY BLOCK-----", "", *lines, "-----END PGP PUBLIC KEY BLOCK-----", ""))


def _binary(raw: bytes) -> bytes:
    blocks = [[line.strip() for line in block.splitlines()] for block in _ARMOUR.findall(raw)]
    try:
        return b"".join(base64.b64decode(b"".join(filter(_BASE64_LINE.fullmatch, block))) for block in blocks) or raw
    except binascii.Error as error:
        raise ContentError(_NOT_A_KEY) from error


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    start = 0
    while start < len(data):
        header = data[start : start + 6].ljust(6, b"\0")
        if not header[0] & 0x40:
            tag, size = header[0] >> 2 & 15, 1 + (1 << (header[0] & 3))
            length = int.from_bytes(header[1:size], "big")
        elif header[1] < 192:
            tag, size, length = header[0] & 63, 2, header[1]
        elif header[1] < 224:
            tag, size, length = header[0] & 63, 3, (header[1] - 192 << 8) + header[2] + 192
        else:
            tag, size, length = header[0] & 63, 6, int.from_bytes(header[2:], "big")
        end = start + size + length
        if not header[0] & 0x80 or end > len(data):
            raise ContentError(_NOT_A_KEY)
        yield tag, data[start + size : end], data[start:end]
        start = end
