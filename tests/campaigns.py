"""Made-up campaigns, with the runs that a test names."""

from sbcvirt.campaign.store import Campaign
from tests.records import as_record

NOISE = (1, 1.01, 0.99, 1.005, 0.995)
CRASH = "The benchmark exited with status 139: Segmentation fault"
SKIPPED = "The image cannot be found."


def system(platform, *values, setup=None, settings=None, metrics=("time",), variants=("",), **factors):
    """One value stands for five runs near it. In place of a value, CRASH or SKIPPED is a gap."""
    if len(values) == 1 and not isinstance(values[0], str):
        values = [values[0] * noise for noise in NOISE]
    protocol = {"benchmark": "app", "settings": settings or {}, "combine": "mean", "profile": "quick"}
    protocol["metrics"] = {"app": {metric: ["s", "lower"] for metric in metrics}}
    for repetition, value in enumerate(values, 1):
        line = {"study": "s", "board": "pi", "platform": platform, "factors": factors, "origin": "measured"}
        line |= {"repetition": repetition, "status": "ok", "reason": ""}
        if isinstance(value, str):
            skip = {"status": "skipped", "repetition": None} if value == SKIPPED else {}
            yield line | {"status": "failed", "reason": value} | skip, {"protocol": protocol}
        else:
            line["values"] = [["app", m, variant, 1, None, value] for m in metrics for variant in variants]
            yield line, {"protocol": protocol} | ({"setup": setup} if setup else {})


def campaign(path, *systems, experiment="web"):
    with Campaign.writing(path) as store:
        for runs in systems:
            for line, facts in runs:
                store.add(as_record(line | {"experiment": experiment}), facts, {"outputs": []})
    return path
