"""Trains the digit classifier, and serves a page that runs it in WebAssembly."""

import argparse
import re
import shutil
import subprocess
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"


def make_site(folder: Path, mindc: Path, web: Path) -> None:
    """Fills the folder with the page, the runtime, the model file and the native executable."""
    subprocess.run([HERE.parent / "digits/demo.sh", mindc, folder], check=True)
    subprocess.run([mindc, "--emit=model", "classify.mind"], cwd=folder, check=True)
    shutil.copytree(web, folder, dirs_exist_ok=True)
    for name in "index.html", "digits.js":
        shutil.copy(HERE / name, folder)


class Handler(SimpleHTTPRequestHandler):
    """Serves files, and the hash that the native executable gives for /native?pixels=0,16,..."""

    def do_GET(self) -> None:
        asked = re.fullmatch(r"/native\?pixels=((?:[0-9]{1,2},){63}[0-9]{1,2})", self.path)
        if not asked:
            return super().do_GET()
        command = [f"{self.directory}/classify", "--hash", f"--input=[[{asked[1]}]]"]
        digest = subprocess.check_output(command).strip()
        self.send_response(200)
        self.send_header("Content-Length", str(len(digest)))
        self.end_headers()
        self.wfile.write(digest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    port = parser.parse_args().port
    folder = BUILD / "browser-demo"
    make_site(folder, BUILD / "bin/mindc", BUILD / "platforms/wasm/web")
    with ThreadingHTTPServer(("127.0.0.1", port), partial(Handler, directory=folder)) as server:
        print(f"\nOpen http://localhost:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
