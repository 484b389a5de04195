from pathlib import Path

from gridlite.model.config.table import KINDS
from gridlite_cli.qconf.flags import FLAGS

PAGE = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text()


def test_the_page_lists_the_settings_that_are_not_acted_on():
    for kind in KINDS.values():
        for support in ("kept", "moot") if kind.name not in ("ckpt", "sharetree") else ():
            names = [f"`{each.name}`" for each in kind.attributes if each.support == support]
            assert not names or f"| {kind.noun} | {', '.join(names)} |" in PAGE


def test_the_page_lists_the_refused_flags():
    refused = [f"`{flag.name}`" for flag in FLAGS.values() if flag.support == "refused"]
    assert f"\n{', '.join(refused)}.\n" in PAGE
