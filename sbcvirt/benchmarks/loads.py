"""The loads that neighbours run. They measure nothing, so they are not listed as built-in benchmarks."""

from sbcvirt.benchmarks import iperf3
from sbcvirt.benchmarks.base import Benchmark

_BLOCK = 32 * 2**20  # larger than a board's last-level cache

LOADS = {
    load.name: load
    for load in (
        Benchmark("cpu", "while :; do :; done"),
        Benchmark("memory", f"dd if=/dev/zero of=/dev/null bs={_BLOCK}", memory=lambda _: _BLOCK + 4e6),
        Benchmark(
            "disk",
            "dd if=/dev/zero of=load bs=1048576 count=32 conv=fsync 2>said || { cat said >&2; exit 1; }",
            disk=True,
            writes=lambda _: _BLOCK,
        ),
        Benchmark(
            "network",
            'TMPDIR=. iperf3 -4 -c "$address" -p "$port" -t 86400 -i 0 --bidir >&2',
            needs=iperf3.BENCHMARK.needs,
            server=iperf3.BENCHMARK.server,
            server_needs=iperf3.BENCHMARK.server_needs,
        ),
        Benchmark("idle", "sleep 86400"),
    )
}
