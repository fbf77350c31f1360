"""The start time, idle memory and image size of a fresh guest.

These are the costs of a guest before it does any work. sbcvirt measures them each time it starts
guests.
"""

from sbcvirt.benchmarks.base import Benchmark, Metric

COST_BENCHMARKS = ("startup", "daemons")  # these are not compared with a baseline

BENCHMARK = Benchmark(
    "startup",
    'echo "start_time $guest_seconds"; echo "idle_memory $guest_memory"; echo "image_size $guest_image"',
    {
        "start_time": Metric("s", r"^start_time (\S+)"),
        "idle_memory": Metric("B", r"^idle_memory (\S+)"),
        "image_size": Metric("B", r"^image_size (\S+)"),
    },
    memory=lambda _: 1e6,
    seconds=lambda _: 0.2,
)


def costs_read_by(benchmark: Benchmark) -> list[str]:
    """The variables with the guests' start-up costs that the benchmark's command uses."""
    costs = ("guest_seconds", "guest_memory", "guest_image", "daemon_memory", "free_memory")
    return [name for name in costs if f"${name}" in benchmark.command]
