"""qrls: releases held jobs."""

from gridlite_cli import qhold

FLAGS = qhold.FLAGS


def main(arguments: list[str]) -> int:
    return qhold.change_holds("qrls", "release", arguments)
