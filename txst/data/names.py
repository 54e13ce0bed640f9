"""Names as people type them: one key however a name is spelt, and one way to display it."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import ftfy

# Letters that Unicode does not decompose, but that people type without the stroke.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
PARTICLES = frozenset({"van", "von", "de", "da", "di", "del", "della", "der", "den", "du", "la", "le", "the", "y"})


def repair(name: str) -> str:
    """Undo UTF-8 read as Latin-1, also where the damage was lower-cased afterwards, as in ArtGAN's lists."""
    for candidate in (name, name.replace("ã", "Ã").replace("å", "Å")):
        if (fixed := ftfy.fix_encoding(candidate)) != candidate:
            return fixed
    return name


@lru_cache(maxsize=8192)
def fold(name: str) -> str:
    """The key by which names are compared: lower-case words without Latin accents.

    Marks on other scripts stay, because there they tell people apart (ゴトウ and コトウ, Йосиф and Иосиф).
    """
    letters: list[str] = []
    decomposed = unicodedata.normalize("NFKD", repair(unicodedata.normalize("NFC", name)))
    for character in decomposed.casefold().translate(_PLAIN_LETTERS):
        category = unicodedata.category(character)
        if category[0] == "M" and letters and letters[-1].isascii():
            continue
        if category != "Cf":
            letters.append(character if category[0] in "LNM" or category == "So" else " ")
    return " ".join(unicodedata.normalize("NFC", "".join(letters)).split()) or name.strip()


def display(name: str) -> str:
    """`vincent-van-gogh` and `Vincent_van_Gogh` are both shown as Vincent van Gogh."""
    name = unicodedata.normalize("NFC", repair(name)).replace("_", " ")
    if not (name.islower() or name.isupper()):
        return " ".join(name.split()) or name
    words = (name if " " in name else name.replace("-", " ")).lower().split()
    return " ".join(word if index and word in PARTICLES else word.title() for index, word in enumerate(words))


def best_spelling(spellings: Iterable[str]) -> str:
    """Of several spellings of one name, prefer mixed case, then accents."""
    return display(min(spellings, key=lambda name: (name.islower() or name.isupper(), name.isascii(), name)))
