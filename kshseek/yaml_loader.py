"""Parsing YAML so that names keep their spelling, `1e-4` is a number, and a repeated key is an error."""

import re
from typing import Any

import yaml

from kshseek.errors import KshseekError

STRING_TAG = "tag:yaml.org,2002:str"
MERGE_TAG = "tag:yaml.org,2002:merge"


class _SettingsLoader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Check the keys as they are written, before merges add others."""
        node = super().compose_mapping_node(anchor)
        names = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if names.count(key.value) > 1:
                raise yaml.YAMLError(f"{key.value!r} is given twice")
            if key.tag != MERGE_TAG:
                key.tag = STRING_TAG
        return node

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        """Keep `007` as text, which YAML 1.1 reads as octal. A numeric setting still converts it."""
        return node.value if re.match(r"0\d", node.value) else self.construct_yaml_int(node)


_SettingsLoader.add_constructor("tag:yaml.org,2002:int", _SettingsLoader.construct_integer)
_SettingsLoader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"\d+(\.\d+)?[eE][-+]\d+$"), "0123456789")


def parse_yaml(text: str, origin: str) -> Any:
    """Parse `text`, or raise a `KshseekError` that names its `origin`."""
    try:
        return yaml.load(text, _SettingsLoader)
    except yaml.YAMLError as error:
        raise KshseekError(f"{origin} is not valid YAML: {error}") from None
