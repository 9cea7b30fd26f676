"""The card table, and finding a card by the name that people have for it."""

import pytest
from program import answer, refusal, unsanitized

MIB = 2**20


def card_named(name):
    return answer("small-convnet", "--card", name, "--no-remedies")["card"]


@pytest.mark.parametrize(
    ("printed", "name"),
    [
        ("NVIDIA RTX A400", "RTX A400"),
        ("NVIDIA GeForce RTX 4070", "RTX 4070"),
        ("NVIDIA GeForce RTX 4070 Ti SUPER", "RTX 4070 Ti SUPER"),
        ("NVIDIA GeForce RTX 4060 Laptop GPU", "RTX 4060 Laptop"),
        ("NVIDIA GeForce RTX 3060", "RTX 3060 12GB"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada"),
        ("Quadro RTX 6000", "Quadro RTX 6000"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000 Blackwell"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTX PRO 6000 Blackwell"),
        ("NVIDIA A100-SXM4-80GB", "A100 80GB"),
        ("NVIDIA A100 80GB PCIe", "A100 80GB"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", "H100 MIG 1g.10gb"),
        ("NVIDIA GH200 480GB", "GH200 96GB"),
        ("NVIDIA A10G", "A10G"),
        ("Tesla V100-SXM2-16GB", "Tesla V100 16GB"),
        ("p100", "Tesla P100 16GB"),
    ],
)
def test_names_as_nvidia_smi_prints_them(printed, name):
    assert card_named(printed)["name"] == name


@unsanitized
def test_every_card_is_found_by_its_name_and_its_key():
    cards = answer("cards")["cards"]
    for card in cards:
        assert {card_named(card[field])["name"] for field in ("name", "key")} == {card["name"]}
    assert [card["bytes"] for card in cards] == sorted(card["bytes"] for card in cards)


@pytest.mark.parametrize("typed", ["RTX A500", "RTX 4000", "GTX 1660", "RTX 3080 Laptop", "2050"])
def test_a_card_that_is_not_listed_is_not_taken_for_another(typed):
    assert "--memory" in refusal("small-convnet", "--card", typed)


def test_other_digits_are_not_taken_for_a_slip():
    assert "did you mean" not in refusal("small-convnet", "--card", "2050")


def test_a_name_of_several_cards_lists_them():
    message = refusal("small-convnet", "--card", "RTX 6000")
    assert "Quadro RTX 6000" in message and "RTX 6000 Ada" in message


# CUDA's lowest total in public logs.
@pytest.mark.parametrize(("name", "mib"), [("4090", 24080), ("3070", 7753), ("2080ti", 10825)])
def test_a_card_is_no_roomier_than_was_seen(name, mib):
    assert card_named(name)["bytes"] == mib * MIB


def test_an_estimate_is_no_roomier_than_a_card_of_the_same_total():
    assert card_named("5060")["bytes"] <= card_named("5070laptop")["bytes"] + 8 * MIB
    assert card_named("4060ti8gb")["bytes"] <= card_named("4060laptop")["bytes"]
