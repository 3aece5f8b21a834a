"""Servers on loopback that stand in for the Hub, a file host and a chat endpoint."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


@contextmanager
def serve_http(respond):
    """Yield the server's URL. `respond(request)` returns a status, a body (bytes, or a JSON value) and headers."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body, headers = respond(self)
            if not isinstance(body, bytes):
                body = json.dumps(body).encode()
                headers = headers | {"Content-Type": "application/json"}
            byte_range = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
            if status == 200 and byte_range:
                status = 206
                body = body[int(byte_range[1]) : int(byte_range[2] or len(body)) + 1]

            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = handle_request

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Hub:
    """The part of the Hub's protocol that `huggingface_hub`, `datasets` and `transformers` use to download."""

    ADVICE = "Access to this model is restricted. Visit its page to ask for access."
    ROUTE = re.compile(r"((?:datasets/)?[^/]+/[^/]+)(?:/(\w[\w-]*)/([^/]+)(?:/(.*))?)?")

    def __init__(self):
        self.commits = {}  # by repository, then by commit hash: the content of each file
        self.gated = set()

    def commit(self, repository, files, sha=None):
        """Add or replace files, and return the commit's hash. A data set's `repository` starts with "datasets/"."""
        history = self.commits.setdefault(repository, {})
        sha = sha or _hash_blob(f"{repository}{len(history)}".encode())
        history[sha] = next(reversed(history.values()), {}) | files
        return sha

    def __call__(self, request):
        path = unquote(urlsplit(request.path).path).removeprefix("/api").removeprefix("/models").strip("/")
        route = self.ROUTE.fullmatch(path)
        if not route or route[1] not in self.commits:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        repository, action, revision, file_path = route.groups("")
        history = self.commits[repository]
        sha = list(history)[-1] if revision in ("", "main") else revision
        if sha not in history:
            return 404, {}, {"X-Error-Code": "RevisionNotFound"}
        files = history[sha]

        if action == "resolve":
            if repository in self.gated:
                return 403, {}, {"X-Error-Code": "GatedRepo", "X-Error-Message": self.ADVICE}
            if file_path not in files:
                return 404, {}, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": sha}
            return 200, files[file_path], {"X-Repo-Commit": sha, "ETag": f'"{_hash_blob(files[file_path])}"'}
        if action == "paths-info":
            requested_paths = parse_qs(request.body.decode())["paths"]
            return 200, [entry for entry in _list_entries(files) if entry["path"] in requested_paths], {}
        if action == "tree":
            if not file_path and "recursive=true" in request.path.lower():
                return 200, _list_entries(files), {}
            return 200, [entry for entry in _list_entries(files) if _get_parent(entry["path"]) == file_path], {}
        siblings = [{"rfilename": name} for name in files]
        return 200, {"id": repository.removeprefix("datasets/"), "sha": sha, "siblings": siblings}, {}


def _list_entries(files):
    entries = [
        {"type": "file", "path": path, "size": len(data), "oid": _hash_blob(data)} for path, data in files.items()
    ]
    directories = set(map(_get_parent, files)) - {""}
    return entries + [{"type": "directory", "path": path, "oid": "0"} for path in directories]


def _hash_blob(data):
    return hashlib.sha1(data).hexdigest()


def _get_parent(path):
    return path.rpartition("/")[0]
