"""Guessing which artists callers name that a model was not trained on, from the wording of their prompts."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from txst.data.names import PARTICLES, display, fold
from txst.style import vocabulary
from txst.style.config import TEST_PROMPTS
from txst.style.names import Style
from txst.style.prompts.names import NameReader

MAX_WORDS = 4
_SEPARATOR = re.compile(r"[,;+&/()]|:[\d. ]*|\b(?:and|plus|with|but)\b", re.IGNORECASE)
# After these, even words in lower case are taken for a name. "Lit by candles" shows why a plain "by" is not among them.
_SURE_CUE = re.compile(
    r"(?:\b(?:style|manner) of|\b[aà] la|(?:^|\b(?:painting|painted|drawn|drawing|art|artwork) )by) (.+)", re.IGNORECASE
)
_CUE = re.compile(r"\b(?:by|like) (.+)|^(?:in |an? )*(.+?)(?:['’]s)?[ -](?:style|inspired|esque)\b", re.IGNORECASE)
_END_OF_NAME = re.compile(r"['’]s\b.*| (?:in|at|on|for|from|please)\b.*|\W+$", re.IGNORECASE)
_NOT_A_NAMES_START = ("a", "an", "the", "my", "this", "old")
_OTHER_STYLES = "watercolor watercolour cubism pointillism cubist impressionist mosaic stained glass pop photo picture"
# The training vocabulary leaves out the names that a collection is likely to have, which callers ask for most.
_FAMOUS = (
    "Vincent van Gogh, Claude Monet, Pablo Picasso, Rembrandt, Leonardo da Vinci, Michelangelo, Caravaggio, Banksy, "
    "Johannes Vermeer, Paul Cezanne, Paul Gauguin, Edvard Munch, Henri Matisse, Salvador Dali, Frida Kahlo, "
    "Andy Warhol, Jackson Pollock, Edgar Degas, Pierre-Auguste Renoir, Katsushika Hokusai, Jean-Michel Basquiat"
).split(", ")


def missing_artists(prompts: Sequence[str], trained: Sequence[str]) -> list[list[str]]:
    """For each prompt. "picasso" alone counts too, once another prompt or txst's vocabulary shows that it is a name."""
    reader = NameReader([Style(name=name) for name in trained])
    parts = [[part.strip() for part in _SEPARATOR.split(prompt) if part.strip()] for prompt in prompts]
    named = [[name for part in own for name in _names_in(part)] for own in parts]
    spellings: dict[str, str] = {}
    for name in (*(name for own in named for name in own), *vocabulary.ARTISTS, *_FAMOUS):
        spellings.setdefault(fold(name), display(name))
    # A surname stands for the one full name that has it.
    full_names: dict[str, list[str]] = {}
    for key, name in spellings.items():
        words = key.split()
        for start in range(1, len(words)):
            full_names.setdefault(" ".join(words[start:]), []).append(name)
    spellings |= {key: names[0] for key, names in full_names.items() if len(names) == 1 and not _is_plain(key)}
    is_trained = cache(lambda name: bool(reader.named(name) or reader.near_misses(name, lambda _: False)))
    found = []
    for names, own in zip(named, parts, strict=True):
        meant = (spellings.get(fold(text)) for text in (*names, *own) if text.count(" ") < MAX_WORDS)
        found.append([name for name in dict.fromkeys(meant) if name and not is_trained(name)])
    return found


def _names_in(part: str) -> Iterator[str]:
    sure, cued = _SURE_CUE.search(part), _CUE.search(part)
    words = _END_OF_NAME.sub("", sure[1] if sure else (cued[1] or cued[2]) if cued else part).split()
    if not 0 < len(words) <= MAX_WORDS or words[0].lower() in _NOT_A_NAMES_START:
        return
    has_capitals = all(word[0].isupper() or word in PARTICLES for word in words) and words[-1][0].isupper()
    # With no cue, one capital may be only a sentence's first letter.
    if (sure or (has_capitals and (cued or len(words) > 1))) and not _is_plain(fold(name := " ".join(words))):
        yield name


def _is_plain(key: str) -> bool:
    """Whether it ends in a word for a medium, a colour or the like, as "Pop Art" does."""
    return key.rpartition(" ")[2] in _plain_words()


@cache
def _plain_words() -> frozenset[str]:
    lists = (vocabulary.MEDIA, vocabulary.MOVEMENTS, vocabulary.PALETTES, vocabulary.MOODS, vocabulary.MATERIALS)
    return frozenset(fold(" ".join((*sum(lists, ()), *TEST_PROMPTS, _OTHER_STYLES))).split())
