"""Runs JavaScript in headless Chromium, on files that a server on this machine gives it."""

import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

PAGE = """<!doctype html><meta charset="utf-8"><link rel="icon" href="data:,"><body><script>
(async () => { %s })()
  .then((value) => ({ value }), (error) => ({ error: `${error}\\n${error.stack}` }))
  .then((answer) => fetch("/answer", { method: "POST", body: JSON.stringify(answer) }));
</script>"""
FLAGS = [
    *("--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),  # It refuses to start as root otherwise.
]


def evaluate(
    folder: Path,
    script: str,
    handler: type[SimpleHTTPRequestHandler] = SimpleHTTPRequestHandler,
    timeout: float = 1800,
) -> Any:
    """What `script` returns. It is the body of an async function, in a page of that folder."""
    answers: queue.Queue[bytes] = queue.Queue()

    def take_answer(request: SimpleHTTPRequestHandler) -> None:
        answers.put(request.rfile.read(int(request.headers["Content-Length"])))
        request.send_response(204)
        request.end_headers()

    methods = {"do_POST": take_answer, "log_message": lambda *_: None}
    answering = partial(type("Answering", (handler,), methods), directory=folder)
    (folder / "script.html").write_text(PAGE % script)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), answering) as server,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}/script.html"
        command = ["chromium", *FLAGS, f"--user-data-dir={profile}", address]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, process_group=0) as chromium:
            try:
                answer = json.loads(answers.get(timeout=timeout))
            finally:
                os.killpg(chromium.pid, signal.SIGKILL)
                server.shutdown()
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return answer.get("value")
