"""Stand-in boards for the tests. docs/development/contributing.md lists them.

The fixture `lab` has lab-debian, lab-busybox and lab-peer. `arm_board` is lab-arm and `stock_board` is
lab-stock, each in a lab of its own. A fixture starts once for each pytest process (`stock_board` once for
each file), and is removed even if pytest is killed. A test that uses one gets the marker `lab`.

Users:
    root     logs in with the key.
    tester   logs in with the key or with `lab.password`, and needs that password for sudo.
    nosudo   logs in with the key, and has no sudo. Like tester, it is not on lab-busybox or lab-stock.
    pi       is only on lab-stock. It logs in with the key or the password, and needs none for sudo.

lab-busybox has no bash, SFTP, compiler, package manager, nohup, timeout, setsid, stat, od, nproc or ldd. Its
/tmp is a tmpfs of 64 MiB, and /var links to it. sbcvirt pushes its benchmarks from a `tools` folder.

lab-stock has AppArmor, cgroup v2, nftables, NetworkManager and empty apt lists. A second disk takes the place
of the internet, with the packages that `overhead` needs. It boots in one or two minutes. The packages of
lab-arm are only extracted, so it has dpkg's database but no apt. To run faster, the kernels of both have no
mitigations and no random addresses, and their two cores share one thread of the machine.

`lab.add(name, ...)` and `lab.extra(name, ...)` start a further board. It is emulated if its name starts with
lab-arm or lab-stock. The others take these options:
    root                    debian, busybox, x86 (with QEMU and a kernel for VMs), or bare (Debian with apt
                            but without LXC, a compiler or benchmarks)
    cpus, cpu_quota         a list of CPU numbers, and the CPU time in cores
    memory_mib, link_mbit   the memory limit, and the link's rate in each direction
    repository=True         apt's only source is a local folder with all that `bare` is missing

`board.run(script)` runs shell as root without sbcvirt. For faults, every board has `cut()`, a namespace board
has `silence()` and `restore()`, and an emulated one has `reset()`, `power_off()` and `power_on()`.
`arm_board.boot(xen=True)` boots under Xen, and the file `board.console` has the serial output.

A changed script in recipes/ builds a new root folder. `python -m tests.lab build` fills the cache in advance.
"""

from tests.lab.lab import Lab
from tests.lab.system import LabError

__all__ = ["Lab", "LabError"]
