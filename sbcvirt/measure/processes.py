"""The scripts that start one layout's processes in a run. trial.sh has the functions that they call."""

from collections.abc import Iterator
from typing import Any

from sbcvirt.benchmarks.base import Tool
from sbcvirt.benchmarks.startup import costs_read_by
from sbcvirt.board import tools
from sbcvirt.experiment.commands import guarded
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.layout import PORTS_PER_INSTANCE
from sbcvirt.support import shell


class Processes:
    """The processes of the measured guests."""

    def __init__(self, guests: Guests) -> None:
        self._guests, self._layout, self._benchmark = guests, guests.layout, guests.layout.benchmark
        self.instances = range(1, self._layout.instances + 1)
        self.commands: dict[str, str] = {}  # by the name of the process
        # The other end of a network benchmark is on the peer, or on the board outside the guests.
        self.serves = (
            bool(self._benchmark.server) and self._layout.configuration.experiment.board_is == "server"
        )

    def clients(self) -> str:
        script = ""
        for instance in self.instances:
            name, (guest, needs, opening) = f"run.{instance}", self._place(instance, not self.serves)
            variables, command = self.variables(instance), self._command(instance)
            text = self.script(name, needs, variables, command, self._benchmark.prepare)
            script += shell.call("start", name, guest, ".go", opening + text)
        return script

    def servers(self) -> str:
        starts, waits = "", ""
        for instance in self.instances if self._benchmark.server else ():
            name, variables = self._server_name(instance), self.variables(instance)
            guest, needs, opening = self._place(instance, self.serves)
            text = self.script(
                name, needs, variables, str(self._benchmark.server), self._benchmark.server_prepare
            )
            starts += shell.call("serve", name, guest, variables["port"], opening + text)
            waits += shell.call("await_server", name, guest, variables["port"])
        return f"{starts}await .ready\n{waits}" if starts else ""

    def addresses(self) -> set[str | None]:
        return {self._address(instance) for instance in self.instances if self._benchmark.server}

    def bring_files(self, role: str) -> str:
        """A script that leaves NAME.files for each process of the role, which is `run` or `server`."""
        if not self._benchmark.files or (role == "server" and not self._benchmark.server):
            return ""
        script, most = "", int(self._benchmark.files_mib * 2**20 / len(self.instances))
        for instance in self.instances:
            name = f"{role}.{instance}"
            guest, _, opening = self._place(instance, self.serves == (role == "server"))
            # Instances that share an image's working folder would be given each other's files.
            opening += "SBCVIRT_WORKDIR=\n" if len(self.instances) > len(self._layout.guests) else ""
            text = opening + shell.library("measure/files")
            text += shell.call("print_files", name, most, *self._benchmark.files)
            script += f"enter {guest} sh -c {shell.word(text)} </dev/null >{name}.files\n"
        return script

    def script(
        self,
        name: str,
        needs: list[Tool],
        variables: Any,
        command: str,
        prepare: str | None = None,
        gated: bool = True,
    ) -> str:
        opening = shell.assign(variables) + "".join(tool.adapter for tool in needs)
        self.commands[name] = opening + command
        # `prepare` runs before the start signal, so that the timed parts of all instances start together.
        ahead = shell.call("sh", "-uc", guarded(opening + prepare)).strip() if prepare else ":"
        # A benchmark that tests a disk, or declares `writes`, must not work in the image's own folder.
        start = "" if self._benchmark.disk or self._benchmark.writes else "${SBCVIRT_WORKDIR:-}"
        return (
            "trap : TERM\n"  # the command's `kill 0` reaches this shell too
            + f'{tools.use(needs)}export SBCVIRT_RUN_FOLDER="$SBCVIRT_FOLDER/{name}"; _start={start}\n'
            + '[ -z "${_fresh:-}" ] || rm -rf "$SBCVIRT_RUN_FOLDER"\n'
            + 'mkdir -p "$SBCVIRT_RUN_FOLDER" && cd "${_start:-$SBCVIRT_RUN_FOLDER}" || exit\n'
            + ('[ -z "$_start" ] || : >"$SBCVIRT_RUN_FOLDER/.began"\n' if self._benchmark.files else "")
            + f"{ahead} </dev/null >&2 || exit\n"
            + ("echo; read -r _; echo\n" if gated else "echo; echo\n")
            + self._carry_out(name, variables, guarded(self.commands[name]))
        )

    def _carry_out(self, name: str, variables: Any, command: str) -> str:
        if not (self._layout.uses_peer and name.startswith("run.")):
            return shell.call("exec", "sh", "-uc", command)
        ports = " ".join(f"{variables['port'] + n:04X}" for n in range(PORTS_PER_INSTANCE))
        return shell.library("board/processes", "measure/client") + shell.call("run_client", ports, command)

    def _server_name(self, instance: int) -> str:
        return f"server.{instance}"

    def _command(self, instance: int) -> str:
        return self._benchmark.command

    def _place(self, instance: int, in_guest: bool) -> tuple[int, list[Tool], str]:
        """Return a process's guest (0 for the host itself), its tools, and the script that it runs first."""
        layout, opening = self._layout, ""
        guest, has_cores = layout.guest_of(instance), layout.platform.board.facts.cores > 1
        if in_guest and layout.values.get("own_file_system") and not layout.platform.lasts:
            opening = f"SBCVIRT_FOLDER=/var/tmp/sbcvirt/{instance} _fresh=yes\n"
        elif not in_guest and not layout.uses_peer and layout.values.get("cpus") and has_cores:
            # Left to the scheduler, the two ends would share a core in some runs and not in others.
            opening = f"taskset -p {sum(1 << cpu for cpu in guest.cpus):x} $$ >/dev/null || exit\n"
        supplies = layout.tools if in_guest else layout.peer_tools
        return guest.number if in_guest else 0, [supply.tool for supply in supplies], opening

    def _address(self, instance: int) -> str | None:
        if (link := self._layout.lan) is None:
            return None
        if self.serves:
            return self._layout.address(self._layout.guest_of(instance))
        return link.peer_address or link.board_address

    def variables(self, instance: int) -> dict[str, Any]:
        variables = {name: self._layout.values[name] for name in self._benchmark.settings}
        variables["instance"] = instance
        variables |= {name: self._guests.cost[name] for name in costs_read_by(self._benchmark)}
        if self._benchmark.server:
            variables |= {"address": self._address(instance), "port": self._layout.port(instance)}
        return variables


class Load(Processes):
    """The processes of a neighbour. They are in the servers' group, so they work until the run is ended."""

    @property
    def names(self) -> Iterator[str]:
        return (f"server.load.{self._layout.guests[0].number}.{instance}" for instance in self.instances)

    def __str__(self) -> str:
        return f"The neighbour ({self._benchmark.name} in {self._layout.configuration.platform})"

    def clients(self) -> str:
        script = ""
        for instance, name in zip(self.instances, self.names, strict=True):
            guest, needs, opening = self._place(instance, not self.serves)
            variables, benchmark = self.variables(instance), self._benchmark
            text = self.script(name, needs, variables, benchmark.command, benchmark.prepare, gated=False)
            script += shell.call("start", name, guest, "/dev/null", opening + text)
        return script

    def _carry_out(self, name: str, variables: Any, command: str) -> str:
        once = shell.call("sh", "-uc", command).strip()
        return f"while :; do {once} >/dev/null || exit; done\n" if ".load." in name else f"exec {once}\n"

    def _server_name(self, instance: int) -> str:
        return f"server.{self._layout.guests[0].number}.{instance}"
