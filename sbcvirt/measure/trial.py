"""One run: start its processes together, collect their output, and check that the run is valid."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sbcvirt.benchmarks import usage
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.benchmarks.iperf3_cpu import BOARD_CPU, reads_board_cpu
from sbcvirt.board import lan
from sbcvirt.board.board import Board
from sbcvirt.board.health import TICKS_PER_SECOND
from sbcvirt.board.session import Outcome, Session
from sbcvirt.campaign.records import Status, Value
from sbcvirt.campaign.store import now
from sbcvirt.experiment.commands import check_programs_were_found
from sbcvirt.experiment.parsing import text_of, values_of
from sbcvirt.measure import files
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.layout import PORTS_PER_INSTANCE
from sbcvirt.measure.processes import Load, Processes
from sbcvirt.support import shell
from sbcvirt.support.codes import Gap
from sbcvirt.support.errors import ParseError

SERVER_GRACE = 120
MOST_OUTPUT_MIB = 16  # on each of stdout and stderr, shared between the instances
_KEPT_IF_TOO_LONG = 64 * 1024
# Instances that start further apart than this do not compete, so each seems faster than it is.
_LEAST_SKEW, _MOST_SKEW_SHARE = 0.5, 0.25
_ORDERLY = (0, 128 + 13, 128 + 15)  # the last two by PIPE and TERM
_UNANSWERED = re.compile(r"sbcvirt: no answer from TCP port (\d+)")  # from client.sh
AWAIT_SERVING = """
until [ -f "$job/serving" ] || [ -f "$job/complete" ] || [ ! -d "$job" ]; do nap; done
[ ! -f "$job/serving" ] || echo serving
"""
RELEASE = '[ ! -p "$job/.release" ] || echo 1<>"$job/.release"\n'


class _TimedOut(ParseError):
    code = Gap.TIMED_OUT


class _Killed(ParseError):
    code = Gap.KILLED


@dataclass
class Result:
    status: Status = "ok"
    reason: str = ""
    code: Gap | None = None
    started: str = field(default_factory=now)
    seconds: float = 0  # including the time that its meter needed
    exit: int | None = None
    skew: float | None = None
    values: list[Value] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)  # `beside` benchmarks without a result, and why
    outputs: list[dict[str, Any]] = field(default_factory=list)
    snapshots: dict[Board, tuple[str, str]] = field(default_factory=dict)  # of health, before and after
    power: str | None = None  # the id of the meter's readings
    disturbed: bool = False  # a lost link or a sleeping computer may have affected a network run
    began: float | None = None  # the first instance's start, by the clock of the trial's client
    span: float = 0  # seconds from the first instance's start to the last one's end
    ranks: list[dict[str, Any]] = field(default_factory=list)  # where each rank of an MPI job ran
    broken: bool = False  # its guests cannot be used again

    @property
    def taints(self) -> list[str]:
        """The causes that taint this run and are seen from your computer, not by the board's sensors."""
        apart = (self.skew or 0) > max(_LEAST_SKEW, _MOST_SKEW_SHARE * self.span)
        return [code for code, holds in (("link_dropped", self.disturbed), ("started_apart", apart)) if holds]

    def fail(self, reason: str, code: Gap) -> None:
        self.status = "timed out" if code is Gap.TIMED_OUT else "failed"
        self.reason, self.code, self.values = reason, code, []


class Trial:
    def __init__(self, guests: Guests, peer: Session | None, own: Processes | None = None) -> None:
        self.guests, self._board, self._peer = guests, guests.session, peer
        self.result = Result()
        self._layout = layout = guests.layout
        self._experiment = layout.configuration.experiment
        self._own, self._loads = own or Processes(guests), [Load(each) for each in guests.neighbours]
        self._instances = self._own.instances
        self.seconds = self._experiment.timeout or 600 + 100 * layout.seconds
        # The host that runs the timed commands, and whose clock times them.
        self.client = peer if peer and self._own.serves else self._board
        self._most_bytes = MOST_OUTPUT_MIB * 2048 // layout.instances * 512  # whole blocks, for ulimit
        self._opening = (
            shell.assign({"apart": shell.library("measure/apart"), "most_bytes": self._most_bytes})
            + shell.library("measure/trial")
            + "open_gates\n"
        )

    def run(self) -> None:
        every = [self._own, *self._loads]
        reach = shell.call("reach", *(address for each in every for address in each.addresses()))
        servers = "".join(each.servers() for each in every)
        if self._peer:
            self._run_with(self._peer, reach, servers)
            return
        # With servers, the board is its own peer.
        processes = (f"{reach}{servers}: >serving\n" if servers else "") + self._own.clients()
        script = self._script(self._board, processes, "release\n", ("run", "server"))
        outcome = self._board.job(script, self.seconds)
        self._judge(outcome, outcome, outcome if servers else None)

    def _run_with(self, peer: Session, reach: str, servers: str) -> None:
        board, result, client = self._board, self.result, self.client
        server = board if client is peer else peer
        drops, lifetime = board.drops + peer.drops, self.seconds + SERVER_GRACE
        client.run(shell.library("measure/trial") + reach)
        script = self._script(server, servers, "hold\n", ("server",))
        serving, state = server.launch(script, lifetime, AWAIT_SERVING)
        ran = Outcome({})
        if state.strip() == "serving":  # otherwise the clients would send to whatever else uses the port
            ran = client.job(self._script(client, self._own.clients(), "release\n", ("run",)), self.seconds)
        served = server.collect(serving, lifetime, RELEASE)
        self._judge(ran, served if server is board else ran, served)
        if port := _UNANSWERED.search("".join(output["stderr"] for output in result.outputs)):
            result.reason = self._why_unanswered(int(port[1]))
        outwaited = served.late and "serving" in served.files and not ran.late
        result.disturbed = outwaited or drops != board.drops + peer.drops

    def _why_unanswered(self, port: int) -> str:
        assert self._peer
        board, peer = self._board.board.name, self._peer.board.name
        is_server, network = self._experiment.board_is == "server", self._layout.guests[0].network
        hook = "forward" if network not in (None, "host") else "input" if is_server else "output"
        passes = network != "macvlan" and self._layout.platform.starts_guests
        chains = self._board.run(lan.dropping_chains_script(hook)).splitlines() if passes else []
        first, last = self._layout.port(1), self._layout.port(self._instances[-1]) + PORTS_PER_INSTANCE - 1
        cause = (
            f" The likely cause is {' or '.join(chains)} on {board}, which drops packets." if chains else ""
        )
        return (
            f"The client got no answer from TCP port {port}.{cause} Allow TCP and UDP ports {first} to "
            f"{last} in the firewalls of {board}, of {peer} and of any router between them."
        )

    def _script(self, host: Session, processes: str, middle: str, roles: Sequence[str]) -> str:
        """One host's job, which has the measured processes of these `roles`."""
        # A neighbour's client is where the measured one is. Any other load is on the board.
        here = [load for load in self._loads if host is (self.client if load.addresses() else self._board)]
        loading = "".join(load.clients() for load in here) + ("await .ready\nsleep 1\n" if here else "")
        ending = "note_ended\n" + "".join(map(self._own.bring_files, roles)) + "finish\n"
        if host is not self._board:
            return f"{self._opening}{processes}await .ready\n{loading}{middle}{ending}"
        if reads_board_cpu(self._layout.benchmark):
            middle = f"print_idle >idle\n{middle}print_idle >>idle\n"
        beside = ""
        for number, other in enumerate(self._experiment.beside):
            if isinstance(supplies := self._layout.beside[other.name], list):
                name = f"beside.{number}"
                needs = [supply.tool for supply in supplies]
                text = self._own.script(name, needs, other.settings, other.command, gated=False)
                beside += shell.call("start", name, 0, ".stop", text)
        return (
            f"{self.guests.variables}{shell.library('board/health')}{self._opening}"
            f"{processes}{beside}await .ready\n{loading}snapshot before\n{middle}stop_beside\n"
            f"snapshot after\n{ending}"
        )

    def _judge(self, ran: Outcome, on_board: Outcome, served: Outcome | None) -> None:
        benchmark, result = self._layout.benchmark, self.result
        self._keep_snapshots(self._board, on_board)
        names = {instance: f"run.{instance}" for instance in self._instances}
        exits = [ran.status(f"{name}.exit") for name in names.values()]
        result.exit = next((status for status in exits if status != 0), 0)
        if all(began := [ran.text(f"{name}.began") for name in names.values()]):
            result.skew = round(max(map(float, began)) - min(map(float, began)), 6)
            result.began = min(map(float, began))
            result.span = float(ran.text("ended") or "inf") - result.began
        result.outputs = [self._output(ran, name, benchmark, i) for i, name in names.items() if ran.files]
        if len(idle := on_board.text("idle").split()) == 6:
            first, cpus, before, last, _, after = map(float, idle)
            busy = (cpus * (last - first) - (after - before) / TICKS_PER_SECOND) / len(names)
            result.outputs = [output | {"added": f"{BOARD_CPU} {busy:.4f}\n"} for output in result.outputs]
        servers = [f"server.{instance}" for instance in self._instances if served and benchmark.server]
        said = [self._output(served, name, benchmark, i) for i, name in enumerate(servers, 1) if served]
        try:
            self._check_servers(served)
            self._check_volume(ran)
            self._check_volume(on_board)
            if served and "serving" not in served.files:
                raise ParseError(
                    f"The {benchmark.name} server failed. {shell.last_words(served.text('err'))}"
                )
            self._check_lasted(servers, ran, served or on_board)
            if ran.late:
                raise _TimedOut(
                    f"Timed out after {self.seconds:g} s. Raise the experiment's `timeout`, or make the "
                    "workload smaller."
                )
            result.values = [value for output in result.outputs for value in _read(benchmark, output, ran)]
        except ParseError as error:
            result.fail(str(error), error.code)
            result.outputs += said
            return
        # otherwise the servers' output is kept only if the run failed
        result.outputs += said if benchmark.files else []
        for number, other in enumerate(self._experiment.beside):
            try:
                if isinstance(why_not := self._layout.beside[other.name], str):
                    raise ParseError(why_not)
                span = {"added": f"{usage.SPAN} {result.span:.6f}\n"} if other.name == usage.NAME else {}
                result.outputs.append(self._output(on_board, f"beside.{number}", other, 1) | span)
                result.values += _read(other, result.outputs[-1], on_board)
            except ParseError as error:
                result.left_out[other.name] = str(error)

    def _keep_snapshots(self, session: Session, outcome: Outcome) -> None:
        session.snapshot = outcome.text("after")
        self.result.snapshots[session.board] = outcome.text("before"), session.snapshot

    def _check_servers(self, served: Outcome | None) -> None:
        if served:
            printed = "\n".join(self._printed(served, f"server.{i}.err") for i in self._instances)
            check_programs_were_found(self._layout.benchmark, printed)

    def _check_lasted(self, servers: list[str], *jobs: Outcome) -> None:
        """Check that no server failed and no neighbour's load ended.

        A server may end normally with its client.
        """
        loads = {name: str(load) for load in self._loads for name in load.names}
        who = dict.fromkeys(servers, f"The {self._layout.benchmark.name} server") | loads
        for job in jobs:
            for name in filter(who.__contains__, job.text("ended_early").split()):
                status, said = job.status(f"{name}.exit"), shell.last_words(job.text(f"{name}.err"))
                if name in loads or status not in _ORDERLY:
                    killed = "was killed, perhaps for lack of memory" if status == 137 else ""
                    cause = killed or f"ended with status {status}"
                    raise ParseError(f"{who[name]} {cause}, so the run does not count. {said}".strip())

    def _check_volume(self, outcome: Outcome) -> None:
        """Fail a run that reached the limit on its output."""
        for name, content in outcome.files.items():
            if (
                len(content) >= self._most_bytes
                and not name.startswith("server.")
                and not name.endswith(".files")
            ):
                raise ParseError(
                    f"The run was stopped, because it printed more than its limit of {MOST_OUTPUT_MIB} MiB, "
                    "which its instances share. Make the command print less, or send the rest to /dev/null."
                )

    def _printed(self, outcome: Outcome, name: str) -> str:
        is_too_long = len(outcome.files.get(name, b"")) >= self._most_bytes
        return outcome.text(name)[: _KEPT_IF_TOO_LONG if is_too_long else None]

    def _output(self, outcome: Outcome, name: str, benchmark: Benchmark, instance: int) -> dict[str, Any]:
        return {
            "role": name.partition(".")[0],
            "benchmark": benchmark.name,
            "instance": instance,
            "command": self._own.commands[name],
            "stdout": self._printed(outcome, f"{name}.out"),
            "stderr": self._printed(outcome, f"{name}.err"),
            "exit": outcome.status(f"{name}.exit"),
        } | files.unpack(outcome.files.get(f"{name}.files", b""))


def _read(benchmark: Benchmark, output: dict[str, Any], job: Outcome) -> list[Value]:
    if (status := output["exit"]) is None and (complaint := shell.last_words(job.text("err"))):
        raise ParseError(complaint)
    if status != 0:
        check_programs_were_found(benchmark, text := text_of(output))
        said = shell.last_words(text)
        if status in (137, None):
            raise _Killed(f"{benchmark.name} was killed, perhaps for lack of memory. {said}".strip())
        raise ParseError(f"{benchmark.name} ended with status {status}. {said}".strip())
    return values_of(benchmark, output)
