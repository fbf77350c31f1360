"""This machine as a board, for the tests that need no SSH, root or guest."""

import json


class LocalBoard:
    """Like the lab, it has an `inventory`. Its one board is `local`, which never uses sudo.

    Measure only `native` here: under root, a guest would be started on this machine itself.
    """

    def __init__(self, folder):
        self.workdir = folder / "work"
        self.workdir.mkdir()
        self.inventory = folder / "boards.toml"
        # A warm laptop is not waited for.
        self.inventory.write_text(
            '[boards.local]\naddress = "local"\nsudo = false\ncool_seconds = 0\n'
            f"workdir = {json.dumps(str(self.workdir))}\n",
            encoding="utf-8",
        )
