"""What is kept of JSON whose values vary: its members and their types."""

from typing import Any

_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}


def shape(value: Any) -> Any:
    """The first item of a list stands for the rest."""
    if isinstance(value, dict):
        return {name: shape(member) for name, member in value.items()}
    if isinstance(value, list):
        return {"[0]": shape(value[0])} if value else {}
    return _TYPES[type(value)]
