import pytest

from shoal import Categorical, Integer, ShoalError
from shoal.search.recipes import Recipe, Setting, pinned

SHARED = {"scaling": Setting(Categorical(["a", "b"]), "a")}
NET = Recipe("net", {"family": Setting.only("net"), "width": Setting(Integer(8, 64), 16, tuned=False), **SHARED})
RECIPES = [
    NET,
    Recipe("trees", {"family": Setting.only("trees"), "leaves": Setting(Integer(2, 64), 8), **SHARED}),
    Recipe("wide", NET.with_defaults({"width": 64}).settings),
]


@pytest.mark.parametrize(
    ("pins", "names"),
    [
        ({"scaling": "B"}, ["net", "trees", "wide"]),
        ({"family": "trees"}, ["trees"]),
        ({"width": "20..40"}, ["net", "wide"]),
        ({"width": "20"}, ["net"]),
        ({"width": "20", "leaves": "4"}, ["net", "trees"]),
    ],
)
def test_pins_keep_to_the_recipes_that_they_speak_of(pins, names):
    assert [recipe.name for recipe in pinned(RECIPES, pins)] == names


def test_a_range_lets_the_swarm_move_a_setting_that_it_would_leave():
    width = pinned(RECIPES, {"width": "20..40"})[0].settings["width"]
    assert (width.free, width.default, NET.settings["width"].free) == (True, 20, False)


@pytest.mark.parametrize(
    ("pins", "message"),
    [({"family": "tree"}, "Did you mean trees"), ({"leafs": "3"}, "Did you mean leaves"), ({"leaves": "1"}, "from 2")],
)
def test_a_wrong_pin_is_named(pins, message):
    with pytest.raises(ShoalError, match=message):
        pinned(RECIPES, pins)
