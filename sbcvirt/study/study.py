"""`Study`, the object that a notebook uses to declare experiments, measure them and report the results."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sbcvirt import benchmarks
from sbcvirt.analysis import analogues, claims
from sbcvirt.analysis.baselines import Changed
from sbcvirt.analysis.display import Table, show
from sbcvirt.analysis.grouping import By
from sbcvirt.analysis.remarks import stand_in_lines
from sbcvirt.analysis.selection import compare_sides
from sbcvirt.analysis.summary import summarize, with_untrimmed
from sbcvirt.analysis.trimming import Trim, fingerprint
from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.campaign import rows
from sbcvirt.campaign.overview import runs_table
from sbcvirt.experiment.experiment import Experiment
from sbcvirt.experiment.stopping import Auto
from sbcvirt.experiment.system import System, in_place
from sbcvirt.figures import drawing
from sbcvirt.figures.marks import Units
from sbcvirt.figures.series import Palette
from sbcvirt.measure.plan import Choices
from sbcvirt.platforms import PLATFORMS
from sbcvirt.platforms import find as find_platform
from sbcvirt.report import opening
from sbcvirt.report.boards import boards_of
from sbcvirt.report.findings import Findings
from sbcvirt.study import dry_run, parameters
from sbcvirt.study.conclusions import Conclusions
from sbcvirt.study.experiments import Experiments
from sbcvirt.study.figures import Figures
from sbcvirt.study.imported import Imported
from sbcvirt.study.outputs import StudyFolder
from sbcvirt.study.parameters import Names
from sbcvirt.study.results import Results, experiments_in, first_with_results, with_columns
from sbcvirt.study.rule import RuleInUse
from sbcvirt.study.sources import open_source
from sbcvirt.support import jupyter, resources
from sbcvirt.support.errors import SbcvirtError, unknown_name
from sbcvirt.support.keywords import checks_keywords

T = TypeVar("T")


class Study:
    """The experiments, figures and claims of one notebook.

    The keywords are the notebook parameters, which docs/reference/commands.md explains. One is extra:
    `default_minutes` is the time budget of the quick profile if neither `minutes` nor `repetitions` is given.
    """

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
        trim: Trim = "none",
        seed: int | str = 0,
        tainted: str = "auto",
        minutes: float | str | None = None,
        default_minutes: float | None = None,
    ) -> None:
        parameters.refuse_unknown_injected()
        parameters.refuse_mistyped()
        self.name = parameters.file_name("study", name)
        self._profile = parameters.one_of("profile", profile, parameters.PROFILES)
        self._rule = RuleInUse(trim)
        self._variables: Mapping[str, Any] = {}  # the notebook's global variables
        self._repetitions = parameters.repetitions(repetitions)
        if isinstance(self._repetitions, Auto) and self._profile == "paper":
            print(
                "repetitions=auto is not used, because the paper profile has fixed numbers of runs.",
                file=sys.stderr,
            )
            self._repetitions = None
        budget = parameters.minutes(minutes)
        if budget and (repetitions or self._profile == "paper"):
            other = "repetitions" if repetitions else "the paper profile, which has fixed numbers of runs"
            raise SbcvirtError(f"minutes cannot be combined with {other}. Leave out one of the two.")
        if self._profile == "quick" and not self._repetitions:
            budget = budget or parameters.minutes(default_minutes)
        self._experiments = Experiments(parameters.names("experiments", experiments))
        wanted = parameters.names("platforms", platforms)
        # Recorded data may have platforms that sbcvirt does not know.
        known = [name for name in wanted if not data or name.partition(":")[0] in PLATFORMS]
        self._choices = Choices(
            platforms=[name for name in known if find_platform(name)],
            seed=parameters.whole_number("seed", seed, 0),
            tainted=parameters.one_of("choice for tainted runs", tainted, (*rows.TAINTED, "redo")),
            trim=self.trim,
            minutes=budget,
        )
        live = parameters.names("boards", boards)
        self._folder = StudyFolder(self.name, out or "results") if out or live else None
        self._source = open_source(
            self.name, self._experiments, self._choices, live, inventory, data, self._folder, wanted
        )
        self._results = Results()
        self._conclusions = Conclusions(self._source, self._results)
        self._figures = Figures(self.name, self._folder)
        self._answer: Any = None  # the notebook output that will show the answer

    @classmethod
    @checks_keywords
    def from_parameters(
        cls,
        name: str,
        variables: Mapping[str, Any],
        *,
        own: Sequence[str] = (),
        default_minutes: float | None = None,
    ) -> Self:
        """Make a study from the parameters in `variables`. In a notebook, pass `globals()`.

        The study follows later changes of `trim`. If you change any other parameter, make the study again.

        own: the names of your own parameters. Any other name that looks like a standard parameter is
            refused as a typing mistake.
        default_minutes: the quick profile's time budget if neither `minutes` nor `repetitions` is given.
        """
        parameters.check_parameters(*own)
        study = cls(name, default_minutes=default_minutes, **parameters.of_study(variables))
        study._variables = variables
        return study

    @property
    def trim(self) -> Trim:
        """The trimming rule in use. `finish` fails if a result was made with an earlier rule."""
        return self._rule.among(self._variables)

    def __repr__(self) -> str:
        return repr(self._overview())

    def _repr_html_(self) -> str:
        return self._overview()._repr_html_()

    @checks_keywords
    def parameter(self, name: str, kind: Any = str, *, least: float = 1) -> Any:
        """Read and check one of the notebook's own parameters. The command line may give it as text.

        An empty parameter gives None, or [] for a list.

        kind: str, int, float, bool, a tuple of the allowed words, or a list such as list[int] for "1,2,4".
            list["a", "b"] accepts several of those words.
        least: the smallest number that is allowed.
        """
        parameters.check_spelling(name, self._variables)
        return parameters.read(name, self._variables[name], kind, least)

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
        board_is: str | None = None,
        timeout: float | None = None,
        stands_in_for: Experiment | None = None,
        size: str | None = None,
        needs_peer: bool = True,
    ) -> Experiment:
        """Declare an experiment: run `benchmark` on each of `systems`, for each combination in `vary`.

        benchmark: the name of a built-in benchmark, or a `Benchmark`.
        systems: platform names, or `System(platform, **options)`.
        settings: fixed settings and options. A value may be a function that gets the board, which has
            model, architecture, word_bits, page_kib, cores, memory_mib, last_cache_mib and aes.
        vary: settings and options, each with a list of values. Every combination is run.
        repetitions: the number of runs, unless the study has its own `repetitions` or a time budget.
        combine: "mean" or "sum". It says how the instances of one run become one value.
        beside: benchmarks such as "perf" or "usage" that watch the board during each run. They run on the
            bare board, with their default settings, until their stdin ends.
        board_is: the board's role in a network benchmark, "server" or "client". By default it is the
            benchmark's own `board_is`, which is "server" for all built-in benchmarks except ping.
        timeout: the seconds that one run may take. The default is 10 minutes plus 100 times the benchmark's
            own estimate. After twice the estimate plus 10 s, the progress line says that the run is overdue.
        stands_in_for: makes this a substitute for another experiment, and selects the two together. The
            substitute runs only on boards where the other's tool is missing. If only the other experiment
            names a `medium`, the substitute runs on boards that have no `storage` in the inventory.
        size: the setting that sbcvirt scales to the board's speed if there is a time budget.
        needs_peer: with False, a network benchmark on a board without a peer runs between the guest and
            the board itself.
        """
        if timeout is not None and not (isinstance(timeout, int | float) and timeout > 0):
            raise SbcvirtError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        declared = [system if isinstance(system, System) else System(system) for system in systems]
        self._results.platforms[name] = [system.platform for system in declared]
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
            board_is=board_is or benchmarks.find(benchmark).board_is,
            timeout=timeout,
            profile=self._profile,
            stands_in_for=stands_in_for,
            in_rounds=bool(self._choices.minutes),
            size=size,
            needs_peer=needs_peer,
        )
        return self._experiments.declared[name]

    def check_experiments(self, *names: str) -> None:
        """Refuse any name in the parameter `experiments` that is not among `names`.

        Use it in a notebook that declares its experiments one at a time, where `plan` cannot know them all.
        A time budget reserves a share for each name.
        """
        self._experiments.announced = names
        for name in self._experiments.chosen:
            if name not in names:
                advice = "If you have renamed or added one, put its name in `check_experiments` too."
                raise SbcvirtError(f"{unknown_name('experiment', name, names)} {advice}")

    def plan(self) -> pd.DataFrame:
        """Check the parameters, and list what will run on each board. With no board, list the stored runs."""
        if dry_run.is_on:
            raise dry_run.NeedsResults(self._source)
        return self._source.prepare(self._experiments.selected())

    def measure(
        self, experiment: Experiment, *stand_ins: Experiment, columns: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Measure the runs that are still missing, and return the experiment's rows, including its gaps.

        With no boards, it returns the recorded rows. If it fails, `figure`, `claim` and `overhead` refuse
        the experiment's earlier rows until it succeeds.

        stand_ins: substitute experiments. Their rows are used for a board with no results of `experiment`.
        columns: columns that the rows must have even if nothing was measured. Name those that come from the
            tool's output.
        """
        if dry_run.is_on:
            raise dry_run.NeedsResults(self._source)
        if stand_ins:
            return first_with_results(
                [self.measure(each, columns=columns) for each in (experiment, *stand_ins)]
            )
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
        found = rows.select(
            self._source.rows(experiment), gaps=True, tainted=self._tainted, subject=experiment.name
        )
        self._results.rows[experiment.name] = with_columns(found, experiment)
        return with_columns(found[~rows.is_power(found, experiment.benchmark.name)], experiment, *columns)

    @checks_keywords
    def imported(self, baseline: str = "", changed: Names = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Compare and draw the results in `data` that this study did not measure, and add them to the answer.

        Returns their rows, and the comparisons that `sbcvirt compare` would print. Call it after you have
        declared the experiments and before `measure`, which then leaves those rows out.

        baseline: a platform or `COL=VALUE`. The default is native.
        changed: what you are testing, such as "tool_version". It may differ from the baseline.

        If `data` has no runs of this study, the runs of other studies are treated like imported ones.
        """
        if dry_run.is_on:
            raise dry_run.NeedsResults(self._source)
        every, apart = self._source.set_apart()
        names, baseline = parameters.names("changed", changed), "" if baseline is None else str(baseline)
        self._results.imported, self._conclusions.imported = [], None
        if not apart.any():
            if baseline or names:
                raise SbcvirtError(
                    "The parameters baseline and changed are for imported results, and there are none here. "
                    "Leave them out. To use them on measured results, give them to `sbcvirt run compare`."
                )
            return pd.DataFrame(), pd.DataFrame()
        every = rows.by_health(every, self._tainted)
        rows.select(every[apart], gaps=True, tainted=self._tainted)  # prints which runs are left out
        command = ["sbcvirt", "run", self.name, "--data", str(self._source.path)]
        command += ["--out", str(self._folder.path)] if self._folder else []
        found = Imported(every, apart, baseline, names, self.trim, shlex.join(command))
        self._results.imported, self._conclusions.imported = [found.rows], found
        self._rule.note("the imported results", self.trim)
        for name, figure in found.figures().items():
            self._figures.add(figure, name, "", found.rows)
        return found.rows, found.comparisons

    @property
    def _tainted(self) -> str:
        return "auto" if self._choices.tainted == "redo" else self._choices.tainted

    def power(self, experiment: Experiment) -> pd.DataFrame:
        """The power meters' readings and gaps for the experiment's runs. With no meter, there are no rows."""
        if experiment.name not in self._results.rows:
            self.measure(experiment)
        found = self._source.power(experiment, self._results.rows[experiment.name])
        return with_columns(found, experiment, "meter")

    def gaps(self) -> pd.DataFrame:
        """The results that are missing from the experiments so far, each with the reason."""
        return self._results.gaps()

    def hardware(self) -> pd.DataFrame:
        """A table of the boards in the data and the boards to measure. It connects to them if necessary."""
        return self._source.hardware(connect=not dry_run.is_on)

    def published(self, table: str) -> pd.DataFrame:
        """One of the tables of values that are printed in the study's paper."""
        tables = {
            file.stem.partition("_")[2]: file for file in resources.PUBLISHED.glob(f"{self.name}_*.csv")
        }
        if table not in tables:
            raise unknown_name("published table", table, tables)
        return pd.read_csv(tables[table], encoding="utf-8").assign(origin="published")

    @checks_keywords
    def summarize(self, rows: pd.DataFrame, by: By = None, *, trim: Trim | None = None) -> pd.DataFrame:
        """`sbcvirt.summarize` with the study's trimming rule, or with `trim` if you give it."""
        rule = trim or self.trim
        return with_untrimmed(summarize(rows, by, trim=rule), rows, by, rule)

    @checks_keywords
    def statistics(self, rows: pd.DataFrame, *, trim: Trim | None = None) -> Table:
        """A table to display: mean, standard deviation, coefficient of variation, 95% confidence interval."""
        summary = summarize(rows, trim=trim or self.trim)
        table = show(summary, without="study,experiment,median,min,max")
        return replace(table, caption=". ".join(filter(None, [table.caption, *stand_in_lines(summary)])))

    @checks_keywords
    def compare(
        self,
        rows: pd.DataFrame,
        baseline: str | pd.DataFrame = "native",
        *,
        platforms: Sequence[str] = (),
        margin: float = 5,
        trim: Trim | None = None,
        changed: Changed = None,
    ) -> pd.DataFrame:
        """`sbcvirt.compare` with the study's trimming rule. If one side is missing, the row gets a note.

        baseline: a platform, `COL=VALUE`, or a table of rows. Baseline rows are matched on every factor that
            they have. To compare across a factor such as `layout`, drop that column from them.
        platforms: compare only these. Each gets a row on every board, so that a claim cannot hold while one
            is missing. Their `substitutes` are included, and are marked in the column `in_place_of`.
        margin: the overhead, in percent, that still counts as equivalent.
        trim: a trimming rule to use instead of the study's.
        changed: what you are testing, such as "tool_version". It may differ between the two sides.
        """
        compared = partial(
            compare_sides, rows, baseline, margin=margin, trim=trim or self.trim, changed=changed
        )
        table = compared(platforms=platforms)
        others = self.substitutes(rows, platforms) if platforms else {}
        if isinstance(baseline, str):
            others.pop(baseline, None)
        return analogues.added(table, compared(platforms=list(others)), others) if others else table

    @checks_keywords
    def substitutes(self, rows: pd.DataFrame, platforms: Sequence[str] = ()) -> dict[str, str]:
        """Map each platform that the experiments were not declared with to the platform that it replaces.

        A substitute replaces the experiment's first guest platform. If you give a claim's `platforms` and
        that platform is not among them, it replaces the first of `platforms`.
        """
        return {
            new: old if not platforms or old in platforms else platforms[0]
            for new, old in self._results.substitutes(rows).items()
            if new not in platforms
        }

    @checks_keywords
    def figure(
        self,
        number: int | str,
        data: pd.DataFrame | Mapping[str, pd.DataFrame],
        *,
        x: str,
        title: str | None,
        label: str,
        kind: str = "bar",
        panels: str | Sequence[str] | None = None,
        series: str | None = None,
        unit: Units = None,
        trim: Trim | None = None,
        share_y: bool | str = False,
        x_label: str | None = None,
        note: str | None = None,
        log_y: bool = False,
        runs: bool = False,
        reference: tuple[str, float] | None = None,
        errorbar: str | None = "ci",
        change: bool | pd.DataFrame = False,
        paper: pd.DataFrame | None = None,
        size: drawing.Size = None,
        palette: Palette = None,
        footnote: bool = True,
        ax: Axes | Sequence[Axes] | None = None,
        suffix: str = "",
    ) -> Figure:
        """Draw a figure in your current theme, save it in the output folder, and return it.

        Your later changes to the returned figure are saved too. Rows from emulated boards get a separate
        figure, whose name ends in _emulated and which goes to the report's appendix. If all rows are
        emulated, there is only one figure. A series, value of `x` or panel with no results at all is not
        drawn, and the caption names it. Any other gap is marked in the figure.

        number: the figure's number in the paper, or a name.
        data: rows, or a dict of tables of rows. The dict's keys become the column `quantity`.
        x: the column for the horizontal axis.
        title: the title, or None for no title.
        label, x_label: the names of the value axis and of the horizontal axis.
        kind: "bar", "line", "box" or "strip".
        panels: a column whose values each get a panel, or two columns for a grid.
        series: the column for the legend. The default is the platform with its non-default options.
        unit: the unit to convert to, such as "ms". If the panels' units differ, give a dict: {"B": "MiB"}.
        trim: a trimming rule to use instead of the study's.
        share_y: True gives all panels one scale. A column of `panels` gives each of its values one scale.
        note: text for the start of the caption.
        log_y: True makes the value axis logarithmic. Bars cannot have that.
        runs: True draws each run as a dot, or as a cross if trimming dropped it.
        reference: a name and a value in the rows' own unit. It is drawn as a line across each panel whose
            values reach at least a quarter of it.
        errorbar: "ci" for the 95% confidence interval, "sd" for the standard deviation, or None. With three
            runs or fewer, the runs are drawn as dots instead.
        change: True adds panels that show the change from native. For another baseline, give the table that
            `compare` returns.
        paper: published values to mark in those panels, in the column `change_percent`. For a range, add
            `change_percent_to`. A row applies to the results that match it in the figure's columns. A row
            with no value for `x` is drawn as a line or a band.
        size: the width, or the width and the height, in inches. One column of a paper is 3.4 inches wide.
        palette: colours, as in seaborn. The keys of a dict are platforms, or the names in the legend.
        footnote: False leaves out the footnote. `study.caption` still has its facts.
        ax: your own Axes to draw on, one for each panel. Their figure is saved only by `study.save`.
        suffix: text to add to the file name.
        """
        passed_on = {name: value for name, value in locals().items() if name in drawing.KEYWORDS}
        passed_on["trim"] = trim or self.trim
        if isinstance(data, Mapping):
            joined = pd.concat([part.assign(quantity=name) for name, part in data.items()], ignore_index=True)
            data = joined.assign(quantity=pd.Categorical(joined["quantity"], list(data)))
        self._results.refuse_outdated(data)
        self._rule.note(f"the figure {self._figures.name(number, suffix)}", self.trim, trim)
        return self._figures.draw(number, suffix, data, passed_on)

    def caption(self, number: int | str, suffix: str = "") -> str:
        """A figure's full caption: its title, boards, runs, settings and gaps."""
        name = self._figures.name(number, suffix)
        return self._figures.captions[parameters.one_of("figure", name, self._figures.captions)]

    @checks_keywords
    def save(self, figure: Any, name: str, *, caption: str = "", rows: pd.DataFrame | None = None) -> None:
        """Show any matplotlib figure, Axes or seaborn grid, and add it to figures/ and to the report.

        If you give the `rows` that it was drawn from, its caption and footnote say where they came from.
        """
        figure = getattr(figure, "figure", figure)
        if not isinstance(figure, Figure):
            raise SbcvirtError(
                f"study.save takes a matplotlib figure and then a name, not {type(figure).__name__}."
            )
        self._figures.add(figure, name, caption, rows)

    def show_appendix(self) -> None:
        """Show the figures of emulated boards, which `figure` keeps separate from measured results."""
        self._figures.show_appendix()

    @checks_keywords
    def claim(
        self,
        number: int,
        statement: str,
        comparisons: claims.Cases,
        *,
        quantity: str = "overhead_percent",
        accepted: claims.Range | Mapping[str, claims.Range] = claims.NEAR,
        label: str | None = None,
        paper: str | None = None,
        hardware: str | None = None,
        only: Mapping[str, str] | None = None,
        missing: str | None = None,
        no_analogue: str | None = None,
        figure: int | str | Sequence[int | str] | None = None,
    ) -> claims.Claim:
        """Judge the paper's claim `number`, whose text is `statement`.

        Results from a stand-in are shown, but do not decide the verdict. Results of `substitutes` get a
        separate verdict, which the report calls an analogue.

        comparisons: the table that `compare` returns, or a dict with one such table for each case.
        quantity, label: the column whose confidence interval is judged, and its name in words.
        accepted: the range in which the claim holds, by default (-5, 5). It may also be a dict with a range
            for each platform or case.
        paper: the published value, as text.
        hardware: a regular expression for the boards that the claim is about. Other boards do not decide it.
        only: a dict of such expressions for other columns, for example {"platform": "lxc|docker"}.
        missing: text that explains why there may be nothing to judge.
        no_analogue: text that explains why the claim's test means nothing on a substitute platform.
        figure: the figures that show the claim. The default is all figures of its experiments so far.
        """
        tables = comparisons.values() if isinstance(comparisons, Mapping) else [comparisons]
        basis = pd.DataFrame({"experiment": sorted(set().union(*map(experiments_in, tables)))})
        self._results.refuse_outdated(basis)
        words: dict[str, Any] = {"label": label, "paper": paper, "missing": missing}
        claim = analogues.judge_apart(
            partial(
                claims.judge,
                f"{self.name}-{number}",
                statement,
                quantity=quantity,
                accepted=accepted,
                **words,
            ),
            comparisons,
            self._results.substitutes(basis),
            hardware=hardware,
            only=only or {},
            stand_ins=self._results.stand_ins(),
            no_analogue=no_analogue,
        )
        figures = self._figures
        shown = figures.showing(experiments_in(claim.rows)) if figure is None else figures.named(figure)
        self._rule.note(f"claim {number}", self.trim)
        return self._conclusions.add_claim(claim, shown, figure)

    @checks_keywords
    def overhead(
        self, resource: str, rows: pd.DataFrame, baseline: str = "native", *, trim: Trim | None = None
    ) -> None:
        """Add `rows` to the report's answer for a `resource`, such as CPU, memory, disk, network or power.

        The rows are measurements of the same work on each system and on the `baseline`, or a table that
        already has `overhead_percent`. A meter's readings during the same runs are added to power.

        trim: a trimming rule to use instead of the study's.
        """
        self._results.refuse_outdated(rows)
        self._conclusions.add_overheads(resource, rows, baseline, trim or self.trim, fingerprint(self.trim))
        self._rule.note(f"the overhead of {resource}", self.trim, trim)

    @checks_keywords
    def paper_conclusion(self, board: str, text: str, *, worst_cases: Sequence[str] = ()) -> None:
        """Give the report a paper's conclusion about its own `board`, and the `worst_cases` that it names.

        Do not pass such selected numbers to `overhead`, which would average them.
        """
        self._conclusions.of_paper[board] = {"board": board, "text": text, "worst_cases": list(worst_cases)}

    def conclude(self, board: str, paragraphs: Mapping[str, str]) -> None:
        """Add your own findings to a board's answer, replacing those that you added for it before.

        `paragraphs` maps the first words of each paragraph to the rest of its text. Once you have called
        this, the answer has only the comparisons that you add with `overhead`.
        """
        self._conclusions.own[board] = {str(start): str(text) for start, text in paragraphs.items()}

    def show_answer(self) -> None:
        """Reserve this place in the notebook for the report's answer. `finish` fills it in."""
        if jupyter.kernel() and not dry_run.is_on:
            from IPython.display import display

            waiting = {"text/plain": "The answer will be here when the last cell has run."}
            self._answer = display(waiting, raw=True, metadata={opening.IN_NOTEBOOK: True}, display_id=True)

    def verdicts(self) -> pd.DataFrame:
        """The claims judged so far."""
        return self._conclusions.verdicts()

    def finish(self) -> None:
        """Write summary.csv and claims.csv, and save your changes to the figures. Call it in the last cell.

        It removes this study's earlier figures that were not drawn again. It fails if a board failed, if
        there are no results, or if one of your own files has the name of an output file.
        """
        if dry_run.is_on:
            return
        self._rule.refuse_others(self.trim)
        self._conclusions.link_claims(self._figures.named)
        found = self._results.rows
        if self._folder:
            self._folder.save_tables(self._results.tables(), self.trim, self.verdicts())
        self._figures.save_changes()
        if jupyter.kernel() and (self._folder or self._answer):
            findings = self._conclusions.findings(self.trim, self._figures.table())
            if self._folder:
                findings.publish()
            if self._answer:
                boards = boards_of([Findings.from_json(findings.to_json())])
                shown = opening.for_notebook(opening.leading(boards, self._source.kind == "boards"))
                self._answer.update(shown, raw=True, metadata={opening.IN_NOTEBOOK: True})
        self._results.print_total()
        selected = [found[e.name] for e in self._experiments.selected() if e.name in found]
        self._source.raise_failures(selected + self._results.imported)
        if self._folder:
            self._folder.raise_clashes()

    def _overview(self) -> Table:
        where = "the sample" if self._source.kind == "sample" else self._source.path
        cells = show(runs_table(self._source.campaign(), self.name)).cells
        return Table(f"Runs of {self.name} in {where}", cells)
