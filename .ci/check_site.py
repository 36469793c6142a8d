"""Check the built site: it covers the public interface, links every page, and is self-contained."""

import inspect
import sys
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from types import ModuleType
from urllib.parse import urlsplit

import bayesmodels

ROOT = Path(__file__).resolve().parents[1]


class Page(HTMLParser):
    """A page's anchors, the targets in its navigation, and what a browser loads with it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.anchors, self.navigation, self.loads = set(), set(), set()
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if "id" in given:
            self.anchors.add(given["id"])
        if "src" in given:
            self.loads.add(given["src"])
        if tag == "link":
            self.loads.add(given["href"])
        if tag == "a" and "md-nav__link" in given.get("class", ""):
            self.navigation.add(given["href"].removeprefix("./"))


def public_names(module: ModuleType) -> Iterator[str]:
    """What `__all__` names, in modules too, with each class's methods and properties."""
    for name in module.__all__:
        value, path = getattr(module, name), f"{module.__name__}.{name}"
        yield path
        if inspect.ismodule(value):
            yield from public_names(value)
        elif inspect.isclass(value):
            for base in value.__mro__:
                if base.__module__.startswith("bayesmodels."):
                    for member, held in vars(base).items():
                        verb = inspect.isroutine(held) or isinstance(held, property)
                        if verb and not member.startswith("_"):
                            yield f"{path}.{member}"


if __name__ == "__main__":
    site, docs = ROOT / "site", ROOT / "docs"
    pages = {path.relative_to(site).as_posix(): Page(path) for path in site.rglob("*.html")}
    anchors = set().union(*(page.anchors for page in pages.values()))
    names = set(public_names(bayesmodels))
    faults = [f"{name} is missing from the reference in docs/api/" for name in names - anchors]
    for source in docs.rglob("*.md"):
        name = source.relative_to(docs)
        if name.with_suffix(".html").as_posix() not in pages["index.html"].navigation:
            faults.append(f"docs/{name} is missing from the nav of mkdocs.yml")
    for name, page in pages.items():
        faults += [f"{name} loads {url}" for url in page.loads if urlsplit(url).netloc]
    if faults:
        sys.exit("\n".join(sorted(faults)))
    print(f"site: {len(pages)} pages, with all {len(names)} public names")
