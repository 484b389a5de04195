import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.errors import Refusal
from gridlite.model.quotas import QuotaFilter, evaluate_formula, parse_rule, show_rule


def test_a_rule():
    rule = parse_rule("hosts { @big } users a, !b to slots=$num_proc*2, h_vmem = 4G", 3)
    assert rule.label == "3"
    assert rule.filters["users"] == QuotaFilter(("a",), ("b",), False, "a,!b")
    assert rule.filters["hosts"] == QuotaFilter(("@big",), (), True, "{@big}")
    assert show_rule(rule) == "users a,!b hosts {@big} to slots=$num_proc*2,h_vmem=4G"


@pytest.mark.parametrize(
    "text", ["", "to", "users a", "users {a to s=1", "groups a to s=1", "name 1 to s=1", "to s"]
)
def test_bad_rules(text):
    with pytest.raises(Refusal):
        parse_rule(text, 1)


@pytest.mark.parametrize(
    ("formula", "value"),
    [
        ("$num_proc*2-1", 7),
        ("1+0.5*$num_proc", 3),
        ("$unknown", None),
        ("$arch", None),
        ("4G", None),
    ],
)
def test_formulas(formula, value):
    assert evaluate_formula(formula, {"num_proc": 4.0, "arch": "lx"}) == value


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from(["users", "hosts", "name", "to", "a", "{*}", "!b", ","]), max_size=6)
)
def test_a_rule_that_parses_is_shown_as_the_same_rule(words):
    try:
        rule = parse_rule(" ".join(words) + " to slots=1", 1)
    except Refusal:
        return
    assert parse_rule(show_rule(rule), 1) == rule
