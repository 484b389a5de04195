from hypothesis import given, settings
from hypothesis import strategies as st

from gridlite.model.tasks import TaskRange, TaskSet

seeded = settings(derandomize=True, deadline=None, database=None)
positions = st.sets(st.integers(0, 30))
ranges = st.builds(
    lambda first, span, step: TaskRange(first, first + span, step),
    st.integers(1, 20),
    st.integers(0, 40),
    st.integers(1, 6),
)


def as_tasks(members):
    return TaskSet.of((each, each + 1) for each in members)


def ids(tasks):
    return range(tasks.first, tasks.last + 1, tasks.step)


@seeded
@given(positions, positions)
def test_task_sets_behave_as_sets_and_have_one_form(one, other):
    first, second = as_tasks(one), as_tasks(other)
    assert first | second == as_tasks(one | other)
    assert first - second == as_tasks(one - other)
    assert first & second == as_tasks(one & other)
    assert first.size() == len(one) and {n for n in range(32) if first.has(n)} == one


@seeded
@given(ranges, ranges)
def test_a_range_selects_the_tasks_that_both_have(array, wanted):
    chosen = map(array.id_at, array.select(wanted).positions())
    assert set(chosen) == set(ids(array)) & set(ids(wanted))


def test_a_task_waits_for_those_whose_step_it_overlaps():
    chunks, singles = TaskRange(1, 6, 2), TaskRange(1, 6, 1)
    assert singles.overlapping(chunks, TaskSet.one(1)) == as_tasks({2, 3})
    assert chunks.overlapping(singles, as_tasks({1, 2})) == as_tasks({0, 1})


def test_ranges_are_written_as_qstat_does():
    assert TaskRange(1, 99, 2).describe(as_tasks({0, 2, 3, 5, 6, 7})) == "1,5,7,11-15:2"
