"""A 5-gram language model with interpolated Kneser-Ney smoothing, for the paper's measure of naturalness."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator

ORDER = 5
DISCOUNT = 0.75

Gram = tuple[str, ...]


class NgramModel:
    def __init__(self, sentences: Iterable[str]) -> None:
        level = Counter(gram for sentence in sentences for gram in _grams(sentence))
        self.counts: dict[Gram, int] = {}
        for _ in range(ORDER):  # the lower orders use continuation counts
            self.counts |= level
            level = Counter(gram[1:] for gram in level)
        self.totals, self.followers = Counter[Gram](), Counter[Gram]()
        for gram, count in self.counts.items():
            self.totals[gram[:-1]] += count
            self.followers[gram[:-1]] += 1

    def probability(self, gram: Gram) -> float:
        """The probability of the n-gram's last word given the others. All unknown words share one unigram slot."""
        probability = 1 / (self.followers[()] + 1)
        for start in reversed(range(len(gram))):
            if total := self.totals[context := gram[start:-1]]:
                discounted = max(0, self.counts.get(gram[start:], 0) - DISCOUNT)
                probability = (discounted + DISCOUNT * self.followers[context] * probability) / total
        return probability

    def perplexity(self, sentences: Iterable[str]) -> float:
        logs = [math.log(self.probability(gram)) for sentence in sentences for gram in _grams(sentence)]
        return math.exp(-sum(logs) / len(logs))


def _grams(sentence: str) -> Iterator[Gram]:
    words = ["<s>"] * (ORDER - 1) + re.findall(r"\w+|[^\w\s]", sentence.lower()) + ["</s>"]
    return (tuple(words[start : start + ORDER]) for start in range(len(words) - ORDER + 1))
