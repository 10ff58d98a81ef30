"""Fetching a file, through the proxy that the environment names."""

from __future__ import annotations

from .._errors import GpufleetError

_MAX_BYTES = 1 << 20


def fetch(url: str, limit: int = _MAX_BYTES) -> bytes:
    import http.client  # late, since these are slow to import and most runs fetch nothing
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            return bytes(response.read(limit))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise GpufleetError(f"Cannot fetch {url}: {error}. Check the address, or set gpufleet_proxy.") from error
