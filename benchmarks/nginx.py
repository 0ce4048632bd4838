"""nginx on loopback, serving one folder."""

import contextlib
import http.server
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    sendfile on;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        location / {{ root "{root}"; {gate} }}
        location = /.delay {{ internal; proxy_pass http://127.0.0.1:{delayer}; }}
    }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port, process, seconds=60):
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{process.args[0]} did not start to listen on port {port}")


@contextlib.contextmanager
def nginx(root, delay=0.0):
    """Yields the folder's URL. nginx cannot sleep by itself, so for a delay it asks a slow server for permission."""

    class Slow(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            time.sleep(delay)
            self.send_response_only(204)
            self.end_headers()

    with tempfile.TemporaryDirectory() as prefix, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Slow) as delayer:
        port, gate = free_port(), "auth_request /.delay;" if delay else ""
        config = _CONFIG.format(port=port, root=root, gate=gate, delayer=delayer.server_port)
        Path(prefix, "nginx.conf").write_text(config)
        with subprocess.Popen(["nginx", "-p", prefix, "-c", "nginx.conf", "-e", "stderr"]) as process:
            threading.Thread(target=delayer.serve_forever, daemon=True).start()
            try:
                wait_for_port(port, process)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()
                delayer.shutdown()
