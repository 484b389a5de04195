"""The table of complexes, as `qconf -sc` shows it and `qconf -Mc` reads it."""

from gridlite.formats.config_text import bad_line, logical_lines

COLUMNS = ("name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency")

# Scripts drop this line by matching it.
_FOOTER = "# >#< starts a comment but comments are not saved across edits --------"


def parse_complexes(text: str) -> list[dict[str, str]]:
    complexes = []
    for number, line in logical_lines(text):
        fields = line.split()
        if len(fields) != len(COLUMNS):
            raise bad_line(
                number,
                f'complex "{fields[0][:100]}" has {len(fields)} columns',
                f"a complex has these {len(COLUMNS)}: {' '.join(COLUMNS)}",
            )
        complexes.append(dict(zip(COLUMNS, fields, strict=True)))
    return complexes


def show_complexes(complexes: list[dict[str, str]]) -> str:
    rows = sorted([each[column] for column in COLUMNS] for each in complexes)
    titles = ["#name", *COLUMNS[1:]]
    widths = [
        max([len(title) + 1, *(len(row[index]) + 4 for row in rows)])
        for index, title in enumerate(titles)
    ]
    header, *lines = ("".join(map(str.ljust, row, widths)) for row in [titles, *rows])
    return "\n".join([header, "#".ljust(len(header), "-"), *map(str.rstrip, lines), _FOOTER])
