import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from txst.data.names import display, fold
from txst.errors import UserError
from txst.style.names import Style
from txst.style.prompts.names import NameReader, StyleFinder
from txst.style.prompts.weights import MAX_PROMPT_CHARACTERS, weighted_parts

NAMES = [
    "Vincent van Gogh",
    "Paul Cézanne",
    "Paul Gauguin",
    "Pierre-Auguste Renoir",
    "Claude Monet",
    "Cracked",
    "葛飾北斎",
]
STYLES = [*(Style(name=name) for name in NAMES), Style(name="Domenikos Theotokopoulos", aliases=("El Greco",))]


def find(prompt):
    return [STYLES[index].name for index in StyleFinder(STYLES).find(prompt)]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Van Gogh", ["Vincent van Gogh"]),
        ("vincent_van_gogh", ["Vincent van Gogh"]),
        ("Vincent", ["Vincent van Gogh"]),
        ("CEZANNE", ["Paul Cézanne"]),
        (unicodedata.normalize("NFD", "Cézanne's"), ["Paul Cézanne"]),
        ("Renoir, Pierre-Auguste", ["Pierre-Auguste Renoir"]),
        ("a van on a bridge, painted by Monet", ["Claude Monet"]),
        ("el greco", ["Domenikos Theotokopoulos"]),
        ("Monet and Paul Gauguin", ["Claude Monet", "Paul Gauguin"]),
        ("a cracked texture", ["Cracked"]),
        ("葛飾北斎", ["葛飾北斎"]),
    ],
)
def test_prompts_find_their_styles(prompt, expected):
    assert find(prompt) == expected


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("Paul", "ambiguous: Paul Cézanne, Paul Gauguin"),
        ("Manet", "The nearest: Claude Monet"),
        ("Claude Lorrain", "No style matches"),
        ("Monet and Picasso", 'No style matches "picasso"'),
        ("Monet, Picasso", 'No style matches "picasso"'),
        ("", "No style matches"),
    ],
)
def test_unknown_and_ambiguous_names_are_errors(prompt, message):
    with pytest.raises(UserError, match=message):
        find(prompt)


def test_spellings_merge_and_people_do_not():
    assert {fold(name) for name in ("Paul_Cezanne", "paul-cézanne", "PAUL CÉZANNE", "Paul CÃ©zanne")} == {
        "paul cezanne"
    }
    assert display("joaquã\xadn-sorolla") == "Joaquín Sorolla"
    assert display("joão-vieira") == "João Vieira"
    different = ["ゴトウ", "コトウ", "Йосиф", "Иосиф", "कमल", "कोमल", "李白", "杜甫"]
    assert len({fold(name) for name in different}) == len(different)


@given(st.text(st.characters(categories=["L", "M", "N", "P", "Zs"]), max_size=30))
def test_composed_and_decomposed_names_are_one(name):
    assert fold(unicodedata.normalize("NFC", "x" + name)) == fold(unicodedata.normalize("NFD", "x" + name))


OPEN_STYLES = [
    *(style for style in STYLES if style.name != "Cracked"),
    Style(name="Cracked", kind="textures"),
    Style(name="Polka Dotted", kind="textures"),
    *(
        Style(name=name)
        for name in (
            "Clyfford Still",
            "Edvard Munch",
            "Gilbert and George",
            "Grant Wood",
            "Henri Rousseau",
            "Théodore Rousseau",
            "Leonardo da Vinci",
            "Pieter Bruegel the Elder",
        )
    ),
]


def named(prompt):
    return [OPEN_STYLES[index].name for index in NameReader(OPEN_STYLES).named(prompt)]


@pytest.mark.parametrize(
    ("expected", "prompts"),
    [
        (["Vincent van Gogh"], ["Van Gogh", "vincent_van_gogh", " GOGH! ", "Van Gogh's style", "a van Gogh painting"]),
        (["Claude Monet"], ["in the style of Monet", "a painting by Claude Monet", "Monet-style", "Monet, Claude"]),
        (["Claude Monet"], ["paint it like Monet, please", "à la Monet", "a Monet painting", "Monet and Monet"]),
        (["Edvard Munch"], ["Munch-like", "inspired by Munch"]),
        (["Paul Cézanne"], ["CEZANNE", unicodedata.normalize("NFD", "Cézanne")]),
        (["Domenikos Theotokopoulos"], ["el greco"]),
        (["Cracked"], ["cracked", "a cracked texture"]),
        (["Leonardo da Vinci"], ["Leonardo", "da Vinci"]),
        (["Pieter Bruegel the Elder"], ["Bruegel", "Pieter Bruegel", "Bruegel the Elder"]),
        (["葛飾北斎"], ["葛飾北斎"]),
        (["Claude Monet", "Edvard Munch"], ["Monet and Munch", "Monet, Munch", "in the style of Monet & Munch"]),
        (["Claude Monet", "Gilbert and George", "Cracked"], ["Monet, Gilbert and George, and cracked"]),
    ],
)
def test_an_open_model_takes_a_prompt_of_names_for_those_styles(expected, prompts):
    assert {prompt: named(prompt) for prompt in prompts} == dict.fromkeys(prompts, expected)


@pytest.mark.parametrize(
    "prompt",
    [
        "still life",
        "Van Gogh at night in blue",
        "cracked dry mud",
        "Monet and Picasso",
        "Monet, with warm light",
        "a watercolour by Monet",
        "Monet 🌸",
        "a wood texture",
        "a wood painting",
        "dotted",
        "the elder",
        "Claude",
        "Claude Lorrain",
        "Rousseau",
        "and",
    ],
)
def test_an_open_model_takes_anything_else_for_free_text(prompt):
    assert named(prompt) == []


def test_weights_are_read_in_the_longest_prompt_and_its_free_text_is_checked_once():
    text, asked = "sky: 1, " * (MAX_PROMPT_CHARACTERS // 8 - 3) + "rain", []
    parts = weighted_parts(f"{text}:2, Monet:3", lambda part: asked.append(part) or part != "Monet")
    assert (parts, asked) == ([(text, 2.0), ("Monet", 3.0)], ["sky"])


@pytest.mark.parametrize(("prompt", "meant"), [("Mnoet", ["Claude Monet"]), ("Mnote", [])])
def test_two_swapped_letters_are_one_typo(prompt, meant):
    assert [style.name for style in NameReader(OPEN_STYLES).near_misses(prompt, lambda word: False)] == meant
