import random

import pytest

from gridlite.errors import Refusal
from gridlite.model.config.words import split_pairs
from gridlite.model.devices import Binding, parse_ids


@pytest.mark.parametrize(
    ("text", "ids"), [("2", "0 1"), ("2(a b)", "a b"), ("4(0-2,GPU-f0)", "0 1 2 GPU-f0"), ("0", "")]
)
def test_ids(text, ids):
    assert parse_ids(split_pairs(f"a=1,gpu={text} b=2")["gpu"]) == tuple(ids.split())


@pytest.mark.parametrize("text", ["2(0)", "2(0 0)", "1(0-999999999)", "1.5", "2(0 1", "99999"])
def test_ids_that_do_not_add_up_are_refused(text):
    with pytest.raises(Refusal):
        parse_ids(text)


def test_any_binding_is_refused_or_gives_only_free_cores():
    rng, parsed = random.Random(3), 0
    for _ in range(3000):
        pieces = rng.choices(
            [":0", ":1", ":2", ":0,1", ":1,3", ":slots", ",", ":99999"], k=rng.randrange(4)
        )
        text = rng.choice(["linear", "striding", "explicit", "env linear", "x"]) + "".join(pieces)
        busy = set(rng.sample(range(8), rng.randrange(8)))
        try:
            cores = Binding.parse(text).choose(2, 8, 2, busy)
        except Refusal:
            continue
        parsed += bool(cores)
        assert set(cores) <= set(range(8)) - busy
    assert parsed > 100
