"""What a notebook talks to: it declares experiments, measures or loads them, and keeps what it finds."""

import hashlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any, ClassVar, NamedTuple, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt import benchmarks
from sbcvirt.analysis import claims
from sbcvirt.analysis.display import Table, show
from sbcvirt.analysis.grouping import group
from sbcvirt.analysis.summary import summarize
from sbcvirt.analysis.trimming import parse_rule
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.campaign import rows, store
from sbcvirt.campaign.flatten import from_campaign
from sbcvirt.campaign.index import configuration_key
from sbcvirt.campaign.overview import hardware_table, runs_table
from sbcvirt.columns import RESERVED
from sbcvirt.experiment.experiment import Experiment, System, in_place
from sbcvirt.experiment.stopping import Auto
from sbcvirt.figures import drawing
from sbcvirt.importing import fitting
from sbcvirt.measure import revision
from sbcvirt.measure.fleet import Fleet
from sbcvirt.measure.plan import Choices
from sbcvirt.output.folder import OutputFolder
from sbcvirt.platforms import find as find_platform
from sbcvirt.report import method
from sbcvirt.report.findings import Findings
from sbcvirt.report.overheads import overheads, power_of
from sbcvirt.study import outputs, parameters
from sbcvirt.support import jupyter, resources
from sbcvirt.support.errors import SbcvirtError, unknown_name

T = TypeVar("T")
Names = str | Sequence[str] | None


class _Overheads(NamedTuple):
    """What one call of `Study.overhead` adds to the report."""

    resource: str
    basis: dict[str, str]  # the checksum of each experiment that it was worked out from
    tables: list[pd.DataFrame]

    def is_outdated_by(self, new: "_Overheads") -> bool:
        changed = any(new.basis.get(name, old) != old for name, old in self.basis.items())
        return changed and new.resource == self.resource


class Study:
    """One notebook's run. The keywords are the notebook parameters; docs/reference.md explains them."""

    # `sbcvirt plan`, `doctor` and `setup` stop a notebook here, once it has declared its experiments.
    _when_declared: ClassVar[Callable[["Study"], None] | None] = None

    def __init__(
        self,
        name: str,
        *,
        boards: Names = None,
        inventory: str | Path | None = None,
        data: str | Path | None = None,
        out: str | Path | None = None,
        profile: str = "quick",
        experiments: Names = None,
        platforms: Names = None,
        repetitions: int | str | None = None,
        trim: str = "none",
        seed: int | str = 0,
        tainted: str = "auto",
    ) -> None:
        parameters.refuse_unknown_injected()
        parameters.refuse_mistyped()
        self.name = parameters.file_name("study", name)
        self._profile = parameters.one_of("profile", profile, parameters.PROFILES)
        self._tainted = parameters.one_of("choice for tainted runs", tainted, (*rows.TAINTED, "redo"))
        self._trim = str(trim)
        parse_rule(self._trim)
        self._repetitions = parameters.repetitions(repetitions)
        if isinstance(self._repetitions, Auto) and self._profile == "paper":
            print(
                "The paper profile keeps the paper's counts: repetitions=auto is not used.", file=sys.stderr
            )
            self._repetitions = None
        self._chosen = parameters.names("experiments", experiments)
        self._choices = Choices(
            platforms=[name for name in parameters.names("platforms", platforms) if find_platform(name)],
            seed=parameters.whole_number("seed", seed, 0),
            tainted=self._tainted,
            trim=self._trim,
        )
        live = parameters.names("boards", boards)
        if live and data:
            raise SbcvirtError("Give boards to measure or data to read, not both.")
        self._out = Path(str(out or "results")).expanduser() if out or live else None
        self._field = Fleet(live, inventory, self._out, self._choices) if live and self._out else None
        if data:
            self._source = Path(str(data)).expanduser()
            if self._out:
                outputs.refuse_other_campaign(self._out, [self._source])
        elif self._out and (live or store.is_campaign(self._out)):
            self._source = self._out
        else:
            self._source = resources.SAMPLE / self.name
        self._experiments: dict[str, Experiment] = {}
        self._folder = OutputFolder(self._out) if self._out else None
        self._planned = self._folder_checked = False
        self._drawn: set[str] = set()
        self._rows: dict[str, pd.DataFrame] = {}
        self._claims: dict[str, claims.Claim] = {}
        self._overheads: list[_Overheads] = []
        self._refused: dict[str, str] = {}  # why each experiment's last `measure` gave no rows

    def __repr__(self) -> str:
        return repr(self._overview())

    def _repr_html_(self) -> str:
        return self._overview()._repr_html_()

    def pick(self, *, paper: T, quick: T, smoke: T) -> T:
        """The value for the profile in use."""
        return {"paper": paper, "quick": quick, "smoke": smoke}[self._profile]

    def experiment(
        self,
        name: str,
        benchmark: str | Benchmark,
        *,
        systems: Sequence[str | System],
        settings: Mapping[str, Any] | None = None,
        vary: Mapping[str, Sequence[Any]] | None = None,
        repetitions: int = 5,
        combine: str = "mean",
        beside: Sequence[str | Benchmark] = (),
        board_is: str = "server",
        timeout: float | None = None,
        stands_in_for: Experiment | None = None,
    ) -> Experiment:
        """Declare an experiment: `benchmark` on each of `systems`, for each combination in `vary`.

        `settings` are fixed; one may be a function of the board's facts. `combine` is how the instances
        of a run become one value. `beside` are benchmarks that watch the board meanwhile. `board_is` is
        its role in a network benchmark. `timeout` is the seconds that one run may take. An
        experiment that `stands_in_for` another runs only on boards that lack the other's tool.
        """
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise SbcvirtError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        declared = [system if isinstance(system, System) else System(system) for system in systems]
        count = self._repetitions or parameters.whole_number("repetitions", repetitions, 1)
        self._experiments[name] = Experiment(
            study=self.name,
            name=parameters.file_name("experiment", name),
            benchmark=benchmarks.find(benchmark),
            systems=in_place(declared, self._choices.platforms),
            settings=dict(settings or {}),
            vary=dict(vary or {}),
            repetitions=count.max if isinstance(count, Auto) else count,
            auto=count if isinstance(count, Auto) else None,
            combine=combine,
            beside=[benchmarks.find(other) for other in beside],
            board_is=board_is,
            timeout=timeout,
            profile=self._profile,
            stands_in_for=stands_in_for,
        )
        return self._experiments[name]

    def check_experiments(self, *names: str) -> None:
        """Check the parameter `experiments` now, in a notebook that declares these `names` as it goes."""
        for name in self._chosen:
            if name not in names:
                advice = "If you have renamed or added one, put its name in `check_experiments` too."
                raise SbcvirtError(f"{unknown_name('experiment', name, names)} {advice}")

    def plan(self) -> pd.DataFrame:
        """Check the parameters. Returns what is to run on each board, or else the runs on record."""
        if Study._when_declared:
            Study._when_declared(self)
        if self._field:
            return self._plan_boards(self._selected())
        self._selected()
        found = self._recorded.dropna(subset="value").reindex(
            columns=["board", "origin", "benchmark", "value"]
        )
        return found.groupby(["board", "origin"]).agg(measurements=("value", "size")).reset_index()

    def measure(self, experiment: Experiment) -> pd.DataFrame:
        """Run what is missing on the boards, if any, and return the experiment's rows with its gaps."""
        if Study._when_declared:
            self.plan()
        if not (selected := self._is_selected(experiment)):
            self._warn_if_mistyped(experiment)
        if self._field:
            if selected:
                self._measure_boards(experiment)
            found = self._live_rows(experiment, self._field.boards)
        else:
            found = self._recorded_rows(experiment, selected)
        tainted = "auto" if self._tainted == "redo" else self._tainted
        found = rows.select(found, gaps=True, tainted=tainted, subject=experiment.name)
        self._rows[experiment.name] = _with_columns(found, experiment)
        return _with_columns(found[~rows.is_power(found, experiment.benchmark.name)], experiment)

    def power(self, experiment: Experiment) -> pd.DataFrame:
        """What the boards' meters read during the experiment's runs, with its gaps. No meter, no rows."""
        if experiment.name not in self._rows:
            self.measure(experiment)
        found = self._rows[experiment.name]
        if not self._field and not rows.is_power(found, experiment.benchmark.name).any():
            # A user's table does not say which experiment its watts belong to.
            found = self._recorded[self._recorded.reindex(columns=["experiment"])["experiment"].isna()]
        found = found[rows.is_power(found, experiment.benchmark.name)]
        return _with_columns(found, experiment, "meter")

    def gaps(self) -> pd.DataFrame:
        """What is missing from the experiments so far, and why."""
        where = ["experiment", "benchmark", "board", "platform", "gap"]
        missing = [found.loc[found["gap"].notna(), where] for found in self._rows.values()]
        return pd.concat([pd.DataFrame(columns=where), *missing]).drop_duplicates(ignore_index=True)

    def hardware(self) -> pd.DataFrame:
        """What the boards are: those in the data, and those that are to be measured."""
        if self._field and not self._field.facts and not Study._when_declared:
            self._field.plan([])
        return hardware_table(self._campaign(), self.name, self._field.facts if self._field else None)

    def published(self, table: str) -> pd.DataFrame:
        """One of the tables that the paper prints."""
        tables = {
            file.stem.partition("_")[2]: file for file in resources.PUBLISHED.glob(f"{self.name}_*.csv")
        }
        if table not in tables:
            raise unknown_name("published table", table, tables)
        return pd.read_csv(tables[table], encoding="utf-8").assign(origin="published")

    def figure(self, number: int | str, data: pd.DataFrame, *, suffix: str = "", **options: Any) -> Figure:
        """Draw the paper's figure `number` from rows, or one with a name, and save it in `out`."""
        self._refuse_outdated(data)
        figure = drawing.draw(data, **{"trim": self._trim, **options})
        title = options["title"]
        figure.set_label(title if isinstance(number, str) else f"Fig. {number}. {title}")
        if self._folder and not data.empty:
            name = parameters.file_name("figure", number) if isinstance(number, str) else f"fig{number:02d}"
            self._drawn.update(
                outputs.save_figure(self._folder, self.name, f"{self.name}_{name}", suffix, figure)
            )
        return figure

    def claim(self, number: int, statement: str, comparisons: pd.DataFrame, **options: Any) -> claims.Claim:
        """Judge the paper's claim `number` on the result of `compare`."""
        self._refuse_outdated(comparisons)
        claim = claims.judge(f"{self.name}-{number}", statement, comparisons, **options)
        self._claims[claim.id] = claim
        return claim

    def overhead(self, resource: str, rows: pd.DataFrame, baseline: str = "native") -> None:
        """Count `rows` towards the report's answer for `resource`: CPU, memory, disk, network or power.

        They are measurements of like against like, or a table that has its `overhead_percent` already.
        What a meter read during the same runs counts towards power.
        """
        self._refuse_outdated(rows)
        new = self._overheads_of(resource, rows, baseline)
        # A cell that is run again after more runs takes the place of its earlier self.
        self._overheads = [*(old for old in self._overheads if not old.is_outdated_by(new)), new]

    def verdicts(self) -> pd.DataFrame:
        """The claims judged so far."""
        return pd.DataFrame([claim.record() for claim in self._claims.values()])

    def finish(self) -> None:
        """Write summary.csv and claims.csv. Fails if a board did, or if there are no results."""
        if self._folder:
            summaries = [
                summarize(found, [*group(found).labels, "origin"], trim=self._trim)
                for found in self._rows.values()
            ]
            outputs.save_tables(self._folder, self.name, summaries, self.verdicts())
            outputs.remove_other_figures(self._folder, self.name, self._drawn)
            if jupyter.kernel():
                self._findings().publish()
        count = sum(found["value"].count() for found in self._rows.values())
        print(f"{count} values, with checksum {_checksum(self._rows.values())}.", flush=True)
        for name in sorted(self._refused.keys() & self._rows.keys()):
            print(f"The results of {name} are earlier ones: its last measuring failed.", file=sys.stderr)
        self._raise_failures([self._rows[e.name] for e in self._selected() if e.name in self._rows])
        if self._folder:
            self._folder.raise_clashes()

    def _overview(self) -> Table:
        where = "the sample" if self._source == resources.SAMPLE / self.name else self._source
        cells = show(runs_table(self._campaign(), self.name)).cells
        return Table(f"Runs of {self.name} in {where}", cells)

    def _campaign(self) -> store.Campaign:
        return self._field.campaign() if self._field else store.Campaign(self._source)

    def _overheads_of(self, resource: str, rows: pd.DataFrame, baseline: str = "native") -> _Overheads:
        tables = [overheads(resource, rows, baseline, self._trim)]
        if resource.casefold() != "power":
            tables.append(overheads("power", power_of(rows, self._rows.values()), baseline, self._trim))
        basis = {name: _checksum([self._rows[name]]) for name in _experiments_in(rows) & self._rows.keys()}
        return _Overheads(resource, basis, tables)

    def _findings(self) -> Findings:
        counted = self._overheads or [
            self._overheads_of(name, found[~found["unit"].isin(["W", "J"])])
            for name, found in self._rows.items()
            if name not in self._refused
        ]
        measured = [found[found["value"].notna()] for found in self._rows.values()]
        values = pd.concat([pd.DataFrame(columns=RESERVED), *measured], ignore_index=True)
        tables = [table for each in counted for table in each.tables]
        compared = pd.concat([pd.DataFrame(), *tables], ignore_index=True).drop_duplicates()
        campaign = self._campaign()
        is_sample = self._source == resources.SAMPLE / self.name
        return Findings(
            study=self.name,
            source="boards" if self._field else "sample" if is_sample else "data",
            trim=self._trim,
            software=f"sbcvirt {version('sbcvirt')}, Python {python_version()}",
            origins=pd.concat([method.origins(values), method.origins(compared)]),
            overheads=compared,
            claims=self.verdicts(),
            hardware=hardware_table(campaign, self.name),
            versions=method.versions(values, campaign),
            commands=method.commands(values, campaign),
            health=method.health(self._rows.values(), campaign),
            warnings=pd.concat([pd.DataFrame(), *(method.warnings(each, self._trim) for each in measured)]),
            gaps=self.gaps(),
        )

    def _raise_failures(self, selected: list[pd.DataFrame]) -> None:
        if self._field and self._field.failures:
            raise SbcvirtError("\n".join(dict.fromkeys(self._field.failures.values())))
        if self._field and self._field.interrupted:
            raise SbcvirtError(
                f"The study was interrupted, so runs of {', '.join(self._field.interrupted)} are missing. "
                "Run all cells to add them."
            )
        if self._field:
            selected = [found[found["board"].isin(self._field.boards)] for found in selected]
        if platforms := self._choices.platforms:
            selected = [found[found["platform"].isin(platforms)] for found in selected]
        if not any(found["value"].notna().any() for found in selected):
            reasons = dict.fromkeys(reason for found in selected for reason in found["gap"].dropna())
            lead = (
                "Nothing could be measured."
                if self._field
                else f"{self._source} has no results for this study."
            )
            raise SbcvirtError("\n".join([lead, *reasons]))

    def _plan_boards(self, experiments: Sequence[Experiment]) -> pd.DataFrame:
        assert self._field and self._folder
        # Once: later on, a file in the way must not stop the measuring.
        if not self._folder_checked:
            store.refuse_other_logs(self._folder.path)
            outputs.check_study(self._folder, self.name, self._experiments)
            self._folder.raise_clashes()
            self._folder_checked = True
        self._planned = True
        return self._field.plan(experiments).drop(columns="seconds")

    def _measure_boards(self, experiment: Experiment) -> None:
        assert self._field
        self._refused.pop(experiment.name, None)
        try:
            if not self._planned:
                self._plan_boards([e for e in self._experiments.values() if self._is_selected(e)])
            self._field.measure(experiment)
        except SbcvirtError as error:
            self._refused[experiment.name] = str(error)
            self._overheads = [each for each in self._overheads if experiment.name not in each.basis]
            raise

    def _refuse_outdated(self, table: pd.DataFrame) -> None:
        """When a cell fails, the notebook's variables still hold what it gave the time before."""
        for name in sorted(_experiments_in(table) & self._refused.keys()):
            raise SbcvirtError(
                f"These results of {name} are earlier ones: its last measuring failed. {self._refused[name]}"
            )

    def _selected(self) -> list[Experiment]:
        for name in self._chosen:
            parameters.one_of("experiment", name, self._experiments)
        return [e for e in self._experiments.values() if self._is_selected(e)]

    def _is_selected(self, experiment: Experiment) -> bool:
        original = experiment.stands_in_for or experiment
        return not self._chosen or experiment.name in self._chosen or original.name in self._chosen

    def _live_rows(self, experiment: Experiment, boards: Collection[str]) -> pd.DataFrame:
        """All that the campaign has of it, whichever run or board added it."""
        campaign = self._campaign()
        if not self._is_selected(experiment):  # or measuring has revised it
            campaign = revision.preview(campaign, [experiment])
        declared = {configuration.key for configuration in experiment.configurations()}
        own = {system.platform for system in experiment.systems}
        unlike = self._field.unlike if self._field else set()
        runs = [
            run
            for run in campaign.runs
            if (run.study, run.experiment) == (self.name, experiment.name)
            and (configuration_key(run.platform, run.factors) in declared or run.platform not in own)
            and (experiment.name, run.board) not in unlike
            # A board that never answered, perhaps a typing slip, shows only while it is asked for.
            and (run.board_facts or run.board in boards)
        ]
        return from_campaign(campaign, runs)

    def _recorded_rows(self, experiment: Experiment, selected: bool) -> pd.DataFrame:
        if selected and experiment.benchmark.name not in benchmarks.BENCHMARKS:
            self._warn_if_command_differs(experiment)
        found = self._recorded if selected else self._recorded.iloc[:0]
        if selected and self._source != resources.SAMPLE / self.name:
            found = revision.revised_rows(found, self._source, experiment, store=self._source == self._out)
        if self._choices.platforms:
            found = found[found["platform"].isin(self._choices.platforms)]
        return fitting.rows_of(experiment, found)

    def _warn_if_mistyped(self, left_out: Experiment) -> None:
        """No error yet, since a later cell may declare that name."""
        undeclared = [name for name in self._chosen if name not in self._experiments]
        for name in get_close_matches(left_out.name, undeclared, 1):
            print(
                f"`experiments` names {name!r}, so {left_out.name!r} is left out. Check the spelling.",
                file=sys.stderr,
            )

    def _warn_if_command_differs(self, experiment: Experiment) -> None:
        campaign, where = self._campaign(), (self.name, experiment.name)
        runs = [run for run in campaign.index().kinds() if (run.study, run.experiment) == where]
        if any(campaign.facts[run.protocol]["command"] != experiment.benchmark.command for run in runs):
            print(
                f"These results of {experiment.name} were recorded with another command. To measure yours, "
                "name a board in `boards`.",
                file=sys.stderr,
            )

    @cached_property
    def _recorded(self) -> pd.DataFrame:
        if self._source == resources.SAMPLE / self.name and not self._source.exists():
            raise SbcvirtError(f"{self.name} has no sample data. Give it boards to measure, or data to read.")
        found = fitting.read_data(self._source)
        return found[found["study"].fillna(self.name) == self.name] if "study" in found else found


def _experiments_in(table: pd.DataFrame) -> set[str]:
    return set(table["experiment"].dropna()) if "experiment" in table else set()


def _checksum(tables: Iterable[pd.DataFrame]) -> str:
    values = sorted(value for found in tables for value in found["value"].dropna())
    return hashlib.sha256(repr(values).encode()).hexdigest()[:12]


def _with_columns(found: pd.DataFrame, experiment: Experiment, *further: str) -> pd.DataFrame:
    """With every column that a notebook may ask for, and no factor of other experiments."""
    declared = [name for c in experiment.configurations() for name in c.factors]
    used = [column for column in found if column in RESERVED or found[column].notna().any()]
    columns = list(dict.fromkeys([*used, *declared, *further, *RESERVED]))
    return found.reindex(columns=columns).reset_index(drop=True)
