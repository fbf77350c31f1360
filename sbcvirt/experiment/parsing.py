"""Turn a process's output into the values of a run's record."""

from typing import Any

from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.campaign.records import Value
from sbcvirt.experiment.commands import check_programs_were_found
from sbcvirt.support.errors import ParseError


def text_of(output: dict[str, Any]) -> str:
    """Standard output, then standard error from a new line, so that no number runs into another."""
    out, err = output["stdout"], output["stderr"]
    joined: str = f"{out}\n{err}" if out and err and not out.endswith("\n") else out + err
    joined += f"\n{output['added']}" if "added" in output else ""  # measured outside the guest
    return joined.encode(errors="surrogateescape").decode(errors="replace")


def values_of(benchmark: Benchmark, output: dict[str, Any]) -> list[Value]:
    check_programs_were_found(benchmark, text := text_of(output))
    try:
        found = benchmark.parse(text)
    except ParseError:
        raise
    except Exception as error:  # a user's parser: keep the output, and continue the campaign
        raise ParseError(
            f"The parser of {benchmark.name} failed with {error!r}. Fix it and run the same command again."
        ) from None
    if not all(isinstance(each.metric, str) for each in found):
        raise ParseError(
            f"The parser of {benchmark.name} must name its metrics with strings. Fix it and run the same "
            "command again."
        )
    instance = output["instance"]
    return [
        Value(
            benchmark.name, metric, variant, instance, None if sample is None else int(sample), float(value)
        )
        for metric, value, variant, sample in found
    ]
