"""Reading fields of a notebook's JSON, where any value may have the wrong type."""

from typing import Any


def as_text(value: object) -> str:
    """Notebooks store text as one string, or as a list of lines."""
    if isinstance(value, list):
        return "".join(line for line in value if isinstance(line, str))
    return value if isinstance(value, str) else ""


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
