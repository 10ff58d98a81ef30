"""Fetching a file, through the proxy that the environment names."""

from __future__ import annotations

from .errors import GpufleetError

_MAX_BYTES = 1 << 20


def fetch(url: str, limit: int = _MAX_BYTES, *, mirror: str = "") -> bytes:
    """`mirror` names the variable that gives another address."""
    import http.client  # late, since these are slow to import and most runs fetch nothing
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = bytes(response.read(limit + 1))
            promised = int(response.headers.get("Content-Length", 0))
    except (OSError, ValueError, http.client.HTTPException) as error:
        otherwise = f" A mirror's address goes into {mirror}." if mirror else ""
        raise GpufleetError(
            f"Cannot fetch {url}: {error}. Check the address, and that this host can reach it. If the host needs a "
            f"proxy, set gpufleet_proxy.{otherwise}"
        ) from error
    if len(content) > limit:
        raise GpufleetError(f"{url} has more than {limit:,} bytes, so it is not the file expected. Check the address.")
    if len(content) < promised:
        raise GpufleetError(f"The download of {url} broke off after {len(content):,} of {promised:,} bytes. Run again.")
    return content
