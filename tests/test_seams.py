"""A seam that missed its target would let a test pass without taking the route that it names."""

import pytest
from support import holders


def test_a_threshold_is_set_wherever_it_is_imported(thresholds):
    thresholds(SHARED_BYTES=7)
    assert len(modules := holders("SHARED_BYTES")) > 1
    assert {module.SHARED_BYTES for module in modules} == {7}


@pytest.mark.parametrize("name", ["NO_SUCH_CONSTANT", "__all__"], ids=["unknown", "ambiguous"])
def test_a_name_must_have_one_definition(thresholds, name):
    with pytest.raises(LookupError, match=name):
        thresholds(**{name: 1})
