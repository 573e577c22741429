"""An MkDocs hook for pages that are written to be read on a forge too.

A page may link to any file of the repository. Each such file becomes a page of the site, under
repository/, so that MkDocs checks those links and their anchors as it does the others.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[2]
CODE = r"```.*?```|`[^`\n]*`"
# Code is matched first, so that what only looks like a link inside it is passed over.
CODE_OR_LINK = re.compile(rf"{CODE}|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)\s]*)?\)", re.DOTALL)
LEXERS = {".c": "c", ".cc": "cpp", ".h": "cpp", ".mind": "mind", ".py": "python", ".sh": "sh"}


def linked_path(source: str, link: re.Match[str]) -> str:
    """Both paths start at the repository's root."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), link["path"]))


def site_path(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"repository/{path.removesuffix('.md')}.md"


def as_markdown(path: str) -> str:
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text
    return f"# {path}\n\n```{LEXERS.get(Path(path).suffix, 'text')}\n{text}```\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    pending = [f"docs/{file.src_uri}" for file in files.documentation_pages()]
    while pending:
        source = pending.pop()
        for link in CODE_OR_LINK.finditer(as_markdown(source)):
            if link["path"] is None:
                continue
            path = linked_path(source, link)
            if (ROOT / path).is_file() and site_path(path) not in files.src_uris:
                files.append(File.generated(config, site_path(path), content=as_markdown(path)))
                pending.append(path)
    return files


def on_page_markdown(markdown: str, page: Page, **_: object) -> str:
    here = page.file.src_uri
    is_outside = here.startswith("repository/")
    source = here.removeprefix("repository/") if is_outside else f"docs/{here}"

    def convert(found: re.Match[str]) -> str:
        if found[0].startswith("```"):
            # Pygments has no lexer for MIND, whose syntax is close to Rust's.
            return re.sub(r"\A```mind\n", "```rust\n", found[0])
        if found[0].startswith("`"):
            # A forge needs a bar escaped in a table's code, and MkDocs would show the backslash.
            return found[0].replace(r"\|", "|")
        target = posixpath.relpath(site_path(linked_path(source, found)), posixpath.dirname(here))
        return f"]({target}{found['anchor'] or ''})"

    return CODE_OR_LINK.sub(convert, markdown)
