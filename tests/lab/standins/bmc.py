"""Stands in for Redfish services, one for each address that it is reached at: a GB200's, and else a DGX H100's."""

import base64
import json
import ssl
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GB200 = "127.0.0.4"
LOGIN = f"Basic {base64.b64encode(b'root:bmc secret').decode()}"
present = defaultdict(lambda: {"BootSourceOverrideTarget": "None", "BootSourceOverrideEnabled": "Disabled"})
pending = defaultdict(dict)


class Bmc(BaseHTTPRequestHandler):
    def answer(self):
        node = self.connection.getsockname()[0]
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        status, content = self.reply(node, body) if self.headers["Authorization"] == LOGIN else (401, {})
        if status == 204:
            with open("/var/lib/lab/bmc.log", "a") as log:
                print(node, *body.get("Boot", body).values(), file=log)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode() * (status != 204))

    def reply(self, node, body):
        own = "/redfish/v1/Systems/" + ("System_0" if node == GB200 else "DGX")
        settings, reset = f"{own}/{'Settings' if node == GB200 else 'SD'}", f"{own}/Actions/ComputerSystem.Reset"
        resets = ["On", "ForceOff", "GracefulRestart" if node == GB200 else "ForceRestart", "GracefulShutdown"]
        boot = present[node] if node == GB200 else {"BootSourceOverrideMode": "Legacy", **present[node]}
        etag = f'"{len(pending[node])}"'
        system = {"Boot": boot, "PowerState": "On", "@Redfish.Settings": {"SettingsObject": {"@odata.id": settings}}}
        system["Actions"] = {
            "#ComputerSystem.Reset": {"target": reset, "@Redfish.ActionInfo": f"{own}/ResetActionInfo"}
        }
        readable = {
            "/redfish/v1/Systems": {
                "Members": [{"@odata.id": "/redfish/v1/Systems/HGX_Baseboard_0"}, {"@odata.id": own}]
            },
            own: system,
            settings: {"@odata.etag": etag, "Boot": pending[node]},
            f"{own}/ResetActionInfo": {"Parameters": [{"Name": "ResetType", "AllowableValues": resets}]},
        }
        if self.command == "GET" and self.path in readable:
            return 200, readable[self.path]
        if (self.command, self.path) == ("PATCH", settings) and body["Boot"].keys() <= boot.keys():
            if self.headers["If-Match"] != etag:
                return 428, {}
            pending[node] |= body["Boot"]
        elif (self.command, self.path) == ("POST", reset) and body["ResetType"] in resets:
            present[node] |= pending.pop(node)
        else:
            return 400, {}
        return 204, {}

    do_GET = do_PATCH = do_POST = answer


server, context = ThreadingHTTPServer(("", 443), Bmc), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("/var/lib/lab/bmc.crt", "/var/lib/lab/bmc.key")
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
