"""Serves a folder on loopback. No browser may keep a copy, since the page is rebuilt as it is served."""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from memhorizon.backends.http_proxy import LOOPBACK


class _Uncached(SimpleHTTPRequestHandler):
    def parse_request(self) -> bool:
        is_valid = super().parse_request()
        if is_valid:
            del self.headers["If-Modified-Since"]  # it has whole seconds, and two builds may share one
        return is_valid

    def end_headers(self) -> None:
        self.send_header("Cache-Control", "no-store")
        super().end_headers()


if __name__ == "__main__":
    port, folder = sys.argv[1:]
    with ThreadingHTTPServer((LOOPBACK, int(port)), partial(_Uncached, directory=folder)) as server:
        server.serve_forever()
