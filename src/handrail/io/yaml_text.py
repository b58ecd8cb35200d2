"""YAML as plain data: lists, dicts and text. No tag is obeyed, so nothing in a file is ever run."""

from typing import Any

from handrail.errors import InputError, require

MAX_NESTING = 50


def read_documents(text: str, extra: str) -> list[Any]:
    """The documents that are not empty. Numbers stay text, since YAML 1.1 would not read 5e-2 as one.

    Args:
        extra: the one to name if PyYAML is missing.
    """
    yaml = require("yaml", extra)
    base: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

    class Loader(base):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict:
            mapping = super().construct_mapping(node, deep)
            if len(mapping) < len(node.value):
                raise InputError(f"a key appears twice in the mapping at line {node.start_mark.line + 1}")
            return mapping

    try:
        depth = 0
        for event in yaml.parse(text, base):  # the compiled loader would overflow its stack
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_NESTING:
                raise InputError(f"it is nested more than {MAX_NESTING} deep")
        return [document for document in yaml.load_all(text, Loader) if document]
    except yaml.YAMLError as error:
        raise InputError(f"not YAML: {' '.join(str(error).split())}") from error
