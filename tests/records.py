"""Made-up records for the store."""

import secrets

from sbcvirt.campaign.records import RunRecord


def as_record(line):
    """From the keys of a line in runs.jsonl. The store gives the ids of the facts."""
    ids = dict.fromkeys(("protocol", "board_facts", "setup") if "exit" in line else ("protocol",), "")
    return RunRecord.from_json({"run_id": secrets.token_hex(6), **ids, **line})
