"""A BMC's Redfish service."""

from __future__ import annotations

import base64
import http.client
import json
import ssl
from collections.abc import Mapping
from typing import Any

from .._base.errors import GpufleetError

_SECONDS = 60


def tls(authorities: str, *, verifies: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authorities or None)
    except OSError as error:
        raise GpufleetError(f"{authorities}: no certificates in PEM ({error}). Check bright_bmc_ca_file.") from error
    if not verifies:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Bmc:
    """A client that follows no redirect or proxy, so the password goes to this address alone."""

    def __init__(self, address: str, user: str, password: str, context: ssl.SSLContext) -> None:
        self.address, self._context = address, context
        self._login = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"

    def ask(self, method: str, path: str, body: Mapping[str, Any] | None = None, etag: str = "") -> dict[str, Any]:
        headers = {"Authorization": self._login, "Content-Type": "application/json"}
        if etag:
            headers["If-Match"] = etag
        try:
            connection = http.client.HTTPSConnection(self.address, timeout=_SECONDS, context=self._context)
            connection.request(method, path, json.dumps(body) if body else None, headers)
            with connection.getresponse() as response:
                content = response.read(1 << 22)
                if response.status >= 300:
                    remedy = " Check bright_bmc_user and bright_bmc_password." if response.status == 401 else ""
                    raise GpufleetError(f"{method} {path} gives {response.status} {response.reason}.{remedy}")
                return {"@odata.etag": response.getheader("ETag", ""), **json.loads(content or "{}")}
        except ssl.SSLCertVerificationError as error:
            remedy = "Set bright_bmc_ca_file, or bright_bmc_verify_tls to false"
            raise GpufleetError(f"its certificate is not trusted: {error.verify_message}. {remedy}.") from error
        except (OSError, ValueError, TypeError, http.client.HTTPException) as error:
            raise GpufleetError(f"no answer in Redfish from {self.address}: {error}") from error
