"""What a parser of the user's gives must fit a run's record."""

import pytest

from sbcvirt import Benchmark, Measurement, Metric, ParseError
from sbcvirt.experiment.parsing import values_of


def test_a_metric_that_is_no_text_fails_its_run_and_not_the_campaign():
    benchmark = Benchmark("job", "true", {"*": Metric("s")}, parser=lambda _: [Measurement(4, 1.5)])
    with pytest.raises(ParseError, match="The parser of job must name its metrics with strings"):
        values_of(benchmark, {"stdout": "done", "stderr": "", "instance": 1})
