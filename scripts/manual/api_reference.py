"""An MkDocs hook that fills in a page with docstrings, from its `<!-- api MODULE -->` on.

It inspects the imported package, because many of the functions are made at import time.
"""

import importlib
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

LINE_LENGTH = 100
PARAMETER = re.compile(r"^(\w+(?:, \w+)*): ", re.MULTILINE)


class Shown:
    """A default value whose own repr would hold an address or a module's path."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text


def shown(default: Any) -> Any:
    if default is inspect.Parameter.empty or not re.search(r"[<]|dtype\(", repr(default)):
        return default
    return Shown(getattr(default, "__name__", None) or getattr(default, "name", "..."))


def signature_block(name: str, function: Callable[..., Any], takes_self: bool) -> str:
    """Without the annotations, most of which say only that an array-like will do."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return ""  # It is written in C.
    parameters = [
        each.replace(annotation=each.empty, default=shown(each.default))
        for each in signature.parameters.values()
    ][1 if takes_self else 0 :]
    text = f"{name}{inspect.Signature(parameters)}"
    return f"```python\n{textwrap.fill(text, LINE_LENGTH, subsequent_indent='    ')}\n```"


def description(item: Any) -> str:
    """Paragraphs of `name: meaning` become lists, and formulas keep their stars and brackets."""
    paragraphs = []
    for paragraph in inspect.cleandoc(item.__doc__ or "").split("\n\n"):
        if paragraph.startswith((" ", ">>>")):
            paragraphs.append(f"```python\n{textwrap.dedent(paragraph)}\n```")
            continue
        text = re.sub(
            r"(`[^`]*`)|[*\[<]",
            lambda found: found[1] or f"&#{ord(found[0])};",
            re.sub(r"\n +", " ", paragraph),
        )
        if first := PARAMETER.search(text):
            before, listed = text[: first.start()], text[first.start() :]
            text = before + "\n" + PARAMETER.sub(r"- `\1`: ", listed)
        paragraphs.append(text)
    return "\n\n".join(paragraphs)


def constructor(name: str, cls: type) -> str:
    """Nothing for an exception, whose constructor is written in C."""
    initialiser = inspect.getattr_static(cls, "__init__")
    if inspect.isfunction(initialiser):
        return signature_block(name, initialiser, takes_self=True)
    if inspect.isfunction(cls.__new__) and not inspect.getfullargspec(cls.__new__).varargs:
        return signature_block(name, cls.__new__, takes_self=True)
    return f"```python\n{name}()\n```" if initialiser is object.__init__ else ""


def members(cls: type, documented: list[type]) -> dict[str, Any]:
    """Its documented methods and properties, less those of a base class that has its own entry."""
    inherited = {name for base in cls.__mro__[1:] if base in documented for name in dir(base)}
    found = {}
    for name in dir(cls):
        if name.startswith("_") or name in inherited:
            continue
        owner = next(base for base in cls.__mro__ if name in vars(base))
        member = getattr(cls, name)
        is_method = callable(member) or isinstance(member, property)
        if owner.__module__.startswith("mindc") and is_method and member.__doc__:
            found[name] = member
    return found


def class_entry(name: str, cls: type, module: ModuleType, documented: list[type]) -> Iterator[str]:
    yield constructor(name, cls)
    bases = [f"A subclass of `{base.__name__}`." for base in cls.__mro__[1:] if base in documented]
    yield from (description(cls), *bases[:1])
    functions = []
    for member_name, member in members(cls, documented).items():
        function = getattr(module, member_name, None)
        if function is not None and function.__doc__ == member.__doc__:
            functions.append(f"[`{member_name}`](#{module.__name__}.{member_name})")
            continue
        yield f"#### `{name}.{member_name}` {{#{module.__name__}.{name}.{member_name}}}"
        if callable(member):
            is_static = isinstance(
                inspect.getattr_static(cls, member_name), staticmethod | classmethod
            )
            yield signature_block(member_name, member, takes_self=not is_static)
        # The docstring of a method in C starts with its signature.
        yield re.sub(rf"\A{member_name}\(.*\n*", "", description(member))
    if functions:
        yield f"These functions are also methods of `{name}`: {', '.join(functions)}."


def public_names(module: ModuleType) -> list[list[str]]:
    """All the names of each object, with its own name first."""
    groups: dict[int, list[str]] = {}
    for name in module.__all__:
        item = getattr(module, name)
        group = groups.setdefault(id(item), [])
        group.insert(0 if name == getattr(item, "__name__", None) else len(group), name)
    return sorted(groups.values(), key=lambda group: group[0].lower())


def module_reference(module: ModuleType) -> Iterator[str]:
    classes = [item for name in module.__all__ if inspect.isclass(item := getattr(module, name))]
    sections: dict[str, list[str]] = {"Classes": [], "Functions": [], "Constants": []}
    for name, *aliases in public_names(module):
        item = getattr(module, name)
        if inspect.ismodule(item):
            continue
        if not callable(item):
            sections["Constants"].append(f"- `{name}`")
            continue
        blocks = sections["Classes" if inspect.isclass(item) else "Functions"]
        blocks.append(f"### `{name}` {{#{module.__name__}.{name}}}")
        blocks += [f"Also named `{alias}`.\n{{#{module.__name__}.{alias}}}" for alias in aliases]
        if inspect.isclass(item):
            blocks += class_entry(name, item, module, classes)
        else:
            blocks += signature_block(name, item, takes_self=False), description(item)
    for title, blocks in sections.items():
        yield from (f"## {title}", *blocks) if blocks else ()


def on_page_markdown(markdown: str, **_: object) -> str:
    marker = re.search(r"<!-- api ([\w.]+) -->", markdown)
    if marker is None:
        return markdown
    blocks = module_reference(importlib.import_module(marker[1]))
    return markdown[: marker.start()] + "\n\n".join(blocks) + "\n"
