"""How long a line is, and whether its translation fits."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import pyphen

from txst.dubbing.config import Unit
from txst.dubbing.languages import Languages
from txst.dubbing.lines import Line
from txst.errors import UserError

TOLERANCE = 0.1
SHORT = 10  # characters; IWSLT counts a source this short as compliant
SYLLABLES_PER_DIGIT = 2

_WORD = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
_ENGLISH_SILENT = re.compile(
    r"(?<![aeiouy])(?<![^aeiouyl]l)e(?:'(?:s|d|ll))?$"  # made, but not table
    r"|(?<![aeiouytd])(?<![^aeiouylrw]l)(?<![^aeiouyr]r)ed$"  # walked, but not wanted
    r"|(?<![aeiouyscgxz])(?<![cs]h)(?<![^aeiouyl]l)es$"  # makes, but not places
    r"|(?<=[aeiouy][^aeiouy])e(?=ly$|ful|less$|ment|ness|thing|one$|body$|times?$|where$|how$|'(?:re|ve)$)"
    r"|(?<=[gq])ue(?=s?$)(?<!argue)|(?<=^ev)e(?=ry)|(?<=[aeiouy]'[rv])e$"
)
_ENGLISH_SPLIT = re.compile(
    r"(?<![cstgnl])i[aou]|[aeiouy]ing|(?<![gq])ua|iet|ie(?=r|st$)|idea|eo$|(?<![aeiouyr])n't$|sm$"
)


def syllables(text: str, language: str) -> int:
    words = sum(_word_syllables(word, language) for word in _WORD.findall(text.lower().replace("’", "'")))
    return words + SYLLABLES_PER_DIGIT * sum(map(str.isdigit, text))


def characters(text: str, language: str = "") -> int:
    return len("".join(text.split()))


def vowels(text: str, language: str = "") -> int:
    return sum(letter in "aeiou" for letter in unicodedata.normalize("NFD", text.lower()))


def consonants(text: str, language: str = "") -> int:
    return sum(map(str.isalpha, text)) - vowels(text)


MEASURES: dict[str, Callable[[str, str], int]] = {
    measure.__name__: measure for measure in (characters, syllables, vowels, consonants)
}


def is_length_compliant(source: str, output: str) -> bool:
    """IWSLT 2022's rule."""
    return (length := characters(source)) <= SHORT or 10 * abs(characters(output) - length) <= length


@dataclass(frozen=True)
class Fit:
    languages: Languages
    unit: Unit
    ratio: float  # source over target, of a line that fits perfectly

    def wanted(self, source: str) -> float:
        return MEASURES[self.unit](source, self.languages.source) / self.ratio

    def length(self, output: str) -> int:
        return MEASURES[self.unit](output, self.languages.target)

    def miss(self, source: str, output: str) -> float:
        return abs(self.length(output) - self.wanted(source))

    def holds(self, source: str, output: str) -> bool:
        """Whether the output's length is within 10% of the wanted one, or is the nearest whole number."""
        if self.unit == "characters" and characters(source) <= SHORT:
            return True
        return self.miss(source, output) <= max(0.5, TOLERANCE * self.wanted(source)) + 1e-9

    def passes(self, line: Line, output: str) -> bool:
        """An off-screen line needs no lip sync, and a line with no letters was not translated, so both pass."""
        return line.screen == "OFF" or not any(map(str.isalpha, line.source)) or self.holds(line.source, output)


@lru_cache(maxsize=2**16)
def _word_syllables(word: str, language: str) -> int:
    """Hyphenation leaves short first and last syllables attached, so two languages have rules of their own."""
    if language == "es":
        # Each strong or stressed vowel is a syllable; a run of weak ones alone is one.
        runs = re.findall(r"[aeiouáéíóúü]+", re.sub(r"(?<=[gq])u(?=[eiéí])", "", re.sub(r"y$", "i", word)))
        return max(1, sum(max(1, len(re.findall(r"[aeoáéíóú]", run))) for run in runs))
    if language == "en":
        runs = re.findall(r"[aeiouyéè]+", _ENGLISH_SILENT.sub("-", word))
        return max(1, len(runs) + len(_ENGLISH_SPLIT.findall(word)))
    return len(_hyphenator(language).positions(word)) + 1


@cache
def _hyphenator(language: str) -> pyphen.Pyphen:
    if not pyphen.language_fallback(language):
        raise UserError(f'Syllables cannot be counted in "{language}": Pyphen has no dictionary for it.')
    return pyphen.Pyphen(lang=language, left=1, right=1)
