"""Carry out an experiment's plan on one board, and log every run whatever becomes of it."""

import math
import secrets
import statistics
import time
from contextlib import ExitStack, suppress

from sbcvirt.analysis import spoiling
from sbcvirt.board import health, lan, tools
from sbcvirt.board.session import Rebooted, Session, StepFailed
from sbcvirt.campaign.store import now
from sbcvirt.experiment.experiment import Configuration
from sbcvirt.inventory.inventory import Inventory
from sbcvirt.measure import locks
from sbcvirt.measure.guests import Guests
from sbcvirt.measure.history import History
from sbcvirt.measure.metering import Metering
from sbcvirt.measure.mpi.job import NodeUnreachable
from sbcvirt.measure.mpi.node import Node
from sbcvirt.measure.mpi.trial import MpiTrial
from sbcvirt.measure.plan import Batch, Choices, Plan, make_plan, replacements, why_enough
from sbcvirt.measure.progress import Progress
from sbcvirt.measure.run_log import RunLog
from sbcvirt.measure.site import Layout, Site
from sbcvirt.measure.trial import Result, Trial
from sbcvirt.support import shell, threads
from sbcvirt.support.errors import LinkLost, SbcvirtError, Unavailable

_MOST_IDLE_RESTARTS = 10
_NETWORK_TRIES = 3
_COOLING_STEP = 5
_MEMBER_PATIENCE = 60  # seconds; the job is lost anyway, and what needs no such node can go on


class Runner:
    def __init__(self, history: History, choices: Choices, progress: Progress) -> None:
        self._history, self._choices, self._progress = history, choices, progress
        self._experiment, self._name = history.experiment, history.board
        self._log = RunLog(history, progress)

    def measure(self, inventory: Inventory, board: str, patience: float) -> None:
        """Run what is missing. After a reboot, or a link lost between jobs, look at the board afresh."""
        idle_restarts = 0
        while True:
            logged = self._log.statuses.copy()
            self._opened: list[Session] = []
            site = Site(inventory, board, patience)
            try:
                with site as self._site, ExitStack() as self._sessions:
                    self._log.board = site.board
                    plan = self._follow_plan(inventory)
                break
            except (Rebooted, LinkLost) as error:
                # A crash that is logged is progress too: twice, and its configuration is given up.
                new = self._log.statuses - logged
                idle_restarts = 0 if new["ok"] or (new and isinstance(error, Rebooted)) else idle_restarts + 1
                waited_in_vain = isinstance(error, LinkLost) and any(session.gone for session in self._opened)
                if waited_in_vain or idle_restarts >= _MOST_IDLE_RESTARTS:
                    raise
                if isinstance(error, Rebooted):
                    self._progress.say(str(error))
                patience = site.board.entry.reconnect_seconds
        for reason in plan.skips.values():
            if isinstance(reason, NodeUnreachable):
                raise SbcvirtError(f"{reason} Its runs are missing: bring it back, and run again.")

    def mark_unreached(self, error: SbcvirtError) -> None:
        for configuration in self._choices.among(self._experiment):
            self._log.unreached(configuration, error)

    def _follow_plan(self, inventory: Inventory) -> Plan:
        # Sweep first: what a killed run left takes memory that the plan would miss.
        self._session = self._enter(Session(self._site.board))
        self._site.board.refresh()
        self._peer: Session | None = None
        self._open_members(inventory)
        if self._session.found_leftovers:
            with suppress(Unavailable):
                self._open_peer()  # the killed run may have left clients there
        self._ready: set[object] = set()
        self._snapshots: dict[str, str] = {}
        self._metering = Metering(self._history.campaign, self._session, self._site.meter, self._progress)
        plan = make_plan(self._site, self._experiment, self._history, self._choices)
        self._progress.expect(self._experiment.name, plan.runs, plan.seconds)
        for configuration, reason in plan.skips.items():
            self._log.skip(configuration, reason)
        self._batches = plan.batches
        self._run_batches()
        self._replace_spoiled_runs()
        self._metering.read_log()
        return plan

    def _run_batches(self) -> None:
        for batch in self._batches:
            while batch.repetitions and self._run_batch(batch):
                pass
            self._progress.drop(len(batch.repetitions), batch.seconds_each)
            batch.repetitions.clear()

    def _replace_spoiled_runs(self) -> None:
        """After all the others, so that the cause has had time to pass."""
        said = False
        while due := replacements(
            (b for b in self._batches if not self._log.gave_up(b.layout.configuration)),
            self._history,
            self._choices,
        ):
            if not said:
                runs = (run for batch in due for run in self._history.good(batch.layout.configuration))
                causes = spoiling.tally(run["health"] for run in runs if spoiling.state_of(run["health"]))
                self._progress.say(
                    f"{self._name}, {self._experiment.name}: measuring again for spoiled runs: {causes}."
                )
                said = True
            for batch in due:
                self._progress.drop(-1, batch.seconds_each)
            self._batches = due
            self._run_batches()

    def _run_batch(self, batch: Batch) -> bool:
        """Returns whether the runs that are left need their guests started anew."""
        layout, configuration, left = batch.layout, batch.layout.configuration, batch.repetitions
        if self._log.gave_up(configuration):
            return False
        self._progress.show(f"{self._experiment.name}: {configuration}")
        members = [self._members[member.platform.board.name] for member in layout.members]
        guests = (
            Node(self._session, layout, members) if layout.benchmark.mpi else Guests(self._session, layout)
        )
        broken = False
        try:
            try:
                for session, part in zip([self._session, *members], layout.nodes, strict=True):
                    self._provide(session, part)
                guests.start()
                self._history.check_setup(configuration, guests.setup)
                start = secrets.token_hex(4)
                while left and not broken and not self._log.gave_up(configuration):
                    if self._experiment.profile != "paper":  # a shared batch is as good as a new start
                        start = secrets.token_hex(4)
                    broken = self._run_once(guests, left[0], start).broken
                    del left[0]
                    self._progress.advance(batch.seconds_each)
                    self._stop_if_enough(configuration)
            except Unavailable as reason:
                self._log.give_up(configuration, reason)
            except StepFailed as error:
                self._log.fail(configuration, left[0], "failed", str(error))
            guests.remove()
        except (Rebooted, LinkLost) as error:
            node_lost = any(member.gone for member in members)
            status = "failed" if node_lost or (self._peer and self._peer.gone) else "board lost"
            cause = "A node of the cluster was lost. " * node_lost + str(error)
            self._log.fail(configuration, left[0] if left else None, status, cause)
            raise
        return broken and bool(left)

    def _enter(self, session: Session) -> Session:
        self._opened.append(session)
        return self._sessions.enter_context(session)

    def _open_peer(self) -> Session:
        self._peer = self._peer or self._enter(Session(self._site.peer, self._name))
        return self._peer

    def _open_members(self, inventory: Inventory) -> None:
        """Take the nodes that the experiment uses. A killed run may have left guests on the others too."""
        most = max((c.declared.get("nodes") or 1 for c in self._choices.among(self._experiment)), default=1)
        self._members: dict[str, Session] = {}
        for name in self._site.member_names[: most - 1]:
            try:
                board = self._site.member(name).board
                self._members[name] = self._sessions.enter_context(Session(board, patience=_MEMBER_PATIENCE))
                board.refresh()
            except Unavailable:
                continue  # the plan gives the reason
            except SbcvirtError as error:
                self._site.set_aside(name, error)
        for name in self._site.member_names[most - 1 :] if self._session.found_leftovers else ():
            with suppress(SbcvirtError), locks.if_free(inventory.find(name)[1]) as free:
                if free:  # or it is being measured, and has been swept
                    with Session(self._site.member(name).board, patience=0):
                        pass

    def _stop_if_enough(self, configuration: Configuration) -> None:
        if not (enough := why_enough(configuration, self._history, self._choices)):
            return
        redone = self._history.tried(configuration)  # failed or tainted earlier
        for batch in (batch for batch in self._batches if batch.layout.configuration is configuration):
            needed = [number for number in batch.repetitions if number in redone]
            self._progress.drop(len(batch.repetitions) - len(needed), batch.seconds_each)
            batch.repetitions[:] = needed
        if not enough.narrow:
            width = "no interval" if math.isnan(enough.widest) else f"an interval of ±{enough.widest:.2g}%"
            why, advice = (
                ("as most of its runs were spoiled", "Remove the cause, and use --tainted redo")
                if enough.spoiled
                else ("at its limit", "Raise max or minutes")
            )
            self._progress.say(
                f"{self._name}, {self._experiment.name}, {configuration}: stopped {why}, with "
                f"{enough.kept} runs kept and {width}. {advice} to go on."
            )

    def _provide(self, session: Session, layout: Layout) -> None:
        """Put the tools and the guests' root in place, once."""
        platform = layout.platform
        deliveries = [(session, supply) for supply in layout.board_tools]
        if layout.benchmark.server:
            peer = self._open_peer()
            deliveries += [(peer, supply) for supply in layout.peer_tools]
        for host, supply in deliveries:
            if (key := (host.board.name, supply.tool.program)) not in self._ready:
                tools.deliver(host, supply)
                self._ready.add(key)
        if (root := (platform, *layout.programs)) not in self._ready and (
            script := platform.prepare(layout.programs)
        ):
            session.step("build the guests' root folder", script, 3600)
        self._ready.add(root)
        addresses = [g.address for g in layout.guests if g.address and g.address not in self._ready]
        if addresses and (layout.benchmark.server or (layout.values.get("nodes") or 1) > 1):
            if taken := session.run(lan.in_use_script(addresses)).split():
                raise Unavailable(f"Another host has the address {taken[0]}. Mend guest_addresses.")
            self._ready.update(addresses)

    def _run_once(self, guests: Guests, repetition: int, guest_start: str) -> Result:
        boards = [node.platform.board for node in guests.layout.nodes]
        for board in boards:
            self._let_cool(self._members.get(board.name, self._session))
        for _ in range(_NETWORK_TRIES):
            started, clock = now(), time.monotonic()
            peer = self._peer if guests.layout.benchmark.server else None
            trial = MpiTrial(guests) if isinstance(guests, Node) else Trial(guests, peer)
            result, power = self._metering.run(trial, guests)
            if not result.disturbed:
                break
        snapshots = {boards[0].name: (result.before, result.after), **result.members}
        self._snapshots |= {name: after for name, (_, after) in snapshots.items()}
        verdict, *others = (
            health.assess(*snapshots[board.name], board.facts.cores, own_steal=board.facts.xen)
            for board in boards
        )
        elsewhere = [
            f"{cause} on {board.name}"
            for board, its in zip(boards[1:], others, strict=True)
            for cause in its.causes
        ]
        busy = [node.host_cpu for node in (verdict, *others) if node.host_cpu is not None]
        details = {
            "started": started,
            "seconds": round(time.monotonic() - clock, 3),
            "guest_start": guest_start,
            **guests.cost,
            "exit": result.exit,
            "skew": result.skew,
            "health": health.with_causes(verdict.verdict, result.spoilt + elsewhere),
            "celsius": verdict.celsius,
            "host_cpu": statistics.fmean(busy) if busy else None,
            "left_out": result.left_out,
            "values": result.values,
            **power,
        }
        self._log.result(guests, repetition, result, details, verdict.checks)
        if "No space left on device" in result.reason:
            raise self._session.full(guests.layout.values.get("medium") or self._site.board.facts.work)
        return result

    def _let_cool(self, session: Session) -> None:
        name, entry = session.board.name, session.board.entry
        look, waited = shell.library("board/health") + "health_snapshot", 0
        while health.too_hot(self._snapshots.pop(name, "") or session.run(look), entry.cool_celsius):
            if waited >= entry.cool_seconds:
                self._progress.say(f"{name} is still hot after {waited} s. Going on; give it a fan.")
                return
            self._progress.show(f"waits for {name} to cool")
            threads.sleep(_COOLING_STEP)
            waited += _COOLING_STEP
