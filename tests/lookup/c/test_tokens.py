import pytest

from pleatnet.lookup.c.tokens import END_OF_DIRECTIVE, tokenize_source


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{1, 22,3 ,\n4}", ["{", "1", ",", "22", ",", "3", ",", "4", "}"]),
        ("1, 2u, 3.5, 6e+7, a8,", ["1", ",", "2u", ",", "3.5", ",", "6e+7", ",", "a8", ","]),
        ("1, /* 2, */ 3,, 4 5,", ["1", ",", "3", ",", ",", "4", "5", ","]),
        (
            "#define A 1, 2,\n3,",
            ["#", "define", "A", "1", ",", "2", ",", END_OF_DIRECTIVE, "3", ","],
        ),
        ("1, # 2,\n", ["1", ",", "#", "2", ","]),
    ],
)
def test_a_list_of_integers_has_a_token_for_each_literal_and_comma(source, expected):
    assert tokenize_source(source).tokens == expected
