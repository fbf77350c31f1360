"""Read each guest's log of an MPI job: where the ranks ran, and why the job failed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sbcvirt.board.session import Outcome
from sbcvirt.support import shell
from sbcvirt.support.codes import Gap

Rank = tuple[int, int]  # the instance, and the rank in its job
_KILL, _TERM = 128 + 9, 128 + 15


class Failure(NamedTuple):
    reason: str
    code: Gap = Gap.FAILED


class Report:
    """The log of one guest. guest.sh writes its lines."""

    def __init__(self, guest: str, alias: str, job: Outcome, process: str) -> None:
        self.guest, self.alias = guest, alias
        self.exit = job.status(f"{process}.exit")
        self.was_ready = f"{process}.began" in job.files
        self.was_awaited = job.status() == 0 or "ended" in job.files or "serving" in job.files
        self.complaint = shell.last_words(job.text(f"{process}.err") or job.text("err"))
        self.was_refused = bool(job.text("err")) and f"{process}.err" not in job.files
        self.here = self.refusal = ""
        self.began: list[tuple[Rank, str]] = []
        self.ended: list[tuple[Rank, int]] = []
        self.lost: dict[str, str] = {}
        for line in job.text(f"{process}.out").splitlines():
            match line.split():
                case ["here", *place]:
                    self.here = " ".join(place)
                case ["began", instance, rank, *place]:
                    self.began.append(((int(instance), int(rank)), " ".join(place)))
                case ["ended", instance, rank, status]:
                    self.ended.append(((int(instance), int(rank)), int(status)))
                case ["refused", *words]:
                    self.refusal = " ".join(words)
                case ["lost", alias, *words]:
                    self.lost[alias] = " ".join(words)


def found(reports: Sequence[Report]) -> list[dict[str, Any]]:
    """Where each rank ran, for the run's record."""
    seen = {(*rank, report.guest, place.split()[-1]) for report in reports for rank, place in report.began}
    return [dict(zip(("instance", "rank", "guest", "cpus"), one, strict=True)) for one in sorted(seen)]


def guest_failure(reports: Sequence[Report]) -> Failure | None:
    for report in reports:
        if report.was_refused or (report.exit and not report.was_ready):
            return Failure(
                f"The {report.guest} could not be prepared for its MPI ranks. {report.complaint}".strip()
            )
    for report in reports:
        if report.exit or (report.was_awaited and not report.here):
            how, code = (
                ("stopped answering", Gap.UNREACHABLE) if report.exit is None else ("went down", Gap.CRASHED)
            )
            return Failure(
                f"The {report.guest} {how} during the run. Check that the board has enough memory.", code
            )
    return None


def rank_failure(reports: Sequence[Report]) -> Failure | None:
    ends = [(status, rank, r.guest) for r in reports for rank, status in r.ended if status]
    # After one rank fails, the others fail too or are ended by mpirun. Put the likely cause first.
    ends.sort(key=lambda end: (end[0] == _TERM, end[0] <= 128))
    lost = next((report for report in reports if report.alias in reports[0].lost), None)
    if lost and (not ends or ends[0][0] == _TERM):
        said = reports[0].lost[lost.alias]
        if "Permission denied" in said:
            return Failure(
                f"The SSH server in {lost.guest} refused the job's key. It said: {lost.refusal or said}"
            )
        return Failure(
            f"The {lost.guest} cannot be reached from the {reports[0].guest}. Check the network and the "
            f"firewalls between them. SSH said: {said}",
            Gap.UNREACHABLE,
        )
    if not ends:
        return None
    status, (_, rank), guest = ends[0]
    if status == _KILL:
        return Failure(f"Rank {rank}, in {guest}, was killed, perhaps for lack of memory.", Gap.KILLED)
    how = f"was ended by signal {status - 128}" if 128 < status < 160 else f"ended with status {status}"
    return Failure(f"Rank {rank}, in {guest}, {how}.")


def misplacement(reports: Sequence[Report], places: Mapping[Rank, str]) -> str:
    for report in reports:
        for rank, place in report.began:
            if (wanted := places.get(rank, "none")) != report.guest:
                return (
                    f"Rank {rank[1]} ran in {report.guest}, not in {wanted}. Call `mpirun PROGRAM` without "
                    "flags or settings for mpirun."
                )
            if place != report.here:
                return (
                    f"Rank {rank[1]} ran outside the cores or the limits of {report.guest}. It ran on CPUs "
                    f"{place.split()[-1]}, and the guest has {report.here.split()[-1]}. Remove anything "
                    "from the benchmark's command that changes its CPUs or cgroup, such as taskset."
                )
    if missing := places.keys() - {rank for report in reports for rank, _ in report.began}:
        return f"Rank {min(missing)[1]} never ran. Start the program with a plain `mpirun PROGRAM`."
    return ""
