"""HTTP over a daemon's local socket."""

from __future__ import annotations

import http.client
import socket

from .errors import GpufleetError

_TIMEOUT = 30


class _Connection(http.client.HTTPConnection):
    def __init__(self, socket_path: str) -> None:
        super().__init__("localhost")
        self.socket_path = socket_path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(_TIMEOUT)
        self.sock.connect(self.socket_path)


def get(daemon: str, socket_path: str, path: str) -> bytes:
    """Fetch a body, which is empty for what is not found."""
    connection = _Connection(socket_path)
    try:
        connection.request("GET", path, headers={"Connection": "close"})
        response = connection.getresponse()
        body = response.read()
        if response.status not in (http.HTTPStatus.OK, http.HTTPStatus.NOT_FOUND):
            raise http.client.HTTPException(body.decode(errors="replace"))
        return body if response.status == http.HTTPStatus.OK else b""
    except (OSError, http.client.HTTPException) as error:
        raise GpufleetError(
            f"{daemon} does not answer on {socket_path}: {error}. See {daemon}'s log with journalctl."
        ) from error
    finally:
        connection.close()
