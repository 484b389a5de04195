"""What an executor's job runs. It is a script, so that it loads nothing of gridlite's."""

import pickle
import sys
import traceback
from pathlib import Path


def main(stem: Path) -> int:
    with stem.with_suffix(".call").open("rb") as file:
        sys.path[:] = pickle.load(file)
        import cloudpickle  # type: ignore[import-untyped]

        try:
            function, arguments, keywords = pickle.load(file)
            result, status = cloudpickle.dumps((True, function(*arguments, **keywords))), 0
        except BaseException as error:
            traceback.print_exc()
            error.add_note(f"In the job:\n{traceback.format_exc()}")
            result, status = cloudpickle.dumps((False, error)), 1
    stem.with_suffix(".result").write_bytes(result)
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
