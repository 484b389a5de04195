import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.errors import Refusal
from gridlite.model.units import parse_bool, parse_memory, parse_time, show_memory, show_time


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("1::1", 3601), ("1.5:00:00", 5400), ("00:00:60", 60), ("0x10", 16),
     ("infinity", math.inf)],
)  # fmt: skip
def test_times(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("4g", 4e9), ("4G", 4 << 30), ("1.5G", 3 << 29), ("Infinity", math.inf)],
)
def test_sizes(text, size):
    assert parse_memory(text) == size


@pytest.mark.parametrize(
    ("parse", "text", "advice"),
    [
        (parse_memory, "4GB", "write 4G"),
        (parse_memory, "512 MiB", "write 512M"),
        (parse_memory, "-1", "negative"),
        (parse_memory, "nan", "512M"),
        (parse_memory, "1_000", "512M"),
        (parse_memory, "", "512M"),
        (parse_time, "10:00", "write 10:00:00 for hours and minutes, or 0:10:00"),
        (parse_time, "1h", "write 1:00:00"),
        (parse_time, "90min", "write 1:30:00"),
        (parse_time, "2-12:00:00", "write 60:00:00"),
        (parse_time, "1:-5:00", "1:30:00"),
        (parse_time, "inf", "INFINITY"),
        (parse_bool, "yes", "TRUE or FALSE"),
    ],
)
def test_a_refusal_gives_the_spelling_that_works(parse, text, advice):
    with pytest.raises(Refusal) as caught:
        parse(text)
    assert advice in caught.value.hint


def test_showing():
    sizes = [0, 1023, 512 << 20, 3 << 29, math.inf]
    assert list(map(show_memory, sizes)) == ["0.000", "1023.000", "512.000M", "1.500G", "infinity"]
    assert list(map(show_time, [300, 90061, math.inf])) == ["00:05:00", "1:01:01:01", "infinity"]


@settings(derandomize=True, max_examples=300)
@given(st.text("0123456789:.-+exXkGhnaif _\u0663", max_size=12))
def test_any_text_is_a_number_or_a_refusal(text):
    for parse in parse_time, parse_memory:
        try:
            assert 0 <= parse(text) < math.inf
        except Refusal as refusal:
            assert refusal.hint


@settings(derandomize=True)
@given(st.integers(0, 86399), st.integers(0, 2**50))
def test_what_is_shown_parses(seconds, size):
    assert parse_time(show_time(seconds)) == seconds
    assert parse_memory(show_memory(size)) == pytest.approx(size, rel=1e-3)
