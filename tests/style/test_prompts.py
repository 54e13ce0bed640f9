import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from txst import Stylizer
from txst.data.names import display, fold
from txst.errors import UserError
from txst.style.names import Style
from txst.style.prompts.names import NameReader, StyleFinder
from txst.style.prompts.notations import parts_of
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


def parts(prompt):
    names = NameReader(OPEN_STYLES)
    return dict(parts_of(prompt, names.is_name, lambda text: not names.is_name(text)))


@pytest.mark.parametrize(
    ("expected", "prompts"),
    [
        (
            {"Monet": 1.8, "Munch": 0.2},
            ["(Monet:1.8), (Munch:0.2)", "(Monet: 1.8) (Munch:.2)", "(Monet)1.8 (Munch)0.2"],
        ),
        ({"Monet": 1.8, "pop art": 1}, ["(Monet:1.8), pop art", "pop art and ((Monet:1.8))", "Monet::1.8 pop art"]),
        ({"Monet": 9, "Van Gogh": 1}, ["Monet::9 Van Gogh::1", "Van Gogh:: Monet::9", "Monet :: 9, Van Gogh :: 1"]),
        ({"Monet": 9, "Munch": 1}, ["Monet:9 Munch:1", "Monet=9, Munch=1", "9 parts Monet, 1 part Munch"]),
        (
            {"Monet": 9, "Munch": 1},
            ["Monet:9|Munch:1", "Monet (9), Munch (1)", "9*Monet + 1*Munch", "Monet x9 Munch x1"],
        ),
        ({"Monet": 90, "Van Gogh": 10}, ["90% Monet, 10% Van Gogh", "a mix of 90 % Monet and 10 % Van Gogh."]),
        (
            {"Monet": 90, "pop art": 10},
            ["90% Monet 10% pop art", "Monet 90%, pop art (10%)", "Monet: 90%; pop art: 10%"],
        ),
        ({"Monet": 1}, ["Monet, not Munch", "Monet but not Munch or Van Gogh", "not Munch but Monet", "Monet -Munch"]),
        ({"Monet": 1}, ["Monet --no Munch", "Monet without Munch", "Monet (not Munch)", "Monet, NOT Munch."]),
        ({"pop art": 9, "Monet": 1}, ["pop art:9 Monet:1", "pop art:9, not Munch, Monet:1"]),
        ({"Monet": 1.5, "Munch": 2}, ["Monet:1,5, Munch:2", "Monet:1.5, Munch:2, not Van Gogh"]),
    ],
)
def test_weights_in_other_notations_are_read_as_meant(expected, prompts):
    assert {prompt: parts(prompt) for prompt in prompts} == dict.fromkeys(prompts, expected)


@pytest.mark.parametrize(
    "prompt",
    ["100% cotton", "2 cats and 3 dogs", "20% more light, 10% less noise", "a street with no people", "sea (16:9)"],
)
def test_numbers_and_negations_in_a_text_stay_in_it(prompt):
    assert parts(prompt) == {prompt: 1}


def test_what_is_not_read_as_a_weight_gets_a_remark(exported):
    stylizer = Stylizer.load(exported)
    for prompt in ("Red and Blue, 70/30", "((Red)), Blue", "mostly Red, a little Blue", "Red, Blue:2", "90% Red, Blue"):
        assert "proportions were not read" in stylizer.remarks(prompt)[0], prompt
    for prompt in ("not Blue", "Red, not Van Gogh", {"Red, not Blue": 1}):
        assert "can be subtracted" in stylizer.remarks(prompt)[0]
    assert stylizer.remarks(["Red and Blue", "Red in 1890", "Red, no people", "90% Red, 10% Blue"]) == []
    assert (stylizer.embed("Red::9 Blue::1") == stylizer.embed({"Red": 9, "Blue": 1})).all()
    assert (stylizer.embed("Red, not Blue") == stylizer.embed("Red")).all()


def test_a_title_is_no_surname():
    assert NameReader([Style(name="Henry Moore OM CH")]).named("Moore") == [0]
