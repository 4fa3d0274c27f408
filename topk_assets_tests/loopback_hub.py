"""A small in-memory Hugging Face Hub on 127.0.0.1, for the real clients to talk to."""

import hashlib
import math
import re
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer
from types import SimpleNamespace

from topk_assets_tests.sources.hub_routes import Handler, Refusal


@dataclass
class Repo:
    id: str
    private: bool
    git_hash: str = "sha1"
    commits: dict = field(default_factory=dict)  # commit id -> {path: bytes}, oldest first
    titles: dict = field(default_factory=dict)  # path -> the title of its last commit
    refs: dict = field(default_factory=dict)  # branch or tag -> commit id

    @property
    def head(self):
        return self.refs["main"]

    @property
    def files(self):
        return self.commits[self.head]

    def commit(self, changes, branch="main", title="Upload files"):
        """Add a commit and return its id. A value is bytes, text, or None to delete the path."""
        files = {**self.commits[self.refs.get(branch, self.head)], **changes} if self.refs else {}
        self.refs[branch] = commit = hashlib.new(self.git_hash, uuid.uuid4().bytes).hexdigest()
        self.titles |= dict.fromkeys(changes, title)
        kept = {path: data for path, data in files.items() if data is not None}
        self.commits[commit] = {p: d.encode() if isinstance(d, str) else d for p, d in kept.items()}
        return commit

    def resolve(self, revision):
        commit = self.refs.get(revision or "main", revision)
        if commit not in self.commits:
            raise Refusal(404, "RevisionNotFound")
        return commit, self.commits[commit]


class LoopbackHub:
    def __init__(self):
        self.lock = threading.RLock()
        self.reset()
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        self.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def reset(self):
        self.repos, self.tokens, self.lfs, self.faults = {}, {}, {}, []
        self.log = []  # each has method, path, headers, status and sent (bytes of body)
        self.git_hash = "sha1"
        self.lists_xet_hashes = False  # as a Xet V2 repo does, though uploads stay those of LFS
        self.page_size = 1000
        self.clock = time.monotonic
        self.limit_rate()

    def limit_rate(self, *, api=1000, resolvers=5000, window=300):
        """Allow each user so many requests every `window` seconds, from now. As a free account."""
        self.quotas, self.window = {"api": api, "resolvers": resolvers}, window
        self.windows = {}  # (user, bucket) -> (when it ends, requests so far)

    def count_request(self, user, bucket):
        """Whether the request is within the quota, and the headers that say so."""
        now, quota = self.clock(), self.quotas[bucket]
        end, count = self.windows.get((user, bucket), (now, 0))
        if now >= end:
            end, count = now + self.window, 0
        self.windows[user, bucket] = end, count + 1
        return count < quota, {
            "RateLimit": f'"{bucket}";r={max(quota - count - 1, 0)};t={math.floor(end - now)}',
            "RateLimit-Policy": f'"fixed window";"{bucket}";q={quota};w={math.ceil(self.window)}',
        }

    def repo(self, repo_id, kind="dataset", private=False):
        """The repo, created with an empty first commit if it is new."""
        if (kind, repo_id) not in self.repos:
            self.repos[kind, repo_id] = Repo(repo_id, private, self.git_hash)
            self.repos[kind, repo_id].commit({})
        return self.repos[kind, repo_id]

    def commit(self, repo_id, changes, *, kind="dataset", private=False, branch="main"):
        return self.repo(repo_id, kind, private).commit(changes, branch)

    def add_token(self, user, role="write", orgs=()):
        """A token for the repos of `user` and `orgs`. Only the role "write" may write."""
        token = f"hf_{uuid.uuid4().hex}"
        self.tokens[token] = SimpleNamespace(name=user, role=role, owners=(user, *orgs))
        return token

    def inject(
        self, pattern, *, status=None, body=None, after=False, drop=False, run=None, times=1
    ):
        """Disturb the next `times` requests whose "METHOD /path" has a match for `pattern`.

        `run` is called first. `status` and `body` (bytes or JSON) replace the reply, `after` the
        request took effect if so asked. `drop` lets it take effect, then closes the connection
        halfway through the reply.
        """
        fault = {"status": status, "after": after, "drop": drop, "run": run, "times": times}
        self.faults.append(SimpleNamespace(pattern=pattern, body=body, **fault))

    def requests(self, pattern=""):
        return [entry for entry in self.log if re.search(pattern, f"{entry.method} {entry.path}")]

    def bytes_served(self, pattern="/resolve/"):
        return sum(entry.sent for entry in self.requests(pattern))
