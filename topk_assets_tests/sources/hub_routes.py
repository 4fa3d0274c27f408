"""The HTTP side of the loopback Hub: the requests that the real clients make."""

import base64
import hashlib
import json
import re
import tempfile
from contextlib import suppress
from fnmatch import fnmatch
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlencode

import hf_xet
import yaml

from topk_assets.publish.cards import HUB_LICENSES

LFS_SUFFIXES = (".parquet", ".bin", ".gz", ".zst")
LICENSE_NAME_PATTERN = r"[a-z0-9.-]+"  # of `license_name`, which goes with `license: other`


class Refusal(Exception):
    def __init__(self, status, code="Refused", body=None):
        self.reply = status, body or {"error": code}, {"X-Error-Code": code}


def _check_card(text):
    header = re.match(r"\s*---\r?\n(.*?)\n---", text, re.DOTALL)
    try:
        fields = yaml.safe_load(header[1]) if header else None
    except yaml.YAMLError as error:
        raise _bad_card(f"Invalid YAML: {error}") from error
    fields = fields if isinstance(fields, dict) else {}
    licenses = fields.get("license", [])
    for license in licenses if isinstance(licenses, list) else [licenses]:
        if not (isinstance(license, str) and license in HUB_LICENSES):
            raise _bad_card(f'"license" must be one of the fixed ids, not {license!r}')
    name = fields.get("license_name", "absent")
    if not (isinstance(name, str) and re.fullmatch(LICENSE_NAME_PATTERN, name)):
        raise _bad_card(f'"license_name" must match {LICENSE_NAME_PATTERN}, not {name!r}')


def _bad_card(message):
    return Refusal(400, "InvalidCard", {"errors": [{"message": message}]})


def _xet_hash(data):
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return hf_xet.hash_files([file.name])[0].hash


def _describe(hub, path, data):
    blob_id = hashlib.new(hub.git_hash, b"blob %d\0%b" % (len(data), data)).hexdigest()
    entry = {"type": "file", "path": path, "size": len(data), "oid": blob_id}
    if path.endswith(LFS_SUFFIXES) and hub.lists_xet_hashes:
        pointer = hashlib.new(hub.git_hash, (xet := _xet_hash(data)).encode())
        entry |= {"oid": pointer.hexdigest(), "xetHash": xet}
    elif path.endswith(LFS_SUFFIXES):
        sha256 = hashlib.sha256(data).hexdigest()
        entry["lfs"] = {"oid": sha256, "size": len(data), "pointerSize": 130}
    return entry


def _content_id(hub, path, data):
    entry = _describe(hub, path, data)
    return entry.get("lfs", entry)["oid"]


def _entries(hub, files):
    folders = {path[: slash.start()] for path in files for slash in re.finditer("/", path)}
    entries = [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)]
    return entries + [_describe(hub, path, files[path]) for path in sorted(files)]


_API = r"/api/(?P<kind>model|dataset)s/(?P<id>[^/]+/[^/]+)"
_WEB = r"/(?:(?P<kind>dataset)s/)?(?P<id>[^/]+/[^/]+)"
_ROUTES = {
    r"GET /api/whoami-v2": "whoami",
    r"POST /api/repos/create": "create",
    r"POST /api/validate-yaml": "validate_yaml",
    r"PUT /lfs/(?P<oid>\w+)": "lfs_put",
    rf"GET {_API}/auth-check(?P<write>/write)?": "auth_check",
    rf"GET {_API}(?:/revision/(?P<rev>[^/]+))?": "info",
    rf"GET {_API}/tree/(?P<rev>[^/]+)(?:/(?P<path>.*))?": "tree",
    rf"POST {_API}/paths-info/(?P<rev>[^/]+)": "paths_info",
    rf"POST {_API}/preupload/(?P<rev>[^/]+)": "preupload",
    rf"POST {_API}/commit/(?P<rev>[^/]+)": "commit",
    rf"POST {_WEB}\.git/info/lfs/objects/batch": "lfs_batch",
    rf"(?:GET|HEAD) {_WEB}/resolve/(?P<rev>[^/]+)/(?P<path>.+)": "resolve",
}


class Handler(BaseHTTPRequestHandler):
    """A route takes the named groups of its pattern, and returns status, body and headers."""

    def respond(self):
        self.hub = hub = self.server.hub
        self.route, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.user = hub.tokens.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        with hub.lock:
            status, body, headers, drop = self.reply_within_quota(f"{self.command} {self.route}")
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            sent = b"" if self.command == "HEAD" else body[: len(body) // 2] if drop else body
            entry = {"method": self.command, "path": self.route, "headers": self.headers}
            hub.log.append(SimpleNamespace(**entry, status=status, sent=len(sent)))
        if drop and not sent:
            return
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        with suppress(ConnectionError):  # the client timed out and left
            self.end_headers()
            self.wfile.write(sent)

    do_GET = do_HEAD = do_POST = do_PUT = do_CONNECT = respond

    def log_message(self, *args):
        """`hub.log` has it all."""

    def reply_within_quota(self, line):
        if "/resolve/" not in line and not self.route.startswith("/api/"):
            return self.reply_with_faults(line)
        bucket = "api" if self.route.startswith("/api/") else "resolvers"
        is_allowed, limits = self.hub.count_request(self.user and self.user.name, bucket)
        if not is_allowed:
            return 429, {"error": "Rate limit reached"}, limits, False
        status, body, headers, drop = self.reply_with_faults(line)
        return status, body, headers | limits, drop

    def reply_with_faults(self, line):
        fault = next((f for f in self.hub.faults if f.times and re.search(f.pattern, line)), None)
        if fault is None:
            return *self.reply(line), False
        fault.times -= 1
        if fault.run:
            fault.run()
        reply = self.reply(line) if fault.after or not fault.status else None
        if fault.status:
            reply = Refusal(fault.status, "Injected", fault.body).reply
        return *reply, fault.drop

    def reply(self, line):
        for pattern, name in _ROUTES.items():
            if match := re.fullmatch(pattern, line):
                groups = {key: value and unquote(value) for key, value in match.groupdict().items()}
                try:
                    return getattr(self, name)(**groups)
                except Refusal as refusal:
                    return refusal.reply
        return Refusal(404, "NoSuchRoute").reply

    def find(self, kind, id, write=False):
        repo = self.hub.repos.get((kind or "model", id))
        is_owner = self.user and id.split("/")[0] in self.user.owners
        if repo is None or (repo.private and not is_owner):
            raise Refusal(404 if self.user else 401, "RepoNotFound")
        if write:
            self.check_may_write(id)
        return repo

    def check_may_write(self, id):
        if not (self.user and self.user.role == "write" and id.split("/")[0] in self.user.owners):
            raise Refusal(403 if self.user else 401)

    def repo_url(self, kind, id):
        return f"{self.hub.url}/{'datasets/' if kind == 'dataset' else ''}{id}"

    def accept(self):
        return 200, {}, {}

    def validate_yaml(self):
        _check_card(json.loads(self.body)["content"])
        return self.accept()

    def whoami(self):
        if not self.user:
            raise Refusal(401)
        auth = {"type": "access_token", "accessToken": {"role": self.user.role}}
        orgs = [{"name": org} for org in self.user.owners[1:]]
        return 200, {"name": self.user.name, "orgs": orgs, "auth": auth}, {}

    def create(self):
        asked = json.loads(self.body)
        owner = asked.get("organization") or (self.user and self.user.name)
        kind, id = asked.get("type", "model"), f"{owner}/{asked['name']}"
        self.check_may_write(id)
        status = 409 if (kind, id) in self.hub.repos else 200
        self.hub.repo(id, kind, private=asked.get("visibility") == "private")
        return status, {"url": self.repo_url(kind, id)}, {}

    def auth_check(self, kind, id, write):
        self.find(kind, id, write)
        return self.accept()

    def info(self, kind, id, rev):
        repo = self.find(kind, id)
        commit, files = repo.resolve(rev)
        siblings = [{"rfilename": path} for path in sorted(files)]
        return 200, {"id": id, "sha": commit, "private": repo.private, "siblings": siblings}, {}

    def tree(self, kind, id, rev, path):
        prefix = f"{path.rstrip('/')}/" if path else ""
        files = self.find(kind, id).resolve(rev)[1]
        entries = [entry for entry in _entries(self.hub, files) if entry["path"].startswith(prefix)]
        if prefix and not entries:
            raise Refusal(404, "EntryNotFound")
        if self.query.get("recursive", "").lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"][len(prefix) :]]
        if self.query.get("expand", "").lower() == "true":
            self.add_last_commits(kind, id, entries)
        stop = (start := int(self.query.get("cursor", 0))) + self.hub.page_size
        query = urlencode(self.query | {"cursor": stop})
        link = f'<{self.hub.url}{self.route}?{query}>; rel="next"'
        return 200, entries[start:stop], {"Link": link} if stop < len(entries) else {}

    def paths_info(self, kind, id, rev):
        asked = parse_qsl(self.body.decode())
        files = self.find(kind, id).resolve(rev)[1]
        entries = [each for each in _entries(self.hub, files) if ("paths", each["path"]) in asked]
        if dict(asked).get("expand", "").lower() == "true":
            self.add_last_commits(kind, id, entries)
        return 200, entries, {}

    def add_last_commits(self, kind, id, entries):
        for entry in entries:
            title = self.find(kind, id).titles.get(entry["path"], "")
            entry["lastCommit"] = {"id": "0" * 40, "title": title, "date": "2025-01-01T00:00:00Z"}

    def resolve(self, kind, id, rev, path):
        commit, files = self.find(kind, id).resolve(rev)
        if (data := files.get(path)) is None:
            raise Refusal(404, "EntryNotFound")
        headers = {"X-Repo-Commit": commit, "ETag": f'"{_content_id(self.hub, path, data)}"'}
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, data, headers
        first, last = int(span[1]), min(int(span[2] or len(data)), len(data) - 1)
        if first > last:
            raise Refusal(416)
        headers["Content-Range"] = f"bytes {first}-{last}/{len(data)}"
        return 206, data[first : last + 1], headers

    def preupload(self, kind, id, rev):
        asked, files = json.loads(self.body), self.find(kind, id, write=True).resolve(rev)[1]
        ignored = asked.get("gitIgnore", files.get(".gitignore", b"").decode()).split()
        replies = [
            {
                "path": (path := file["path"]),
                "uploadMode": "lfs" if path.endswith(LFS_SUFFIXES) else "regular",
                "shouldIgnore": any(fnmatch(path, pattern) for pattern in ignored),
                "oid": _content_id(self.hub, path, files[path]) if path in files else None,
            }
            for file in asked["files"]
        ]
        return 200, {"files": replies}, {}

    def lfs_batch(self, kind, id):
        self.find(kind, id, write=True)
        objects = json.loads(self.body)["objects"]
        for item in objects:
            if item["oid"] not in self.hub.lfs:
                item["actions"] = {"upload": {"href": f"{self.hub.url}/lfs/{item['oid']}"}}
        return 200, {"transfer": "basic", "objects": objects}, {}

    def lfs_put(self, oid):
        if hashlib.sha256(self.body).hexdigest() != oid:
            raise Refusal(400, "DigestMismatch")
        self.hub.lfs[oid] = self.body
        return self.accept()

    def commit(self, kind, id, rev):
        repo = self.find(kind, id, write=True)
        (parent, files), changes, title = repo.resolve(rev), {}, ""
        for line in map(json.loads, self.body.splitlines()):
            match line["key"], line["value"]:
                case "header", header if header.get("parentCommit", parent) != parent:
                    raise Refusal(412, "OutdatedParent")
                case "header", header:
                    title = header["summary"]
                case "file", {"path": path, "content": content}:
                    changes[path] = base64.b64decode(content)
                case "lfsFile", {"path": path, "oid": oid} if oid in self.hub.lfs:
                    changes[path] = self.hub.lfs[oid]
                case "deletedFile", {"path": path} if path in files:
                    changes[path] = None
                case "deletedFolder", {"path": path}:
                    changes |= {p: None for p in files if p.startswith(f"{path.rstrip('/')}/")}
                case _:
                    raise Refusal(404, "EntryNotFound")
        _check_card((changes.get("README.md") or b"").decode())
        commit = repo.commit(changes, rev, title)
        url = f"{self.repo_url(kind, id)}/commit/{commit}"
        return 200, {"commitOid": commit, "commitUrl": url}, {}
