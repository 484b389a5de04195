import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.errors import Refusal
from gridlite.model.patterns import check, glob, is_pattern, matches


@pytest.mark.parametrize(
    ("expression", "accepted"),
    [
        ("lx-amd64", ["lx-amd64"]),
        ("(lx*|sol*)&*64*", ["lx-amd64", "sol-amd64"]),
        ("!lx-x86&!sol-amd64", ["lx-amd64", "a*"]),
        ("sol* | lx* & *86", ["lx-x86", "sol-amd64"]),
        ("lx-[a|x]??", ["lx-x86"]),
        ("a\\*", ["a*"]),
        ("!(*-*)", ["a*"]),
    ],
)
def test_expressions(expression, accepted):
    texts = ["lx-amd64", "lx-x86", "sol-amd64", "a*"]
    assert [text for text in texts if matches(expression, text)] == accepted


def test_letter_case_counts_unless_told_otherwise():
    assert not matches("NODE*", "node1")
    assert matches("NODE*", "node1", ignore_case=True)


def test_a_glob_has_no_operators():
    assert glob("a|b*", "a|bc")
    assert not glob("a|b*", "a")
    assert is_pattern("a|b")
    assert not is_pattern("all.q")


@pytest.mark.parametrize(
    "expression", ["a|", "&a", "(a", "a)", "()", "a* b", "(" * 40 + "a" + ")" * 40, "*" * 3000]
)
def test_malformed_and_oversized_expressions_are_refused(expression):
    with pytest.raises(Refusal):
        check(expression)


def test_the_refusal_gives_the_position():
    with pytest.raises(Refusal, match=r'position 2 of the expression "a\|"'):
        check("a|")


@pytest.mark.timeout(5)
def test_many_stars_do_not_backtrack():
    assert not matches("*a" * 200 + "b", "a" * 5000)


@settings(derandomize=True, max_examples=500)
@given(st.text("ab*?[]!&|()\\-^ ", max_size=10), st.text("ab-", max_size=4))
def test_negation_inverts_any_sound_expression(expression, text):
    glob(expression, text)
    try:
        check(expression + "|c")
        check(f"!({expression})")
    except Refusal:
        return
    if "\\" not in expression and is_pattern(expression):
        assert matches(f"!({expression})", text) != matches(expression, text)
