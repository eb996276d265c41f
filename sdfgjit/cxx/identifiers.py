"""C++ identifiers for the IR's names."""

import re
import unicodedata


class Identifiers:
    """A table that gives each name its own identifier, the same one every time.

    An identifier starts with a letter and ends in one underscore, unlike any keyword, macro, built-in or C function.
    """

    def __init__(self) -> None:
        self._given: dict[str, str] = {}
        self._taken: set[str] = set()

    def __call__(self, name: str) -> str:
        if name not in self._given:
            stem = _stem(name)
            identifier, number = f"{stem}_", 1
            while identifier in self._taken:
                number += 1
                identifier = f"{stem}_{number}_"
            self._given[name] = identifier
            self._taken.add(identifier)
        return self._given[name]


def _stem(name: str) -> str:
    """Return a name's letters and digits in ASCII, with one underscore for each gap between them."""
    spelled = "".join(map(_spell, unicodedata.normalize("NFKD", name)))
    stem = "_".join(re.findall("[A-Za-z0-9]+", spelled))
    return stem if stem[:1].isalpha() else f"v{stem}"


def _spell(character: str) -> str:
    """Return a character in ASCII: a Greek letter by its name, an accent as nothing, any other by its code point."""
    if character.isascii():
        return character
    if unicodedata.combining(character):
        return ""
    if greek := re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, "")):
        return f" {greek[2].lower() if greek[1] == 'SMALL' else greek[2].title()} "
    return f" u{ord(character):04x} "
