"""The `sbcvirt` command. Tables go to stdout; progress and messages to stderr.

Imports wait until a command needs them, to keep `--help` quick.
"""

import io
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.interrupts import ending_as_ctrl_c, ignore_interrupts_until_exit

Command = Callable[..., None]
_REGRESSION, _INTERRUPTED = 3, 130

inventory_option = click.option(
    "--inventory", metavar="FILE", help="The file that describes your boards [default: boards.toml]."
)
trim_option = click.option(
    "--trim",
    default="none",
    metavar="RULE",
    help="Which runs to drop: none (the default), minmax (the lowest and the highest), warmup:N (the first "
    "N), or outliers by iqr or mad.",
)
tainted_option = click.option(
    "--tainted",
    type=click.Choice(["auto", "keep", "drop"]),
    default="auto",
    help="What to do with runs that failed a health check. auto (the default) leaves them out if the cause "
    "was outside the benchmark, such as heat. keep counts all of them, and drop counts none.",
)
study_option = click.option(
    "--study",
    "studies",
    metavar="STUDY",
    multiple=True,
    help="A study's name or a notebook's path. You can repeat this option [default: overhead and the five "
    "papers].",
)

profile_option = click.option(
    "--profile",
    metavar="NAME",
    help="The size of the work: quick (the default), paper (as in the paper, which can take days) or smoke "
    "(only to see that everything runs).",
)
remove_option = click.option(
    "--remove", metavar="WORD", multiple=True, help="Also take this word out of the text."
)


def study_options(command: Command) -> Command:
    options = [
        click.argument("studies", metavar="STUDY...", nargs=-1, required=True),
        click.option(
            "--board",
            "boards",
            metavar="BOARD",
            multiple=True,
            help="The board to measure: user@host[:port], an SSH alias, a name in boards.toml, or local. "
            "Repeat this option for several boards.",
        ),
        click.option(
            "--out",
            metavar="DIR",
            help="The output folder [default: results, or report if there is no board].",
        ),
        inventory_option,
        profile_option,
        click.option(
            "--experiment",
            "experiments",
            metavar="NAME",
            multiple=True,
            help="Run only this experiment. You can repeat this option.",
        ),
        click.option(
            "--platform",
            "platforms",
            metavar="NAME",
            multiple=True,
            help="Measure only this platform, such as native or docker. You can repeat this option.",
        ),
        click.option(
            "--repetitions",
            metavar="N|auto",
            help="The number of runs of each configuration. auto stops when the mean is known to within 1%.",
        ),
        click.option(
            "--minutes", metavar="N", help="Measure for this long, instead of a fixed number of runs."
        ),
        click.option(
            "--data", metavar="SOURCE", help="Read this campaign or table instead of the sample data."
        ),
        click.option(
            "--tainted",
            metavar="WHAT",
            help="What to do with runs that failed a health check. auto (the default) replaces them if the "
            "cause was outside the benchmark, such as heat. keep counts all of them, drop counts none, and "
            "redo measures them again.",
        ),
        click.option(
            "-p",
            "others",
            nargs=2,
            multiple=True,
            metavar="NAME VALUE",
            help="Set any parameter of the notebook.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def print_table(table: Any) -> None:
    from sbcvirt.tables.writing import write_csv

    write_csv(table, sys.stdout)


def print_answer(answer: Any) -> None:
    try:
        print_table(answer.table)
    finally:  # a reader that stops early must not hide a regression
        for message in answer.messages:
            click.echo(message, err=True)
        if answer.failed:
            sys.exit(_REGRESSION)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="sbcvirt")
def sbcvirt() -> None:
    """Measure what virtual machines and containers cost on your own single-board computer.

    \b
    For a first measurement, run:
      sbcvirt setup pi@raspberrypi.local --study overhead
      sbcvirt run overhead --board pi@raspberrypi.local

    For the options of a command, add --help after its name.
    """


@sbcvirt.command()
@click.argument("folder", metavar="DIR")
def init(folder: str) -> None:
    """Copy the notebooks into a folder, so that you can edit them.

    The folder also gets an example inventory and an example sweep. Existing files are never replaced.
    """
    from sbcvirt.commands.init import copy_into

    for file in copy_into(Path(folder).expanduser()):
        click.echo(
            f"Kept your {file}. For a fresh copy, move it away and run the same command again.", err=True
        )
    start = shlex.join(["jupyter", "lab", str(Path(folder).expanduser() / "start_here.ipynb")])
    click.echo(f"The notebooks are in {folder}. To open the first one, run `{start}`.", err=True)


@sbcvirt.command()
@study_options
def run(studies: tuple[str, ...], **options: Any) -> None:
    """Run studies on your boards, and write a report.

    STUDY is a notebook's path or one of these names: overhead, application, tuning, isolation, compare,
    start_here, noronha2018, gamess2023, raho2015, guthrie2016, beserra2016. `all` means overhead and the five
    papers.

    Without --board, sbcvirt measures nothing and makes the report from recorded data. If you run the same
    command again, it keeps the finished runs and adds the missing ones.
    """
    from sbcvirt.commands.run import run_studies
    from sbcvirt.notebook.catalogue import notebook_parameters

    run_studies(studies, notebook_parameters(studies, **options))


@sbcvirt.command()
@study_options
def plan(studies: tuple[str, ...], **options: Any) -> None:
    """Show what `run` would do, without changing anything.

    It takes the same options as `run`. It prints a CSV table with the runs, the time and the disk space that
    each experiment needs, and what would be skipped.
    """
    from sbcvirt.commands.plan import plan_studies
    from sbcvirt.notebook.catalogue import notebook_parameters

    table, total = plan_studies(studies, notebook_parameters(studies, **options))
    print_table(table)
    click.echo(total, err=True)


@sbcvirt.command()
@click.argument("file")
@click.option("--out", metavar="DIR", help="The output folder [default: the value of `out` in FILE].")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="The largest number of jobs to run at once [default: one for each board, up to 8].",
)
@click.option(
    "--again", is_flag=True, help="Also run the finished jobs, to retry their failed and skipped runs."
)
def sweep(file: str, out: str | None, jobs: int | None, again: bool) -> None:
    """Run every combination of boards, studies and parameters.

    FILE is a YAML file such as the sweep.yml that `sbcvirt init` writes. If you run the same command again,
    it continues where it stopped.
    """
    from sbcvirt.commands.sweep.run import run_sweep

    run_sweep(Path(file).expanduser(), out, jobs, again)


@sbcvirt.command()
@click.argument("board")
@study_option
@inventory_option
@profile_option
def doctor(board: str, studies: tuple[str, ...], inventory: str | None, profile: str | None) -> None:
    """Check what a board can run, and show how to fix the rest.

    BOARD is user@host[:port], an SSH alias, a name in boards.toml, or local. Nothing on it is changed.
    """
    from sbcvirt.commands.doctor import examine
    from sbcvirt.commands.survey import experiments_of
    from sbcvirt.inventory.inventory import Inventory

    for line in examine(Inventory(inventory), board, experiments_of(studies, profile), studies):
        click.echo(line)


@sbcvirt.command()
@click.argument("board")
@study_option
@inventory_option
@click.option("--yes", is_flag=True, help="Install without asking.")
@click.option(
    "--offline", is_flag=True, help="Download the packages on your computer, and send them over SSH."
)
@click.option("--reboot", is_flag=True, help="Turn on a Pi's memory cgroup and reboot it, without asking.")
def setup(board: str, studies: tuple[str, ...], inventory: str | None, **choices: bool) -> None:
    """Install what the studies need on a board and its peer.

    BOARD is user@host[:port], an SSH alias, a name in boards.toml, or local. sbcvirt lists the packages and
    asks before it installs them. It is safe to run this command again.
    """
    from sbcvirt.commands.setup.setup import set_up
    from sbcvirt.commands.survey import experiments_of
    from sbcvirt.inventory.inventory import Inventory

    set_up(Inventory(inventory), board, experiments_of(studies), studies=studies, **choices)


@sbcvirt.command()
@click.argument("board")
@inventory_option
@click.option("--force", is_flag=True, help="Clean the board even if another sbcvirt is measuring on it.")
def clean(board: str, inventory: str | None, force: bool) -> None:
    """Remove sbcvirt's files, guests and jobs from a board.

    Settings that sbcvirt changed are restored. Installed packages stay.
    """
    from sbcvirt.commands import clean
    from sbcvirt.inventory.inventory import Inventory

    clean.clean(Inventory(inventory), board, force)


@sbcvirt.command("bug-report")
@click.argument("board", required=False)
@study_option
@inventory_option
@click.option("--data", metavar="DIR", help="The output folder that has the failed runs [default: results].")
@click.option(
    "--run",
    "run_ids",
    metavar="RUN_ID",
    multiple=True,
    help="Also include this run, for example if its value is wrong.",
)
@remove_option
@click.option(
    "--raw",
    is_flag=True,
    help="Also include the text of your own notebooks, benchmarks, images and logs, which may contain "
    "secrets.",
)
@click.option(
    "--out", metavar="FILE", default="sbcvirt-bug-report.txt", show_default=True, help="The file to write."
)
def bug_report(**options: Any) -> None:
    """Write an anonymous file to attach to a bug report.

    The file has the versions, the output of `doctor` for BOARD, and the text of failed and tainted runs. Host
    names, user names and addresses are replaced. Nothing is sent anywhere.
    """
    from sbcvirt.commands.bug_report import write_report

    write_report(**options)


@sbcvirt.command()
@click.argument("name", required=False)
def benchmarks(name: str | None) -> None:
    """List the built-in benchmarks, or describe one of them.

    The description has its settings, metrics, packages and limits, and the logs that sbcvirt can read.
    """
    from sbcvirt.commands.benchmarks import describe

    for line in describe(name):
        click.echo(line)


@sbcvirt.command()
@click.argument("tool")
@click.argument("file")
def parse(tool: str, file: str) -> None:
    """Print the results in a benchmark's saved output as CSV.

    TOOL is a name from `sbcvirt benchmarks`. The columns are metric, variant, value and unit.
    FILE may have up to 1 GB, in UTF-8, Windows-1252 or UTF-16 with a byte-order mark. Terminal colours are
    ignored.
    """
    from sbcvirt.commands.parse import parse_file

    print_table(parse_file(tool, file))


@sbcvirt.command("import")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--out", metavar="DIR", help="The folder of the campaign to create or to add to.")
@click.option(
    "--dry-run", is_flag=True, help="Show each file's labels, metrics and tool version, and store nothing."
)
@click.option(
    "--pattern",
    metavar="TEXT",
    multiple=True,
    help="Take columns from the end of each file's path, as in '{board}/{platform}_{repetition}.txt'. {} "
    "ignores a part. Repeat this option for several kinds of path.",
)
@click.option("--board", metavar="NAME", help="The board [default: from the table or the path].")
@click.option(
    "--platform",
    metavar="NAME",
    help="The platform, or the table's column that has the platforms [default: from the table or the path].",
)
@click.option(
    "--benchmark",
    metavar="NAME",
    help="Read only the results of this built-in benchmark. Any other name becomes the name of the results "
    "[default: from the text].",
)
@click.option(
    "--set",
    metavar="NAME=VALUE",
    multiple=True,
    help="Set any other column, as in unit=ms or threads=4. A table that states a known unit keeps it.",
)
@click.option(
    "--value",
    metavar="COL",
    multiple=True,
    help="The table's column that has the values, if sbcvirt cannot tell. You can repeat this option, and "
    "add a unit, as in 'latency (ms)'.",
)
@click.option("--factor", metavar="COL", multiple=True, help="Keep this column of a table as a factor.")
@click.option("--ignore", metavar="COL", multiple=True, help="Leave out this column of a table.")
def import_(sources: tuple[str, ...], out: str | None, dry_run: bool, **options: Any) -> None:
    """Put logs, tables and other campaigns into one campaign.

    SOURCE is a benchmark's saved output, a CSV, TSV or xlsx file, a campaign, or a folder of these, such as
    logs/pi4/docker/run1.txt. If you import a file twice, its results are added only once.
    """
    from sbcvirt.commands.transfer import import_sources
    from sbcvirt.importing.request import Request

    given = {name: [texts] if isinstance(texts, str) else texts or [] for name, texts in options.items()}
    flags = tuple((f"--{name}", text) for name, texts in given.items() for text in texts)
    import_sources(Request(sources, flags), out, dry_run)


@sbcvirt.command()
@click.argument("campaign")
@click.option("--out", metavar="DIR", required=True, help="A new folder for the copy.")
@inventory_option
@remove_option
@click.option("--keep", metavar="NAME", multiple=True, help="Do not replace this name, such as a board's.")
@click.option(
    "--raw", is_flag=True, help="Also copy output, logs and your own commands, which may contain secrets."
)
def export(campaign: str, **options: Any) -> None:
    """Make an anonymous copy of a campaign, for sharing.

    The copy has the values, the factors and the facts about the hardware. Host names, user names and
    addresses are replaced.
    """
    from sbcvirt.commands.transfer import export_campaign

    export_campaign(campaign, **options)


@sbcvirt.command()
@click.argument("source")
@click.option(
    "--by",
    metavar="A,B",
    help="The columns to group by [default: the board, platform, metric and every factor].",
)
@click.option("--value", default="value", metavar="COL", help="The column to summarize.")
@trim_option
@tainted_option
def summarize(source: str, by: str | None, value: str, trim: str, tainted: str) -> None:
    """Print the statistics of a campaign or a table as CSV.

    Each row has the mean, standard deviation, coefficient of variation and 95% confidence interval.
    """
    from sbcvirt.commands import statistics

    print_answer(statistics.summarize(source, by, value, trim, tainted))


@sbcvirt.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option(
    "--baseline",
    metavar="native|COL=VALUE",
    help="What the other systems are compared with [default: native, or the first of several sources].",
)
@click.option(
    "--margin",
    default=5.0,
    metavar="PERCENT",
    help="The largest overhead that counts as equivalent [default: 5].",
)
@trim_option
@tainted_option
@click.option(
    "--fail-on",
    type=click.Choice(["slower", "inconclusive"]),
    help="slower: exit with status 3 if a system is slower or no longer gives results. inconclusive: also "
    "if a comparison is inconclusive or missing.",
)
@click.option(
    "--changed",
    default="",
    metavar="NAMES",
    help="What you changed on purpose, such as tool_version,governor. It may then differ from the baseline.",
)
def compare(sources: tuple[str, ...], **options: Any) -> None:
    """Compare each system with a baseline, and print CSV.

    Each row has the overhead, its 95% confidence interval and a verdict. SOURCE is a campaign or a table.

    To check for regressions, run: sbcvirt compare BEFORE AFTER --fail-on slower
    """
    from sbcvirt.commands import statistics

    print_answer(statistics.compare(sources, **options))


def _run_command() -> None:
    with ending_as_ctrl_c() as received:
        try:
            sbcvirt.main(prog_name="sbcvirt", standalone_mode=False)
            sys.stdout.flush()
        except BaseException as error:
            if received or isinstance(error, click.Abort):
                ignore_interrupts_until_exit()
            raise


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    try:
        _run_command()
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (click.Abort, KeyboardInterrupt):
        click.echo("Stopped. Finished runs are kept. Run the same command again to continue.", err=True)
        sys.exit(_INTERRUPTED)
    except SbcvirtError as error:
        sys.exit(f"sbcvirt: {error}")
    except BrokenPipeError:  # the reader, such as head, has closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(
            f"sbcvirt: {error}. Check that {Path(error.filename or '.').absolute()} exists and that you may "
            f"use it."
        )
