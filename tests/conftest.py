"""Fixtures that run a test on every model, and the two seams into the package's internals."""

import pytest
from every_model import CASES, FORMULA_CASES
from matplotlib import pyplot
from support import holders, panel


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(params=CASES, ids=str)
def each_way(request):
    """Every model, by formula and by arrays."""
    return request.param


@pytest.fixture(params=FORMULA_CASES, ids=str)
def each_model(request):
    """Every model, by formula."""
    return request.param


@pytest.fixture
def firms():
    """A small panel."""
    return panel(120, 4, firms=12)


@pytest.fixture
def thresholds(monkeypatch):
    """Set the package's constants by name, so that small data take the route of large data.

    ``thresholds(LARGEST_TABLE=100)`` holds until the test ends, in the module that defines the
    constant and in those that import it. Where several define it, name one first, as in
    ``thresholds("crossing", FEW_CELLS=10)``.
    """

    def set_constants(within="", /, **constants):
        for name, value in constants.items():
            for module in holders(name, within):
                monkeypatch.setattr(module, name, value)

    return set_constants


@pytest.fixture
def intercept(monkeypatch):
    """Route the calls of an internal function through a wrapper, to count them or spoil them.

    After ``intercept("follow", wrapper)``, ``follow(*args)`` runs ``wrapper(follow, *args)``.
    A method is named as ``"DaskRows.series"``, and ``within`` picks among modules.
    """

    def wrap(name, wrapper, within=""):
        class_name, _, function_name = name.rpartition(".")
        owners = holders(class_name or function_name, within)
        if class_name:
            owners = [getattr(owners[0], class_name)]
        original = getattr(owners[0], function_name)

        def wrapped(*args, **kwargs):
            return wrapper(original, *args, **kwargs)

        for owner in owners:
            monkeypatch.setattr(owner, function_name, wrapped)

    return wrap
