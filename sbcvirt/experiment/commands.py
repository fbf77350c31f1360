"""Run a benchmark's shell text in such a way that a missing program is always noticed."""

import re
from fnmatch import fnmatchcase

from sbcvirt.benchmarks.base import Benchmark
from sbcvirt.support.errors import ParseError

_ABSENT = "No such file or directory"
_NAME = r"['‘\"`]?([^\s:'’\"]+)['’\"]?"  # noqa: RUF001
_LINE, _BUILTIN = r"(?:(?:line )?\d+: )", "(?:exec: |eval: )"
_COMPLAINTS = [
    rf"\b(?:ba|da|a)?sh: (?:{_LINE}|{_BUILTIN})*{_NAME}: (?:command )?not found$",
    rf"^(?:/[^:]+|[^\s:]+): {_BUILTIN}?{_LINE}{_BUILTIN}?{_NAME}: (?:command )?not found$",  # in a script
    rf"\b(?:env|xargs|nice|ionice|nohup|timeout|taskset|chrt|setsid|stdbuf|time|find|make): "
    rf"(?:can't execute|cannot run|failed to (?:execute|run command)) {_NAME}: {_ABSENT}$",
    rf"\b(?:env|xargs|nice|make): {_NAME}: {_ABSENT}$",
    rf"\btar(?: \(child\))?: {_NAME}: Cannot exec: {_ABSENT}$",
    rf"\bbash: (?:line \d+: )?(?:exec: )?(\.{{0,2}}/[^\s:]+): {_ABSENT}$",
    rf": error while loading shared libraries: {_NAME}: ",
]
_IN_COMMAND_POSITION = re.compile(
    r"(?:^|[;|&()`{!]|\b(?:if|then|elif|else|while|until|do)\b)"
    r"(?=[ \t]*(?:\w+=\S*[ \t]+)*(\w[\w.+-]*|/[\w./+-]+)(?:[\s;|&<>)`]|$))",
    re.MULTILINE | re.ASCII,
)
# If the command redirects its errors, an alias for each missing program still reports it.
# The aliases exist only while the shell reads the block, so `command -v` is not affected.
_WATCHED = """\
_report() {{ command -v "$1" >/dev/null || echo "sh: $1: not found" >&9; "$@"; }}
for _name in {names}; do
    command -v "$_name" >/dev/null || {{ alias "$_name=_report $_name" 2>/dev/null; exec 9>&2; }}
done
{{ unalias -a
{command}
}}"""
# `trap 'kill 0' EXIT` is a common way to end helpers, and would end this shell with them.
_ENDING = "\n\n_status=$?; trap : TERM; exit $_status"


def guarded(command: str) -> str:
    if "2>" in command:
        functions = re.findall(r"([\w.+-]+)[ \t]*\([ \t]*\)", command)
        names = sorted({*_IN_COMMAND_POSITION.findall(command)} - {*functions})
        command = _WATCHED.format(names=" ".join(names), command=command)
    # Its own `exit` would skip the ending.
    kills_group = "trap" in command and re.search(r"\bkill\b[^\n;]* (0\b|-\$\$)", command)
    return ("trap : TERM; " if kills_group else "") + command + _ENDING


def check_programs_were_found(benchmark: Benchmark, text: str) -> None:
    """In a pipe or a list, a missing program leaves the exit status 0, and the command only seems fast."""
    suspects = (line[-500:] for line in text.splitlines() if "not found" in line or _ABSENT in line)
    for line in suspects:
        for found in filter(None, (re.search(complaint, line) for complaint in _COMPLAINTS)):
            if not any(fnmatchcase(found[1], name) for name in benchmark.may_lack):
                raise ParseError(
                    f"{benchmark.name} needs {found[1]}, which was not found. A guest has only the programs "
                    "in the benchmark's `needs`, so add it there, or correct its name. If the command "
                    "works without it, add it to `may_lack`."
                )
