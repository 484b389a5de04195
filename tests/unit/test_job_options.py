import contextlib
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.errors import Refusal
from gridlite.gdi.checking import parse
from gridlite.gdi.frames import pack, unpack
from gridlite.gdi.requests import Submit
from gridlite_cli.qsub import FLAGS
from gridlite_cli.submission.request import Request
from gridlite_cli.submission.sources import Reader, split_words
from gridlite_cli.submission.values import QUOTED_COMMA

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400)


def read(script):
    request = Request("qsub", FLAGS, {"HERE": "mine"})
    request.apply(Reader("qsub", FLAGS, FLAGS).directives(script, "#$", "script"))
    return request


@pytest.mark.parametrize(
    "line, fields",
    [
        ("-l h_rt=1,a=lx* -l h_rt=2", {"hard_resources": [("a", "lx*"), ("h_rt", "2")]}),
        ("-soft -l b", {"soft_resources": [("b", "TRUE")]}),
        ("-l 'a=1 b=2'", {"hard_resources": [("a", "1"), ("b", "2")]}),
        ("-l 'h=!(x | y)'", {"hard_resources": [("h", "!(x | y)")]}),
        ("-pe mpi -4,8,16-", {"pe": "mpi", "slot_ranges": [(1, 4), (8, 8), (16, 9_999_999)]}),
        ("-t 9-3:2 -tc 2", {"array": (3, 9, 2), "task_concurrency": 2}),
        ("-o n1:a,/b:c -e :d", {"stdout": [("n1", "a"), ("", "/b:c")], "stderr": [("", "d")]}),
        ("-q a,b -q b,c -m e -m b", {"hard_queues": ["a", "b", "c"], "mail_events": "be"}),
        ("-N first -clear -j YES # it's a comment", {"merge_streams": True}),
    ],
)  # fmt: skip
def test_directives(line, fields):
    assert read(f"#$ {line}\n".encode()).changes() == fields


def test_variables():
    request = read(b"""#$ -v HERE,GONE,A=1=2,B="x,y" -v "C=1,D=2" -v "E='p,q'" """)
    expected = {"HERE": "mine", "GONE": "", "A": "1=2", "B": "x,y", "C": "1", "D": "2", "E": "p,q"}
    assert request.variables == expected


@seeded
@given(st.lists(st.text(st.characters(exclude_characters="\0"), max_size=8)))
def test_quoted_words_come_back_as_they_were(words):
    found = split_words(shlex.join(words))
    assert [word.replace(QUOTED_COMMA, ",") for word in found] == words


values = st.text("0123456789-:,.=yn ab'\"#/\xb2\u0661", max_size=13)
options = st.lists(st.tuples(st.sampled_from(sorted(FLAGS.keys() - {"-@"})), values), max_size=3)


@seeded
@given(options)
def test_any_options_give_a_request_or_a_refusal(pairs):
    script = "".join(f"#$ {flag} {value}\n" for flag, value in pairs).encode()
    with contextlib.suppress(Refusal):
        request = read(script)
        request.fields.setdefault("name", "job")
        assert parse(Submit, unpack(pack(request.submission("host")))).spec.environment


@pytest.mark.parametrize("ending", [b"\r\n", b"\r"])
def test_line_endings_and_a_byte_order_mark_change_nothing(ending):
    clean = b"#$ -N one\n\n#$\t-l a=1\n#$ -o last"
    assert read(b"\xef\xbb\xbf" + clean.replace(b"\n", ending)).changes() == read(clean).changes()
