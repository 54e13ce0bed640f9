"""The paper's study of a corpus: agreement on labels, length ratios by class, and whether text predicts the class."""

import warnings
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from txst.dubbing.data.corpus import class_counts
from txst.dubbing.languages import Languages
from txst.dubbing.lengths import MEASURES
from txst.dubbing.lines import SCREENS, Line, evenly_spaced, identity
from txst.errors import UserError

MAX_CLASSIFIED = 8000  # lines or words
MIN_PER_CLASS = 20
FOLDS = 5


def analyse(lines: Sequence[Line], languages: Languages) -> dict[str, Any]:
    groups = {screen: [line for line in lines if line.screen == screen] for screen in SCREENS}
    return {
        "lines": class_counts(lines),
        "unlabelled": sum(not line.labelled for line in lines),
        "model_labelled": sum(line.by_model for line in lines),
        "ratios": {screen: ratios(group, languages) for screen, group in groups.items() if group},
        "auc": separability(lines),
    }


def ratios(lines: Sequence[Line], languages: Languages) -> dict[str, dict[str, float]]:
    """The mean and deviation of source length over target length, by each measure."""
    measured = {name: length_ratios(lines, languages, name) for name in MEASURES}
    measured["duration"] = [line.duration_ratio for line in lines if line.duration_ratio]
    return {name: spread(values) for name, values in measured.items() if values}


def length_ratios(lines: Sequence[Line], languages: Languages, name: str) -> list[float]:
    measure = MEASURES[name]
    lengths = ((measure(line.source, languages.source), measure(line.target, languages.target)) for line in lines)
    return [source / target for source, target in lengths if source and target]


def spread(values: Sequence[float]) -> dict[str, float]:
    deviation = np.std(values, ddof=1) if len(values) > 1 else 0
    return {"mean": round(float(np.mean(values)), 4), "deviation": round(float(deviation), 4)}


def agreement(first: Sequence[Line], second: Sequence[Line], name: str) -> dict[str, Any]:
    """Cohen's κ on lines, and on the words of lines where both say which words are on screen."""
    waiting: dict[str, deque[Line]] = defaultdict(deque)
    for line in second:
        waiting[identity(line.source)].append(line)
    pairs = [(line, waiting[key].popleft()) for line in first if waiting[key := identity(line.source)]]
    if not pairs:
        raise UserError(f"{name} has none of the corpus's lines. It needs the same source text, with its own labels.")
    words = [
        (one, other)
        for pair in pairs
        if all(line.has_word_labels for line in pair) and len(pair[0].words) == len(pair[1].words)
        for (_, one), (_, other) in zip(pair[0].words, pair[1].words, strict=True)
    ]
    return {
        "lines": kappa([(one.screen, other.screen) for one, other in pairs]),
        "words": kappa(words),
        "compared": len(pairs),
        "model_labelled": sum(one.by_model or other.by_model for one, other in pairs),
        "unmatched": len(first) + len(second) - 2 * len(pairs),
    }


def kappa(pairs: Sequence[tuple[Any, Any]]) -> float | None:
    """None where it is undefined, as when both give every item the same label."""
    from sklearn.metrics import cohen_kappa_score

    if len({label for pair in pairs for label in pair}) < 2:
        return None
    return round(float(cohen_kappa_score(*zip(*pairs, strict=True))), 4)


def separability(lines: Sequence[Line]) -> dict[str, float | None]:
    """ROC AUC of a small network on character n-grams, for held-out lines and words. .5 is chance."""
    sample = evenly_spaced(lines, MAX_CLASSIFIED)
    screens, groups = [line.screen for line in sample], [identity(line.source) for line in sample]
    sides = {"source": [line.source for line in sample], "target": [line.target for line in sample]}
    words = [(*word, identity(line.source)) for line in sample if line.has_word_labels for word in line.words]
    texts, states, owners = zip(*evenly_spaced(words, MAX_CLASSIFIED), strict=True) if words else ((), (), ())
    return {
        **{name: _auc([texts], screens, groups) for name, texts in sides.items()},
        "both": _auc(list(sides.values()), screens, groups),
        "words": _auc([texts], states, owners),
    }


def _auc(sides: Sequence[Sequence[str]], labels: Sequence[Any], groups: Sequence[str]) -> float | None:
    """Each class against the others, averaged. None if fewer than two classes have enough examples."""
    if len(classes := [label for label, count in Counter(labels).items() if count >= MIN_PER_CLASS]) < 2:
        return None
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import GroupShuffleSplit
    from sklearn.neural_network import MLPClassifier

    if len(set(groups)) < FOLDS:
        return None
    hashing = HashingVectorizer(analyzer="char", ngram_range=(1, 3), n_features=2**11, lowercase=False)
    features, truth = hstack([hashing.transform(texts) for texts in sides]).tocsr(), np.array(labels)
    train, test = next(GroupShuffleSplit(test_size=1 / FOLDS, random_state=0).split(features, truth, groups))
    with warnings.catch_warnings(action="ignore"):  # it warns that it has not converged, but more epochs overfit
        network = MLPClassifier((32,), batch_size=32, max_iter=5, random_state=0).fit(features[train], truth[train])
    probabilities = dict(zip(network.classes_, network.predict_proba(features[test]).T, strict=False))
    scores = [
        roc_auc_score(truth[test] == label, probabilities[label])
        for label in classes
        if label in probabilities and 0 < np.mean(truth[test] == label) < 1
    ]
    return round(float(np.mean(scores)), 4) if scores else None
