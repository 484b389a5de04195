import pytest

from gridlite.errors import Refusal
from gridlite.model.hostnames import HostIndex, check_host_name

LONG = "n" * 70
HOSTS = HostIndex(["node1", "Big.lab.test", "twin.a.test", "twin.b.test", "10.0.0.1", LONG])


@pytest.mark.parametrize(
    ("typed", "host"),
    [
        ("NODE1", "node1"),
        ("node1.lab.test", "node1"),
        ("big", "Big.lab.test"),
        ("big.lab.test.", "Big.lab.test"),
        ("big.other.test", None),
        ("TWIN.b.test", "twin.b.test"),
        ("10", None),
        ("10.0.0.2", None),
        (LONG + ".lab.test", LONG),
    ],
)
def test_spellings(typed, host):
    assert HOSTS.resolve(typed) == host


def test_an_ambiguous_short_name_names_the_candidates():
    with pytest.raises(Refusal) as caught:
        HOSTS.resolve("twin")
    assert "twin.a.test or twin.b.test" in caught.value.hint
    assert HostIndex(["twin.a.test", "twin.b.test", "twin"]).resolve("TWIN") == "twin"


@pytest.mark.parametrize("name", ["", "..", "a/b", "-x", "a b", "a\n", "GLOBAL", "é", "n" * 254])
def test_what_cannot_be_a_host_name(name):
    with pytest.raises(Refusal):
        check_host_name(name)
