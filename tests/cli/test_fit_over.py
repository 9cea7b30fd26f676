"""`ophunt fit --over` for a net's named dimension."""

import pytest
from onnx_models import node, save
from program import MIB, answer, ophunt, refusal

CARD = ("--memory", 1024 * MIB, "--context", 100 * MIB)


@pytest.fixture
def scores(tmp_path):
    """Its memory follows the square of the length."""
    nodes = [node("Transpose", "x", "t", perm=[0, 2, 1]), node("MatMul", "x t", "y")]
    return save(tmp_path, nodes, ["batch", "length", 8], {})


@pytest.mark.parametrize("step", [1, 64])
def test_the_largest_length_fits_and_the_next_does_not(scores, step):
    fit = answer("fit", scores, "--over", "length", "--step", step, *CARD, status=0)
    largest = fit["max_dim"]["value"]
    assert fit["max_dim"]["name"] == "length" and largest % step == 0
    assert 850 * MIB < 4 * largest**2 < 924 * MIB
    ophunt(scores, "--dim", f"length={largest}", *CARD, status=0)
    ophunt(scores, "--dim", f"length={largest + step}", *CARD, status=1)


def test_over_the_batch_is_the_usual_search(scores):
    words = ("fit", scores, "--dim", "length=1000", *CARD)
    largest = answer(*words)["max_batch"]
    assert answer(*words, "--over", "batch")["max_dim"] == {"name": "batch", "value": largest}


def test_a_dimension_that_is_not_there_and_a_missing_limit(scores):
    assert "did you mean 'length'" in refusal("fit", scores, "--over", "lenght", *CARD)
    assert "no input has a dimension" in refusal("fit", "small-convnet", "--over", "seq", *CARD)
    assert "--card" in refusal("fit", scores, "--over", "length")
