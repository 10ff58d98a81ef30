import http.server
import threading

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import download
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError


def test_a_download_that_breaks_off_or_goes_on_is_refused():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 20\r\n\r\n" + b"a" * int(self.path[1:]))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            assert download.fetch(f"{address}/20") == b"a" * 20
            with pytest.raises(GpufleetError, match="broke off after 5 of 20 bytes"):
                download.fetch(f"{address}/5")
            with pytest.raises(GpufleetError, match="more than 10 bytes"):
                download.fetch(f"{address}/20", limit=10)
        finally:
            server.shutdown()
