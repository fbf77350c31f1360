"""CPU speed on all cores, with sysbench; a substitute for PassMark's CPU tests.

- `events_per_thread` is the number of searches for prime numbers, for each thread.
- `threads` is the number of threads. With 0, there is one for each core that the system may use.
"""

from dataclasses import replace

from sbcvirt.benchmarks import sysbench

BENCHMARK = replace(
    sysbench.BENCHMARK,
    name="sysbench_cpu",
    command='[ "$threads" != 0 ] || threads=$(nproc) || exit\nevents=$((events_per_thread * threads))\n'
    "max_prime=10000\n" + sysbench.BENCHMARK.command,
    settings={"events_per_thread": 10000, "threads": 0},
    memory=lambda _: 16e6,
    seconds=lambda s: 0.1 + int(s["events_per_thread"]) / 1500,
)
