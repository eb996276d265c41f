"""The content of a file of format 1, in the present format. Whatever is malformed is left for the reader to refuse."""

from typing import Any

_BODY_FIELDS = "prologue", "body", "then", "otherwise"


def from_format_1(content: Any) -> Any:
    """The content with its bodies in a table. Format 1 has each in its place."""
    if not isinstance(content, dict):
        return content
    bodies: list[Any] = []

    def entered(body: Any) -> int:
        bodies.append([owner(node) for node in body] if isinstance(body, list) else body)
        return len(bodies) - 1

    def owner(value: Any) -> Any:
        """An SDFG or a node, with positions in the table for its bodies."""
        if not isinstance(value, dict):
            return value
        changed: dict[str, Any] = {field: entered(value[field]) for field in _BODY_FIELDS if field in value}
        if isinstance(functions := value.get("functions"), list):
            changed["functions"] = [list(map(owner, pair)) if isinstance(pair, list) else pair for pair in functions]
        return value | changed

    return content | {"sdfg": owner(content.get("sdfg")), "bodies": bodies}
