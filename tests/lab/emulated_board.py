"""A board under QEMU's software emulation, with a kernel that tests may crash or change."""

import json
import socket
import tarfile
from pathlib import Path

from tests.lab import cache, switch
from tests.lab.board import Board
from tests.lab.system import Daemon, LabError, call, wait_until

BOOT_SECONDS = 600
# QEMU reuses translated code only at the same address, and mitigations make it drop its page tables at each
# system call. Without both, a program starts three times as fast.
FOR_SPEED = (
    "mitigations=off nokaslr norandmaps init_on_alloc=0 hardened_usercopy=off audit=0 cryptomgr.notests"
)


class EmulatedBoard(Board):
    recipe: str
    niceness = 0

    def __init__(self, lab, name):
        super().__init__(lab, name)
        self._qemu = Daemon(self.folder, "qemu")
        self.console = self._qemu.log

    def start(self, slot, cores=2, memory_mib=2048, tools=None):
        image = cache.built(self.recipe)
        self._register(slot=slot, image=str(image), cores=cores, memory_mib=memory_mib, tools=tools)
        self.lab.switch.plug_tap(slot)
        call("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", image / "disk", self.folder / "disk")
        with tarfile.open(self.folder / "secrets", "w") as archive:
            for file in (self.folder / "host_key", self.lab.state / "key.pub", self.lab.state / "password"):
                archive.add(file, file.name)
        self.power_on()

    def stop(self):
        self._qemu.stop()
        self._relay.stop()
        self.lab.switch.unplug(self.slot)

    def power_on(self, wait=True, **options):
        if self._qemu.pid:
            raise LabError(f"{self.name} is already on")
        self._qemu.start(
            *self.lab.switch.enter(),
            *("nice", "-n", self.niceness, "env", "-C", self.folder, *self._machine(**options)),
            # With a thread for each core, all wait whenever this machine holds one of them up.
            *("-accel", "tcg,thread=single"),
            *("-smp", self.settings["cores"], "-m", self.settings["memory_mib"]),
            *("-nodefaults", "-display", "none", "-serial", "stdio"),
            *("-drive", "if=none,id=secrets,file=secrets,format=raw,readonly=on"),
            *("-drive", "if=none,id=disk,file=disk,format=qcow2,cache=unsafe"),
            *("-netdev", f"tap,id=net,ifname=tap{self.slot},script=no,downscript=no"),
            *("-qmp", "unix:monitor,server=on,wait=off"),
        )
        # Where Linux shares the cores by session, only the session's niceness counts.
        if self.niceness and (session := Path(f"/proc/{self._qemu.pid}/autogroup")).exists():
            session.write_text(str(self.niceness), encoding="utf-8")
        if wait:
            self.wait_until_up()

    def power_off(self):
        """Pull the plug: what the board has not written to its disk is lost."""
        self._qemu.stop()

    def reset(self, wait=True):
        """Press the reset button."""
        with self._monitor() as monitor:
            monitor.write(json.dumps({"execute": "qmp_capabilities"}))
            monitor.write(json.dumps({"execute": "system_reset"}))
            monitor.flush()
            if not any(json.loads(line).get("event") == "RESET" for line in monitor):
                raise LabError(f"QEMU ended before it reset {self.name}")
        if wait:
            self.wait_until_up()

    def boot_id(self, timeout=120):
        return self.run("cat /proc/sys/kernel/random/boot_id", timeout=timeout).strip()

    def wait_until_up(self, after=None):
        """Wait for SSH. Give the earlier `boot_id()` as `after` when the board is still going down."""

        def is_up():
            self._qemu.require()
            try:
                return self._greets() and (after is None or self.boot_id(timeout=10) != after)
            except LabError:
                return False

        wait_until(is_up, f"{self.name} to boot (see {self.console})", BOOT_SECONDS, pause=0.2)

    def _machine(self, **options):
        """QEMU's program, and the arguments for its kernel and its devices."""
        raise NotImplementedError

    def _mac(self):
        return f"02:00:0a:4d:01:{self.slot:02x}"

    def _kernel_arguments(self):
        return f"net.ifnames=0 panic=1 quiet {FOR_SPEED} lab.address={self.ip}/{switch.NETWORK.prefixlen}"

    def _monitor(self):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            # The folder's own path may be too long for a socket's address.
            connection.connect(f"/proc/{self._qemu.require()}/cwd/monitor")
            return connection.makefile("rw", encoding="utf-8")

    def _shell(self):
        # Keep-alives end a command whose board has crashed under it.
        options = ("BatchMode=yes", "ConnectTimeout=30", "ServerAliveInterval=2", "ServerAliveCountMax=15")
        return [
            *("ssh", "-F", self.lab.ssh_config, *(f"-o{option}" for option in options), self.name),
            """exec sh -c 'eval "$(cat)"'""",
        ]
