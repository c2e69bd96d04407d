"""Everything in docs/reference.md can be imported, and has a complete numpydoc page."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate

import econreg as er

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"
PATHS = re.findall(
    r"^\.\. auto(?:class|exception|function|module):: (\S+)", REFERENCE.read_text("utf-8"), re.M
)
# The checks on what a page says. Those on style are left out, and types come from annotations.
CHECKS = {
    "GL06",  # a section with an unknown title
    "GL08",  # no docstring
    "SS01",  # no summary
    "PR01",  # a parameter that is not documented
    "PR02",  # a documented parameter that does not exist
    "PR07",  # a parameter without a description
    "RT01",  # something is returned, and there is no Returns
    "EX01",  # no Examples
}


def is_ours(member):
    is_callable = inspect.isclass(member) or inspect.isfunction(member) or inspect.ismethod(member)
    return is_callable and member.__module__.startswith("econreg")


def public_callables(documented):
    """A function, a class with its public methods, or all of those that a module exports."""
    if inspect.ismodule(documented):
        for name in documented.__all__:
            yield from public_callables(getattr(documented, name))
    elif is_ours(documented):
        yield documented
        if inspect.isclass(documented):
            members = inspect.getmembers(documented, is_ours)
            yield from (member for name, member in members if not name.startswith("_"))


def is_built_by_users(kind):
    """Results and tables come from a fit, so the arguments of their constructors are private."""
    exported = kind.__name__ in er.__all__ and not issubclass(kind, Exception)
    return exported or kind.__module__.startswith(("econreg.models", "econreg.sklearn"))


def faults(documented):
    checks = CHECKS
    if inspect.isclass(documented) and not is_built_by_users(documented):
        checks = CHECKS - {"PR01"}
    errors = validate(get_doc_object(documented))["errors"]
    return [message for code, message in errors if code in checks]


@pytest.mark.parametrize("path", PATHS)
def test_a_path_can_be_imported(path):
    assert pkgutil.resolve_name(path).__name__.rpartition(".")[2] == path.rpartition(".")[2]


def test_every_export_is_in_the_reference():
    assert not {f"econreg.{name}" for name in er.__all__} - set(PATHS)


def test_every_page_is_complete():
    pages = {
        f"{found.__module__}.{found.__qualname__}": found
        for path in PATHS
        for found in public_callables(pkgutil.resolve_name(path))
    }
    assert "econreg.models.sparse.Lasso.fit" in pages
    report = [f"{name}: {fault}" for name, found in pages.items() for fault in faults(found)]
    assert not report, "\n".join(report)


def test_an_incomplete_page_is_noticed():
    def mean(values):
        """The mean.

        Parameters
        ----------
        numbers
            What to average.
        """
        return sum(values) / len(values)

    found = " ".join(faults(mean))
    assert all(word in found for word in ("'values'", "'numbers'", "Returns", "examples"))
