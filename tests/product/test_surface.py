"""surface.txt lists the names, flags and routes that the docs show. Running this file rewrites it."""

import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from urlseen.api.client.operation import operation
from urlseen.core.settings import Options
from urlseen_service.cli.main import main
from urlseen_service.http import openapi
from urlseen_service.http.app import all_routes

LISTED = Path(__file__).parent.parent / "surface.txt"
ROOT = LISTED.parent.parent
DOCS = "\n".join(path.read_text() for path in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")))
MODULES = ["urlseen", "urlseen.pages", "urlseen.records", "urlseen.scrapy", "urlseen.crawlee"]


def arguments(function):
    signature = inspect.signature(function)
    bare = [
        x.replace(annotation=x.empty, default=x.default if x.default is x.empty else ...)
        for x in signature.parameters.values()
        if x.name not in ("self", "cls")
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def fields(kind):
    """Return the fields of a msgspec struct, a named tuple or a data class."""
    places = ("__struct_fields__", "_fields", "__dataclass_fields__")
    return [field for place in places for field in getattr(kind, place, ())]


def members(path, kind):
    if issubclass(kind, Exception):
        yield f"{path}({', '.join(base.__name__ for base in kind.__bases__)})"
        return
    yield from (f"{path}.{field}" for field in fields(kind) if not field.startswith("_"))
    for name, member in inspect.getmembers(kind):
        member = member.plan if isinstance(member, operation) else member
        if inspect.isfunction(member) and not name.startswith("_"):
            yield f"{path}.{name}{arguments(member)}"
        elif isinstance(member, property) and not name.startswith("_"):
            yield f"{path}.{name}"


def python():
    import urlseen

    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            path, thing = f"{module.__name__}.{name}", getattr(module, name)
            # Scrapy calls its components, so their names are all that a project relies on.
            if module.__name__ == "urlseen.scrapy":
                yield path
            elif module.__name__ == "urlseen.crawlee":
                yield path + arguments(thing)
            elif inspect.isclass(thing):
                yield from members(path, thing)
            else:
                yield path + arguments(thing)
    for kind in (urlseen.Filter, urlseen.Client, urlseen.AsyncClient):
        yield f"urlseen.{kind.__name__}{arguments(kind)}"
    yield from (f"urlseen.Filter({setting}=)" for setting in Options.__annotations__)
    with urlseen.Client() as client:
        for part in ("queue", "hosts", "pages", "records"):
            yield from members(f"urlseen.Client.{part}", type(getattr(client, part)))


def commands(command=main, path="urlseen"):
    yield path, command
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            yield from commands(command.get_command(None, name), f"{path} {name}")


def flags():
    for path, command in commands():
        for parameter in command.params:
            is_flag = isinstance(parameter, click.Option)
            yield from (f"$ {path} {name if is_flag else name.upper()}" for name in parameter.opts)


def routes():
    for path, methods in openapi.describe(all_routes())["paths"].items():
        for method, described in methods.items():
            yield f"{method.upper()} {path}"
            yield from (f"{method.upper()} {path} {x['in']} {x['name']}" for x in described["parameters"])
    for route in all_routes():
        for label, kind in (("body", route.body_type), ("answer", route.answer_type)):
            yield from (
                f"{route.method} {route.path} {label} {x}" for x in getattr(kind, "__struct_fields__", ())
            )


def is_shown(line):
    name = re.split(r"[ .]", line.partition("(")[0])[-1]
    return re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", DOCS, re.IGNORECASE) is not None


def surface():
    return sorted(filter(is_shown, {*python(), *flags(), *routes()}))


def test_what_the_docs_show_is_the_listed_surface():
    """A line that goes or changes breaks programs, and needs its step in the changelog."""
    assert surface() == LISTED.read_text().splitlines()


def test_the_docs_show_every_flag():
    assert [line for line in flags() if " --" in line and not is_shown(line)] == []


@pytest.mark.parametrize(("path", "command"), list(commands()), ids=[path for path, _ in commands()])
def test_every_command_and_flag_is_explained(path, command):
    assert command.help
    assert [x.name for x in command.params if isinstance(x, click.Option) and not x.help] == []


def test_importing_the_filter_and_the_client_loads_nothing_heavy():
    code = "import sys, urlseen; urlseen.Client; urlseen.Filter(capacity=1); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "scipy", "scrapy", "redis", "aiohttp", "click"} & set(loaded.split())


if __name__ == "__main__":
    LISTED.write_text("\n".join(surface()) + "\n")
