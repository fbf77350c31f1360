"""The study that wrote results/. The two must agree, so do not change what it declares."""

import sbcvirt
from sbcvirt import Benchmark, Measurement, Metric


def frames(text):
    return [Measurement("frame", float(word), "camera=front", n) for n, word in enumerate(text.split(), 1)]


answer = {"answer": Metric("count", r"^value (\d+)")}
sized = Benchmark(
    "sized", 'echo "value $((size * instance))"', answer, settings={"size": 1}, version="echo sized 1.0"
)
framed = Benchmark("framed", "echo 0.03 0.05", {"frame": Metric("s")}, parser=frames)
fragile = Benchmark(
    "fragile", '[ "$size" -le "${LARGEST:-1}" ] && echo value 7', answer, settings={"size": 1}
)
lacking = Benchmark("lacking", "late-tool", answer, needs=["late-tool"])

study = sbcvirt.Study("promise", boards="local", out="results")
native = {"systems": ["native"], "repetitions": 2}
for experiment in [
    study.experiment(
        "good", sized, vary={"size": [10, 20]}, settings={"instances": 2}, combine="sum", **native
    ),
    study.experiment("frames", framed, **native),
    study.experiment("failed", fragile, vary={"size": [1, 2]}, **native),
    study.experiment("skipped", lacking, **native),
]:
    study.measure(experiment)
study.finish()
