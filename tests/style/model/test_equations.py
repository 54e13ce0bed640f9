"""The paper's equations and every loss, against values worked out by hand or by loops over the definitions."""

import math

import numpy as np
import pytest
import torch

from txst.style.model.attention import KEY_WIDTH, StyleAttention
from txst.style.training import losses
from txst.style.training.stage2 import AVERAGE_OVER, MovingAverage


def tensor(*values, shape=None):
    made = torch.tensor(values, dtype=torch.float32)
    return made.view(shape) if shape else made


def blocks(rows, side):
    """A grey picture [1, 3, H, W] of flat squares."""
    return tensor(*rows).repeat_interleave(side, 0).repeat_interleave(side, 1).expand(1, 3, -1, -1)


def test_equation_1_equals_a_loop_over_pixels_and_tokens():
    torch.manual_seed(0)
    layer, content, code = (
        StyleAttention(channels=3, code_width=2, tokens=4),
        torch.randn(1, 3, 2, 3),
        torch.randn(1, 2),
    )

    def linear(part, x):
        return part.weight.detach().double().numpy() @ x + part.bias.detach().double().numpy()

    pixels, tokens = content[0].flatten(1).T.double().numpy(), linear(layer.to_tokens, code[0].numpy()).reshape(4, 3)
    pixels_bar, tokens_bar = ((rows - rows.mean(0)) / rows.std(0) for rows in (pixels, tokens))
    expected = []
    for pixel in pixels_bar:
        scores = [
            math.exp(linear(layer.query, pixel) @ linear(layer.key, t) / math.sqrt(KEY_WIDTH)) for t in tokens_bar
        ]
        attended = sum(
            score / sum(scores) * linear(layer.value, t) for score, t in zip(scores, tokens_bar, strict=True)
        )
        expected.append(tokens.std(0) * (pixel + attended) + tokens.mean(0))
    np.testing.assert_allclose(layer(content, code).detach()[0].flatten(1).T, expected, atol=1e-3)


def test_equation_2_equals_a_loop_over_positive_pairs():
    features, styles, anchors = np.random.default_rng(0).normal(size=(6, 4)), [0, 0, 0, 1, 1, 2], [0, 1, 3, 5]

    def weight(i, j):
        cosine = features[i] @ features[j] / np.linalg.norm(features[i]) / np.linalg.norm(features[j])
        return math.exp(cosine / 0.3)

    terms = [
        -math.log(weight(i, j) / sum(weight(i, k) for k in range(6) if k != i))
        for i in anchors
        for j in range(6)
        if j != i and styles[j] == styles[i]
    ]
    is_anchor = torch.tensor([i in anchors for i in range(6)])
    found = losses.contrastive(torch.tensor(features), torch.tensor(styles), is_anchor, 0.3)
    assert (len(terms), float(found)) == (5, pytest.approx(np.mean(terms), rel=1e-4))


STRIPE = tensor(1, -1, 1, -1, shape=(1, 1, 2, 2))
CASES = {
    # The picture moves by (3, 4) and the prompt by (0, 2): the cosine is 4/5.
    "directional": (lambda: losses.directional(tensor([4, 5]), tensor([1, 1]), tensor([7, 9]), tensor([7, 7])), 0.2),
    # The logits are (2, 0, 1) / 0.5, and the last is right.
    "retrieval": (
        lambda: losses.retrieval(tensor([2, 0]), tensor([1, 0], [0, 1], [0.5, 0.5]), torch.tensor([2]), 0.5),
        math.log(math.e**4 + 1 + math.e**2) - 2,
    ),
    # The differences are 1 and 3 spreads: (1 + 9) / 2, halved.
    "style": (lambda: losses.style(tensor([3, 2]), tensor([1, 0.5]), tensor(2, 0.5)), 2.5),
    "weighted style": (lambda: losses.style(tensor([2], [4]), tensor([0], [0]), tensor(1), tensor(1, 0.5)), 3),
    # Huber's loss of 0.5 and of 3: 0.125 and 2.5.
    "colour": (lambda: losses.colour(tensor([1, 3]), tensor([0, 0]), tensor(2, 1), tensor(2)), 2.625),
    # The photo's features 1, 3, 1, 3 have variance 1, and each is off by 3: 9, halved.
    "content": (lambda: losses.content({"a": 5 + STRIPE}, {"a": 2 + STRIPE}, ["a"]), 4.5),
    # One layer keeps its pattern and one inverts it, so 1 is lost on average: 1 + 8 * 0.5 ** 2.
    "structure": (
        lambda: losses.structure(
            {"a": 5 * blocks([[1, 0], [0, 0]], 2) + 1, "b": -STRIPE},
            {"a": blocks([[1, 0], [0, 0]], 2), "b": STRIPE},
            ["a", "b"],
            tensor(1),
        ),
        3,
    ),
    # Unrelated patterns lose all of the correlation: (0.8 * 0.5 / 0.3) ** 2 + 8 * 0.5 ** 2.
    "structure with a free share": (
        lambda: losses.structure({"a": 0 * STRIPE}, {"a": STRIPE}, ["a"], tensor(1), free=0.2),
        16 / 9 + 2,
    ),
    # The logits are 1 / 0.5 and 0 + 3, and the first is right.
    "signature": (
        lambda: losses.signature(tensor([1, 0]), tensor([1, 0], [0, 1]), torch.tensor([0]), 0.5, margin=3)[0],
        math.log(1 + math.e),
    ),
    "identity": (lambda: losses.identity(tensor(0.5, 0.1), tensor(0.2, 0.2)), 0.2),
    # The blocks differ by 0.4 and 0: a cast of 0.2, which costs half, and 0.2 around it.
    "outline": (lambda: losses.outline(blocks([[0.5, 0.1]], 8), blocks([[0.1, 0.1]], 8), tensor(1)), 0.3),
    # Both have deviation 0.45, so each block is at 0.45 / 0.5, with opposite signs.
    "light and shade": (lambda: losses.light_and_shade(blocks([[0, 0.9]], 4), blocks([[1, 0.1]], 4), tensor(1)), 1.8),
    "drift": (lambda: losses.drift(tensor(0.2, 0.9, shape=(2, 1, 1, 1)), torch.zeros(2, 1, 1, 1), tensor(1, 0)), 0.1),
    "critic's hinge": (lambda: losses.critic_hinge(tensor([2, 0.5]), tensor([-3, 1])), 0.25 + 1),
    "adversarial": (lambda: losses.adversarial(tensor([1, 3], [4, 4]), tensor(1, 0.5)), -2),
    # Style 7 is among the candidates twice, and has (1 + 3) / 8 of the probability.
    "attribution": (
        lambda: losses.attribution(tensor([1, 4, 3]).log(), torch.tensor([7]), torch.tensor([7, 8, 7])),
        math.log(2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_loss(name):
    loss, expected = CASES[name]
    assert float(loss()) == pytest.approx(expected, rel=1e-3)


def test_the_moving_average_is_a_mean_and_then_forgets():
    weight = torch.nn.Parameter(torch.tensor(100.0))
    average = MovingAverage([weight], steps=round(2 / AVERAGE_OVER))
    for step, value in enumerate((2.0, 4.0, 7.0), start=1):
        weight.data.fill_(value)
        average.update(step)
    average.adopt()
    assert weight.item() == ((2 + 4) / 2 + 7) / 2
