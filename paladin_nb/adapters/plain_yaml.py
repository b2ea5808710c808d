"""A safe YAML loader that leaves every value as it was typed."""

from typing import Any, ClassVar

import yaml
from yaml.constructor import ConstructorError
from yaml.scanner import ScannerError

_KEPT = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")
_MAX_BRACKETS = 50


class PlainLoader(yaml.SafeLoader):
    """Reads scalars as text, so a stop word NO is not False and a model 4.10 is not 4.1."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuses a repeated key, of which YAML would silently keep the last."""
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag not in _KEPT:
                if key.value in seen:
                    raise ConstructorError(
                        None, None, f"{key.value} is given twice", key.start_mark
                    )
                seen.add(key.value)
        return node

    def fetch_flow_collection_start(self, TokenClass: Any) -> None:
        # The scanner's work grows with the square of this depth.
        if self.flow_level >= _MAX_BRACKETS:
            raise ScannerError(None, None, "it is nested too deeply", self.get_mark())
        super().fetch_flow_collection_start(TokenClass)
