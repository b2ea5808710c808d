"""Reads a YAML file of the Paladin framework, and keeps track of the keys that were used."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from yaml.constructor import ConstructorError
from yaml.scanner import ScannerError

from paladin_nb.core.errors import ConfigurationError, did_you_mean, nearest_name

T = TypeVar("T")

_MAX_BYTES = 1_000_000
_MAX_BRACKETS = 50
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_KINDS: dict[type, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    list: "a list",
    dict: "a section with keys",
}


def read_definition(path: Path) -> Section:
    """The file's one document. Only plain data is built, whatever tags the file has."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise ConfigurationError(f"{path.name} is over the limit of {_MAX_BYTES:,} bytes.")
        data = yaml.load(content, _PlainLoader)
    except OSError as error:
        raise ConfigurationError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        reason = ", ".join(filter(None, (error.context, error.problem)))
        raise ConfigurationError(f"{path.name}{line}: this is not plain YAML: {reason}.") from None
    except yaml.YAMLError:
        raise ConfigurationError(f"{path.name} is not plain text. Save it as UTF-8.") from None
    except (ValueError, KeyError, AttributeError):
        raise ConfigurationError(
            f"{path.name} has a value that cannot be read as its tag says."
        ) from None
    except RecursionError:
        raise ConfigurationError(f"{path.name} is nested too deeply.") from None
    if not isinstance(data, dict):
        raise ConfigurationError(f"{path.name} defines nothing. It needs keys such as name.")
    return Section(data, path)


class Section:
    """One mapping of a file. Its errors name the file and the key."""

    def __init__(self, data: dict[Any, Any], file: Path, place: str = "") -> None:
        self.file = file
        self._data, self._place = data, place
        self._read: set[str] = set()
        self._inner: list[Section] = []

    def __contains__(self, key: str) -> bool:
        return self._data.get(key) is not None

    def error(self, message: str) -> ConfigurationError:
        place = f", in {self._place.rstrip('.')}" if self._place else ""
        return ConfigurationError(f"{self.file.name}{place}: {message}")

    def raw(self, key: str) -> Any:
        self._read.add(key)
        return self._data.get(key)

    def get(self, key: str, kind: type[T]) -> T | None:
        value = self.raw(key)
        return None if value is None else self._as(kind, value, key)

    def require(self, key: str, kind: type[T]) -> T:
        if key not in self:
            raise self.error(f"{key} is missing.{self._misspelling(key)}")
        return self._as(kind, self.raw(key), key)

    def choice(self, key: str, *known: str) -> str:
        """One of `known`, in any letter case and with - or _."""
        word = self.require(key, str)
        if (plain := word.strip().lower().replace("-", "_")) not in known:
            hint = did_you_mean(word, known)
            raise self.error(f"{key} {word[:40]!r} is not one of {', '.join(known)}.{hint}")
        return plain

    def texts(self, key: str) -> list[str]:
        """A list of text. One text by itself counts as a list of one."""
        items = [value] if isinstance(value := self.raw(key), str) else self.get(key, list)
        return [self._as(str, item, key) for item in items or []]

    def section(self, key: str) -> Section:
        """The mapping under `key`, which is empty if the key is absent."""
        return self._child(self.get(key, dict) or {}, key)

    def sections(self, key: str) -> list[Section]:
        items = enumerate(self.get(key, list) or [])
        return [
            self._child(self._as(dict, item, f"{key}[{n}]"), f"{key}[{n}]") for n, item in items
        ]

    def unused(self) -> Iterator[str]:
        """The keys, here and below, that nothing has read."""
        yield from (f"{self._place}{key}" for key in self._data if key not in self._read)
        for section in self._inner:
            yield from section.unused()

    def _child(self, data: dict[Any, Any], key: str) -> Section:
        self._inner.append(Section(data, self.file, f"{self._place}{key}."))
        return self._inner[-1]

    def _misspelling(self, key: str) -> str:
        unread = [str(each) for each in self._data if each not in self._read and each != key]
        near = nearest_name(key, unread)
        return f" Is {near!r} a misspelling of it?" if near else ""

    def _as(self, kind: type[T], value: Any, key: str) -> T:
        if kind in (int, float) and isinstance(value, str):
            try:
                value = int(value) if kind is int else float(value)
            except ValueError:
                raise self.error(f"{key} must be {_KINDS[kind]}, not {value[:40]!r}.") from None
        if not isinstance(value, kind):
            raise self.error(f"{key} must be {_KINDS[kind]}.")
        return value


class _PlainLoader(yaml.SafeLoader):
    """Reads scalars as text, so a stop word NO is not False and a model 4.10 is not 4.1."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuses a repeated key, of which YAML would silently keep the last."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag not in _KEPT_TAGS:
                if key.value in seen:
                    problem = f"{key.value} is given twice"
                    raise ConstructorError(None, None, problem, key.start_mark)
                seen.add(key.value)
        return node

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:
        # The scanner's work grows with the square of this depth.
        if self.flow_level >= _MAX_BRACKETS:
            raise ScannerError(None, None, "it is nested too deeply", self.get_mark())
        super().fetch_flow_collection_start(TokenClass)
