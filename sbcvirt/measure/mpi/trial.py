"""One run of an MPI benchmark: every guest gets ready for ranks, and the first one calls mpirun."""

import re
from typing import Any

from sbcvirt.board import tools
from sbcvirt.board.session import Outcome
from sbcvirt.measure.layout import PORTS_PER_INSTANCE
from sbcvirt.measure.mpi import job as mpi
from sbcvirt.measure.mpi import ranks
from sbcvirt.measure.mpi.node import Host, Node
from sbcvirt.measure.processes import Processes
from sbcvirt.measure.trial import AWAIT_SERVING, RELEASE, SERVER_GRACE, Result, Trial
from sbcvirt.support import shell
from sbcvirt.support.codes import Gap

SILENCE_SECONDS = 60  # after which a guest counts as lost
# Open MPI prints long advice between two lines of dashes. It would hide the program's own error message.
_ADVICE = re.compile(
    r"^-{50,}\n.*?^-{50,}\n|^[^\n]*(plm:[rs]sh: Warning|help[ _]message|help_aggregate)[^\n]*",
    re.MULTILINE | re.DOTALL,
)


class _Launchers(Processes):
    """The processes that call mpirun: one for a job whose ranks cooperate, or else one for each instance."""

    def __init__(self, first: Node) -> None:
        super().__init__(first)
        hosts = [host for host in first.hosts if host.instances]
        if mpi.is_cooperative(first.layout.values):
            self.instances = range(1, 2)
            self.places = {(1, r): h for r, h in enumerate(h for h in hosts for _ in h.instances)}
        else:
            self.places = {(instance, 0): host for host in hosts for instance in host.instances}

    def _command(self, instance: int) -> str:
        desk = self.places[instance, 0].said["desk"]
        return f'mpirun() {{ sh {desk}/run launch {instance} "$@"; }}\n{super()._command(instance)}'

    def variables(self, instance: int) -> dict[str, Any]:
        return super().variables(instance) | {
            **{name: self._layout.values[name] for name in ("ranks", "rank_mib")},
            "addresses": " ".join(host.address for (job, _), host in self.places.items() if job == instance),
            "port": self._layout.port(instance),
        }


class MpiTrial(Trial):
    def __init__(self, first: Node) -> None:
        super().__init__(first, None, launchers := _Launchers(first))
        self._first, self._cooperative = first, mpi.is_cooperative(first.layout.values)
        self._hosts, self._places = [host for host in first.hosts if host.instances], launchers.places
        self._names = {host: f"guest{n}" if n > 1 else "localhost" for n, host in enumerate(self._hosts, 1)}

    def run(self) -> None:
        first, lifetime = self._first, self.seconds + SERVER_GRACE * len(self._hosts)
        waiting = {
            node: node.session.launch(self._member_script(node), lifetime, AWAIT_SERVING)
            for node in first.members
        }
        processes = self._host_processes(first) + self._own.clients()
        script = self._script(self._board, processes, f"check_hosts\nrelease\n{self._stop(first)}", ("run",))
        ready = all(state.strip() == "serving" for _, state in waiting.values())
        ran = self._board.job(script, self.seconds) if ready else Outcome({})
        outcomes = {node: node.session.collect(job, lifetime, RELEASE) for node, (job, _) in waiting.items()}
        self._judge(ran, ran, None)
        for node, outcome in outcomes.items():
            self._keep_snapshots(node.session, outcome)
        self._judge_ranks(self.result, outcomes | {first: ran})

    def _member_script(self, node: Node) -> str:
        return (
            f"{node.variables}{shell.library('board/health')}{self._opening}"
            f"{self._host_processes(node)}await .ready\ncheck_hosts\nsnapshot before\nhold\n"
            f"{self._stop(node)}snapshot after\nfinish\n"
        )

    def _stop(self, node: Node) -> str:
        numbers = [host.guest.number for host in self._hosts if host.node is node]
        return shell.call("stop_hosts", SILENCE_SECONDS, *numbers)

    def _host_processes(self, node: Node) -> str:
        script, benchmark = shell.library("measure/mpi/node"), self._layout.benchmark
        for host in (host for host in self._hosts if host.node is node):
            text = tools.use([supply.tool for supply in node.layout.tools])
            if self._cooperative and host is not self._hosts[0]:
                text += 'mkdir -p "$SBCVIRT_FOLDER/run.1" && cd "$SBCVIRT_FOLDER/run.1" || exit\n'
                if benchmark.prepare and not benchmark.shared_folder:
                    ahead = shell.call("sh", "-uc", shell.assign(self._own.variables(1)) + benchmark.prepare)
                    text += f"{ahead.strip()} </dev/null >&2 || exit\n"
            desk = host.said["desk"]
            text += shell.call("printf", r"%s\n", shell.assign(self._settings(host))).strip()
            text += f" >{desk}/settings && exec sh {desk}/run host_ranks\n"
            script += shell.call("start", f"server.{host.guest.number}", host.guest.number, ".stop", text)
        return script

    def _settings(self, host: Host) -> dict[str, Any]:
        """What guest.sh needs to know in this guest."""
        layout, first = host.node.layout, self._hosts[0]
        others = {h: name for h, name in self._names.items() if self._cooperative and h is not first}
        slots = {h: len(h.instances) for h in self._hosts} if self._cooperative else {first: 1}
        return {
            "ranks": self._layout.values["ranks"],
            "slots": "".join(f"{self._names[h]} slots={count}\n" for h, count in slots.items()),
            "routes": "".join(
                f"{n} {h.said['user']} {h.address} {_ssh_port(h)}\n" for h, n in others.items()
            ),
            "host_keys": "".join(f"{name} {h.said['host_key']}\n" for h, name in others.items()),
            "server": mpi.server(layout.platform) if host in others else "",
            "key": first.said.get("key"),
            "address": host.address,
            "ssh_port": _ssh_port(host),
            "interface": _interface(host),
            "lasts": layout.platform.lasts,
            "yields": int(self._first.yields),
            "patience": SILENCE_SECONDS,
        }

    def _judge_ranks(self, result: Result, outcomes: dict[Node, Outcome]) -> None:
        reports = [
            ranks.Report(str(host), self._names[host], outcomes[host.node], f"server.{host.guest.number}")
            for host in self._hosts
        ]
        places = {rank: str(host) for rank, host in self._places.items()}
        result.ranks = ranks.found(reports)
        if result.status == "timed out":
            result.broken = True
            return
        if failure := ranks.guest_failure(reports):
            result.broken = True
            result.fail(*failure)
        elif failure := ranks.rank_failure(reports):
            said = "".join(output["stderr"] for output in result.outputs if output["exit"])
            result.fail(f"{failure.reason} {shell.last_words(_ADVICE.sub('', said))}".strip(), failure.code)
        elif result.status == "ok" and (reason := ranks.misplacement(reports, places)):
            result.fail(reason, Gap.FAILED)


def _ssh_port(host: Host) -> int:
    """A port above those of the benchmark. Each guest has its own, since guests may share an address."""
    return host.node.session.board.entry.first_port + PORTS_PER_INSTANCE + host.guest.number


def _interface(host: Host) -> str:
    """The interface that Open MPI must use. Otherwise it also tries unconnected ones, and hangs."""
    if (link := host.node.layout.lan) is None:
        return "lo"
    if host.address == link.board_address:
        return link.interface
    return str(link.network)
