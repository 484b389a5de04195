import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.errors import Refusal
from gridlite.formats.complex_text import parse_complexes, show_complexes
from gridlite.formats.config_text import parse_attributes, show_attributes
from gridlite.formats.quota_text import parse_quota_sets, show_quota_set
from gridlite.formats.share_tree_text import parse_share_tree, show_share_tree


def test_untidy_files():
    text = "global:\n# a note\n\n  a\t1 # why\nb x, \\ \n# z,\n   y\nc /bin/x#y\nd last \\"
    assert parse_attributes(text) == {"a": "1", "b": "x, y", "c": "/bin/x#y", "d": "last"}


@pytest.mark.parametrize(("text", "cause"), [("a 1\nb\n", "no value"), ("a 1\na 2", "more than")])
def test_a_refusal_names_the_line(text, cause):
    with pytest.raises(Refusal, match=cause) as caught:
        parse_attributes(text)
    assert caught.value.hint.startswith("line 2:")


def test_a_line_is_folded_only_beyond_80_columns():
    fits = "x" * 68 + ",a,b"
    assert show_attributes("userset", [("entries", fits, True)]) == f"entries {fits}"
    folded = show_attributes("userset", [("entries", fits + "c", True)])
    assert folded == "entries " + "x" * 68 + ", \\\n        a,bc"
    assert "\\" not in show_attributes("userset", [("entries", fits * 3, True)], folded=False)


@settings(derandomize=True)
@given(st.lists(st.text("ab,/=$", min_size=1, max_size=40), min_size=1, max_size=12))
def test_a_folded_command_reads_back_exactly(words):
    command = " ".join(words)
    assert parse_attributes(show_attributes("queue", [("prolog", command, False)])) == {
        "prolog": command
    }


def test_the_table_of_complexes():
    complexes = parse_complexes("slots s INT <= YES YES 1 1000\narch a RESTRING == YES NO NONE 0")
    text = show_complexes(complexes)
    assert (
        text.split("\n")[2]
        == "arch     a        RESTRING    ==    YES         NO         NONE    0"
    )
    assert parse_complexes(text) == complexes[::-1]
    with pytest.raises(Refusal, match="3 columns"):
        parse_complexes("gpu g INT")


def test_quota_sets():
    text = '{ name a\ndescription "x # y"\nlimit users {*} to slots=1\nlimit to slots=2 }\n'
    text += "{\nname b\n}"
    first, second = parse_quota_sets(text)
    assert first == {
        "name": "a",
        "description": '"x # y"',
        "limit": "users {*} to slots=1\nto slots=2",
    }
    assert second == {"name": "b"}
    assert parse_quota_sets(show_quota_set(first)) == [first]


@pytest.mark.parametrize("text", ["name a", "{\nname a", "{\n{", "}"])
def test_unbalanced_quota_sets(text):
    with pytest.raises(Refusal):
        parse_quota_sets(text)


def test_a_share_tree_is_numbered_afresh():
    tree = parse_share_tree("id=7\nname=Root\nchildnodes=9\nid=9\nname=p\ntype=1\nshares=5")
    assert tree == {"Root": ("0", "0"), "Root/p": ("1", "5")}
    assert "childnodes=1\nid=1\nname=p" in show_share_tree(tree)
    assert parse_share_tree(show_share_tree(tree)) == tree


@pytest.mark.parametrize("text", ["", "id=0\nname=a\nchildnodes=0", "id=0\nname=a\nid=1\nname=b"])
def test_a_share_tree_must_be_a_tree(text):
    with pytest.raises(Refusal, match="invalid share tree"):
        parse_share_tree(text)
