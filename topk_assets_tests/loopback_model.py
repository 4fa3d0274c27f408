"""An OpenAI-compatible server on a loopback port, whose replies a test decides."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def story_in(request):
    return re.search(r"<story>\n(.*)\n</story>", request["messages"][0]["content"], re.DOTALL)[1]


def without_strays(request):
    """The story with "it" for each word that the prompt lacks: a poor but faithful retelling."""
    words, names = map(str.split, request["messages"][0]["content"].split("\n\n")[1:3])
    known = {*words, *map(str.capitalize, words), *names[5:]}
    return re.sub(r"[\w'-]+", lambda w: w[0] if w[0] in known else "it", story_in(request))


def completion(text, finish="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}


class LoopbackModel(ThreadingHTTPServer):
    """`answer` gives a text, or a status with a body and headers."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answer, self.requests, self.keys = without_strays, [], set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.add(self.headers["Authorization"])
        answer = self.server.answer(request)
        status, body, headers = (200, completion(answer), {}) if isinstance(answer, str) else answer
        content = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with LoopbackModel() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
