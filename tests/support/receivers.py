"""A webhook and a real Alertmanager on loopback."""
import contextlib
import http.server
import json
import re
import threading
import urllib.request

from support import programs

DIRECT = {"no_proxy": "127.0.0.1"}


class Webhook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        (self.server.messages if status == 200 else self.server.refused).append(message)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def webhook():
    """Set its `status` to make it refuse."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        server.status, server.messages, server.refused = 200, [], []
        server.url = f"http://127.0.0.1:{server.server_port}/hooks/secret"
        server.events = lambda: [message["event"] for message in server.messages]
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def alertmanager(folder, forward_url):
    """It joins no cluster, and passes each notification on to a webhook."""
    folder.mkdir()
    (folder / "config.yml").write_text(json.dumps({
        "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": forward_url}]}],
    }))
    running = programs.Process("alertmanager", [
        "prometheus-alertmanager", f"--config.file={folder / 'config.yml'}", f"--storage.path={folder}",
        "--web.listen-address=127.0.0.1:0", "--cluster.listen-address=",
    ], folder / "log", env=programs.environment(DIRECT))
    try:
        running.url = "http://" + running.wait_for(re.escape("address=") + r"(127\.0\.0\.1:[1-9]\d*)")[1]
        running.alerts = lambda: json.load(urllib.request.urlopen(f"{running.url}/api/v2/alerts", timeout=60))
        yield running
    finally:
        running.stop()
