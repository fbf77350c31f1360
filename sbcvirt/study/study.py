"""What a notebook talks to: it declares experiments, measures or loads them, and keeps what it finds."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
from matplotlib.figure import Figure

from sbcvirt import benchmarks
from sbcvirt.analysis import claims
from sbcvirt.analysis.display import Table, show
from sbcvirt.analysis.trimming import parse_rule
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.campaign import rows
from sbcvirt.campaign.overview import runs_table
from sbcvirt.experiment.experiment import Experiment, System, in_place
from sbcvirt.experiment.stopping import Auto
from sbcvirt.figures import drawing
from sbcvirt.figures.marks import Units
from sbcvirt.measure.plan import Choices
from sbcvirt.platforms import find as find_platform
from sbcvirt.report import opening
from sbcvirt.report.boards import boards_of
from sbcvirt.report.findings import Findings
from sbcvirt.study import dry_run, parameters
from sbcvirt.study.conclusions import Conclusions
from sbcvirt.study.experiments import Experiments
from sbcvirt.study.outputs import StudyFolder
from sbcvirt.study.parameters import Names
from sbcvirt.study.results import Results, with_columns
from sbcvirt.study.sources import open_source
from sbcvirt.support import jupyter, resources
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.support.keywords import checks_keywords

T = TypeVar("T")


class Study:
    """One notebook's run. The keywords are the notebook parameters; docs/reference.md explains them."""

    @checks_keywords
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
        minutes: float | str | None = None,
        default_minutes: float | None = None,
    ) -> None:
        parameters.refuse_unknown_injected()
        parameters.refuse_mistyped()
        self.name = parameters.file_name("study", name)
        self._profile = parameters.one_of("profile", profile, parameters.PROFILES)
        self._trim = str(trim)
        parse_rule(self._trim)
        self._repetitions = parameters.repetitions(repetitions)
        if isinstance(self._repetitions, Auto) and self._profile == "paper":
            print(
                "The paper profile keeps the paper's counts: repetitions=auto is not used.", file=sys.stderr
            )
            self._repetitions = None
        budget = parameters.minutes(minutes)
        if budget and (repetitions or self._profile == "paper"):
            other = "repetitions" if repetitions else "the paper profile, which has fixed counts"
            raise SbcvirtError(f"minutes cannot be combined with {other}. Leave out one of the two.")
        if self._profile == "quick" and not self._repetitions:
            budget = budget or parameters.minutes(default_minutes)
        self._experiments = Experiments(parameters.names("experiments", experiments))
        self._choices = Choices(
            platforms=[name for name in parameters.names("platforms", platforms) if find_platform(name)],
            seed=parameters.whole_number("seed", seed, 0),
            tainted=parameters.one_of("choice for tainted runs", tainted, (*rows.TAINTED, "redo")),
            trim=self._trim,
            minutes=budget,
        )
        live = parameters.names("boards", boards)
        self._folder = StudyFolder(self.name, out or "results") if out or live else None
        self._source = open_source(
            self.name, self._experiments, self._choices, live, inventory, data, self._folder
        )
        self._results = Results()
        self._conclusions = Conclusions(self._source, self._results, self._trim)
        self._answer: Any = None  # its place in the notebook

    def __repr__(self) -> str:
        return repr(self._overview())

    def _repr_html_(self) -> str:
        return self._overview()._repr_html_()

    def pick(self, *, paper: T, quick: T, smoke: T) -> T:
        """The value for the profile in use."""
        return {"paper": paper, "quick": quick, "smoke": smoke}[self._profile]

    @checks_keywords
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
        size: str | None = None,
        needs_peer: bool = True,
    ) -> Experiment:
        """Declare an experiment: `benchmark` on each of `systems`, for each combination in `vary`.

        `settings` are fixed; one may be a function of the board's facts. `combine` is how the instances
        of a run become one value. `beside` are benchmarks that watch the board meanwhile. `board_is` is
        its role in a network benchmark. `timeout` is the seconds that one run may take. An
        experiment that `stands_in_for` another runs only on boards that lack the other's tool.
        `size` names the setting that a pilot scales, if there is a time budget. Unless it `needs_peer`, a
        network benchmark on a board without one runs between the guest and the board.
        """
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise SbcvirtError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        declared = [system if isinstance(system, System) else System(system) for system in systems]
        count = self._repetitions or parameters.whole_number("repetitions", repetitions, 1)
        self._experiments.declared[name] = Experiment(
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
            in_rounds=bool(self._choices.minutes),
            size=size,
            needs_peer=needs_peer,
        )
        return self._experiments.declared[name]

    def check_experiments(self, *names: str) -> None:
        """Check the parameter `experiments` now, in a notebook that declares these `names` as it goes.

        A time budget keeps a part for each of them.
        """
        self._experiments.announced = names
        for name in self._experiments.chosen:
            if name not in names:
                advice = "If you have renamed or added one, put its name in `check_experiments` too."
                raise SbcvirtError(f"{unknown_name('experiment', name, names)} {advice}")

    def plan(self) -> pd.DataFrame:
        """Check the parameters. Returns what is to run on each board, or else the runs on record."""
        if dry_run.is_on:
            raise dry_run.NeedsResults(self._source)
        return self._source.prepare(self._experiments.selected())

    def measure(self, experiment: Experiment) -> pd.DataFrame:
        """Run what is missing on the boards, if any, and return the experiment's rows with its gaps."""
        if dry_run.is_on:
            raise dry_run.NeedsResults(self._source)
        if self._experiments.is_selected(experiment):
            self._results.refused.pop(experiment.name, None)
            try:
                self._source.measure(experiment)
            except SbcvirtError as error:
                self._results.refused[experiment.name] = str(error)
                self._conclusions.drop_overheads(experiment.name)
                raise
        else:
            self._experiments.warn_if_mistyped(experiment)
        tainted = "auto" if self._choices.tainted == "redo" else self._choices.tainted
        found = rows.select(
            self._source.rows(experiment), gaps=True, tainted=tainted, subject=experiment.name
        )
        self._results.rows[experiment.name] = with_columns(found, experiment)
        return with_columns(found[~rows.is_power(found, experiment.benchmark.name)], experiment)

    def power(self, experiment: Experiment) -> pd.DataFrame:
        """What the boards' meters read during the experiment's runs, with its gaps. No meter, no rows."""
        if experiment.name not in self._results.rows:
            self.measure(experiment)
        found = self._source.power(experiment, self._results.rows[experiment.name])
        return with_columns(found, experiment, "meter")

    def gaps(self) -> pd.DataFrame:
        """What is missing from the experiments so far, and why."""
        return self._results.gaps()

    def hardware(self) -> pd.DataFrame:
        """What the boards are: those in the data, and those that are to be measured."""
        return self._source.hardware(connect=not dry_run.is_on)

    def published(self, table: str) -> pd.DataFrame:
        """One of the tables that the paper prints."""
        tables = {
            file.stem.partition("_")[2]: file for file in resources.PUBLISHED.glob(f"{self.name}_*.csv")
        }
        if table not in tables:
            raise unknown_name("published table", table, tables)
        return pd.read_csv(tables[table], encoding="utf-8").assign(origin="published")

    @checks_keywords
    def figure(
        self,
        number: int | str,
        data: pd.DataFrame,
        *,
        x: str,
        title: str,
        label: str,
        kind: str = "bar",
        panels: str | Sequence[str] | None = None,
        series: str | None = None,
        unit: Units = None,
        trim: str | None = None,
        share_y: bool | str = False,
        x_label: str | None = None,
        note: str | None = None,
        log_y: bool = False,
        runs: bool = False,
        reference: tuple[str, float] | None = None,
        suffix: str = "",
    ) -> Figure:
        """Draw the paper's figure `number`, or one with a name, from the rows in `data`. Save it in `out`.

        x, series, panels: columns. `series` is by default the platform. Two `panels` make a grid.
        title, label, x_label, note: text. `label` names the quantity, and `note` joins the footnote.
        kind: "bar" or "line".
        unit: converts the values, as "ms", or {"B": "MiB"} where panels differ.
        trim: a trimming rule in place of the study's.
        share_y: one scale for all panels, or for each value of a column of `panels`.
        log_y: a logarithmic value axis, for lines.
        runs: each run as a dot on its bar.
        reference: a name and a value in the rows' own unit, for a line across the panels.
        suffix: is added to the file's name.
        """
        self._results.refuse_outdated(data)
        figure = drawing.draw(
            data,
            x=x,
            title=title,
            label=label,
            kind=kind,
            panels=panels,
            series=series,
            unit=unit,
            trim=self._trim if trim is None else trim,
            share_y=share_y,
            x_label=x_label,
            note=note,
            log_y=log_y,
            runs=runs,
            reference=reference,
        )
        figure.set_label(title if isinstance(number, str) else f"Fig. {number}. {title}")
        if self._folder and not data.empty and not dry_run.is_on:
            self._folder.save_figure(number, suffix, figure)
        return figure

    @checks_keywords
    def claim(
        self,
        number: int,
        statement: str,
        comparisons: pd.DataFrame,
        *,
        quantity: str = "overhead_percent",
        accepted: claims.Range | Mapping[str, claims.Range] = claims.NEAR,
        label: str | None = None,
        paper: str | None = None,
        hardware: str | None = None,
        only: Mapping[str, str] | None = None,
        missing: str | None = None,
    ) -> claims.Claim:
        """Judge the paper's claim `number` on the result of `compare`.

        quantity, label: the column whose interval is judged, and its name in words.
        accepted: the range in which the claim holds, or a dict with a range for each platform.
        paper: the published value, as text.
        hardware: a regular expression for the boards that the claim is about. Other rows decide nothing.
        only: the same for other columns, as {"platform": "lxc|docker"}.
        missing: why there may be nothing to judge.
        """
        self._results.refuse_outdated(comparisons)
        claim = claims.judge(
            f"{self.name}-{number}",
            statement,
            comparisons,
            quantity,
            accepted,
            label=label,
            paper=paper,
            hardware=hardware,
            only=only,
            missing=missing,
        )
        self._conclusions.claims[claim.id] = claim
        return claim

    @checks_keywords
    def overhead(self, resource: str, rows: pd.DataFrame, baseline: str = "native") -> None:
        """Count `rows` towards the report's answer for `resource`: CPU, memory, disk, network or power.

        They are measurements of like against like, or a table that has its `overhead_percent` already.
        What a meter read during the same runs counts towards power.
        """
        self._results.refuse_outdated(rows)
        self._conclusions.add_overheads(resource, rows, baseline)

    def show_answer(self) -> None:
        """Keep this place in the notebook for the report's answer. `finish` fills it in."""
        if jupyter.kernel() and not dry_run.is_on:
            from IPython.display import display

            waiting = {"text/plain": "The answer will be here when the last cell has run."}
            self._answer = display(waiting, raw=True, metadata={opening.IN_NOTEBOOK: True}, display_id=True)

    def verdicts(self) -> pd.DataFrame:
        """The claims judged so far."""
        return self._conclusions.verdicts()

    def finish(self) -> None:
        """Write summary.csv and claims.csv. Fails if a board did, or if there are no results."""
        if dry_run.is_on:
            return
        found = self._results.rows
        if self._folder:
            self._folder.save_tables(found.values(), self._trim, self.verdicts())
            self._folder.remove_other_figures()
        if jupyter.kernel() and (self._folder or self._answer):
            findings = self._conclusions.findings()
            if self._folder:
                findings.publish()
            if self._answer:
                boards = boards_of([Findings.from_json(findings.to_json())])
                shown = opening.for_notebook(opening.leading(boards, self._source.kind == "boards"))
                self._answer.update(shown, raw=True, metadata={opening.IN_NOTEBOOK: True})
        self._results.print_total()
        self._source.raise_failures([found[e.name] for e in self._experiments.selected() if e.name in found])
        if self._folder:
            self._folder.raise_clashes()

    def _overview(self) -> Table:
        where = "the sample" if self._source.kind == "sample" else self._source.path
        cells = show(runs_table(self._source.campaign(), self.name)).cells
        return Table(f"Runs of {self.name} in {where}", cells)
