"""XML as a tree whose elements know their lines."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from itertools import count
from typing import NoReturn
from xml.parsers import expat

from sojourn.document.item import NUMBER
from sojourn.errors import InputError, Place
from sojourn.files import PathLike, read_bytes

MAX_NESTING = 50
MAX_ELEMENTS = 1_000_000


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    place: Place
    children: list["Element"] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)

    def __getitem__(self, attribute: str) -> str:
        if attribute not in self.attributes:
            self.fail(f"this <{self.tag}> has no '{attribute}'")
        return self.attributes[attribute]

    def get(self, attribute: str, default: str = "") -> str:
        return self.attributes.get(attribute, "").strip() or default

    @property
    def text(self) -> str:
        return "".join(self.texts).strip()

    def all(self, *tags: str) -> Iterator["Element"]:
        """The descendants with these tags, in order, but none inside another."""
        for child in self.children:
            yield from [child] if child.tag in tags else child.all(*tags)

    def child(self, tag: str) -> "Element | None":
        return next((child for child in self.children if child.tag == tag), None)

    def point(self) -> tuple[float, float]:
        """Its x and y, or the origin. A net whose nodes lie on top of one another is laid out anew."""
        x, y = (float(text) if NUMBER.fullmatch(text := self.get(axis)) else 0.0 for axis in "xy")
        return (x, y) if math.isfinite(x + y) else (0.0, 0.0)

    def fail(self, message: str) -> NoReturn:
        raise InputError.at(self.place, message)


def read_xml(path: PathLike, named_at: Place | None = None) -> Element:
    parser = expat.ParserCreate()
    stack, counter = [Element("", {}, Place(str(path)))], count(1)

    def here() -> Place:
        return Place(str(path), parser.CurrentLineNumber)

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(stack) > MAX_NESTING:
            raise InputError.at(here(), f"elements are nested more than {MAX_NESTING} levels deep, which is the limit")
        if next(counter) > MAX_ELEMENTS:
            raise InputError.at(here(), f"more than {MAX_ELEMENTS:,} elements, which is the limit")
        stack[-1].children.append(element := Element(tag.rpartition(":")[2], attributes, here()))
        stack.append(element)

    def refuse(*_: object) -> None:
        raise InputError.at(here(), "the file declares XML entities or defaults, which are not read; write them out")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: stack.pop()
    parser.CharacterDataHandler = lambda text: stack[-1].texts.append(text)
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    data = read_bytes(path, named_at)
    try:
        parser.Parse(data, True)
    except InputError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise InputError.at(here(), f"this is not well-formed XML: {error}") from None
    return stack[0].children[0]


def tag(name: str, /, *content: str, **attributes: object) -> str:
    """An element around elements already written. In the names of attributes, _ stands for -."""
    written = "".join(f' {key.replace("_", "-")}="{escaped(str(value))}"' for key, value in attributes.items())
    if not content:
        return f"<{name}{written}/>"
    if len(content) == 1 and "\n" not in content[0] and len(content[0]) < 80:
        return f"<{name}{written}>{content[0]}</{name}>"
    return f"<{name}{written}>\n  " + "\n".join(content).replace("\n", "\n  ") + f"\n</{name}>"


def escaped(text: str) -> str:
    """XML cannot hold control characters even as references."""
    return escape("".join(character if character.isprintable() else " " for character in text))


def document(root: str) -> str:
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{root}\n'
