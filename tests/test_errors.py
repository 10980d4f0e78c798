import doctest

from windthrow import errors


def test_docstring_example_passes():
    assert tuple(doctest.testmod(errors)) == (0, 2)
