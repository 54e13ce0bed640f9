"""Exact and near duplicates, with a bounded amount of work for each image.

Locality-sensitive hashing puts similar sketches in one bucket. An image is compared only with images before it,
so a later delivery never changes what was decided about an earlier one.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np

from txst.style.curation.likeness import SKETCH_BYTES, DetailedImage, coarse_match

TABLES = 96
BITS = 16
BUCKET_REACH = 6  # an image is compared with at most this many earlier ones in each bucket
MIN_SKETCH_MATCH = 0.72
SURE_SKETCH_MATCH = 0.85  # skips the coarse match, which fine regular patterns fail
MIN_COARSE_MATCH = 0.55
COARSE_BATCH = 256
DETAILED_MATCHES = 2  # for each image, with its most similar candidates


def find_originals(
    digests: Sequence[str], sketches: Sequence[bytes], jpeg_at: Callable[[int], bytes]
) -> dict[int, int]:
    """Maps the index of each duplicate to that of its earliest copy."""
    first: dict[str, int] = {}
    for index, digest in enumerate(digests):
        first.setdefault(digest, index)
    originals = {index: first[digest] for index, digest in enumerate(digests) if first[digest] != index}
    distinct = list(first.values())
    detailed = lru_cache(maxsize=512)(lambda index: DetailedImage(jpeg_at(index)))
    for later, earlier in _promising_pairs([sketches[index] for index in distinct]):
        index = distinct[later]
        if index not in originals and detailed(index).matches(detailed(distinct[earlier])):
            originals[index] = distinct[earlier]
    for index in sorted(originals):
        originals[index] = originals.get(originals[index], originals[index])
    return originals


def _promising_pairs(sketches: Sequence[bytes]) -> Iterator[tuple[int, int]]:
    """Among 200,000 images most have a candidate by chance. A coarse match costs a thirtieth of a detailed one."""
    candidates = _candidates(sketches)
    while batch := list(islice(candidates, COARSE_BATCH)):
        agreements = coarse_match(
            [sketches[index] for index, _, _ in batch], [sketches[earlier] for _, earlier, _ in batch]
        )
        for (index, earlier, match), agreement in zip(batch, agreements, strict=True):
            if match >= SURE_SKETCH_MATCH or agreement >= MIN_COARSE_MATCH:
                yield index, earlier


def _candidates(sketches: Sequence[bytes]) -> Iterator[tuple[int, int, float]]:
    """(image, earlier image, how well their sketches match), each image's most similar first."""
    directions = b"".join(sketch[:SKETCH_BYTES] for sketch in sketches)
    unit = np.frombuffer(directions, np.int8).reshape(-1, SKETCH_BYTES).astype(np.float32)
    unit /= np.linalg.norm(unit, axis=1, keepdims=True) + 1e-6
    best = np.full((len(unit), DETAILED_MATCHES), -1)
    scores = np.full(best.shape, MIN_SKETCH_MATCH, np.float32)
    # RandomState, because its stream is frozen across NumPy's versions.
    for planes in np.random.RandomState(0).standard_normal((TABLES, SKETCH_BYTES, BITS)).astype(np.float32):
        buckets = np.packbits(unit @ planes > 0, axis=1).view(np.uint16)[:, 0]
        order = np.argsort(buckets, kind="stable")
        ordered, in_order = buckets[order], unit[order]
        for gap in range(1, BUCKET_REACH + 1):
            match = np.einsum("ij,ij->i", in_order[gap:], in_order[:-gap])
            near = np.flatnonzero((ordered[gap:] == ordered[:-gap]) & (match > MIN_SKETCH_MATCH))
            later, earlier, match = order[near + gap], order[near], match[near]
            worst = scores[later].argmin(1)
            better = (match > scores[later, worst]) & (best[later] != earlier[:, None]).all(1)
            best[later[better], worst[better]], scores[later[better], worst[better]] = earlier[better], match[better]
    for index in np.flatnonzero((best >= 0).any(1)).tolist():
        for slot in np.argsort(-scores[index]):
            if best[index, slot] >= 0:
                yield index, int(best[index, slot]), float(scores[index, slot])
