import doctest
import inspect
import re

import pytest

from windthrow import methods


@pytest.mark.parametrize("name", methods.__all__)
def test_the_docstring_example_passes(name):
    public_object = getattr(methods, name)
    (example,) = doctest.DocTestFinder(recurse=False).find(public_object)

    results = doctest.DocTestRunner().run(example)

    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("name", methods.__all__)
def test_the_docstring_lists_every_parameter(name):
    public_object = getattr(methods, name)
    arguments_section = inspect.getdoc(public_object).partition("Args:")[2].partition("\n\n")[0]
    entries = re.findall(r"^    (\w[\w, ]*):", arguments_section, re.MULTILINE)

    documented = {parameter for entry in entries for parameter in entry.split(", ")}

    assert documented == inspect.signature(public_object).parameters.keys()
