"""Parse the container options that are lists, and check that a container really has its options."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from sbcvirt.board.session import StepFailed
from sbcvirt.support.errors import SbcvirtError, unknown_name

LISTS = ("capabilities", "ulimits", "engine_args")
# In the order of their bits.
CAPABILITIES = (
    "chown", "dac_override", "dac_read_search", "fowner", "fsetid", "kill", "setgid", "setuid", "setpcap",
    "linux_immutable", "net_bind_service", "net_broadcast", "net_admin", "net_raw", "ipc_lock", "ipc_owner",
    "sys_module", "sys_rawio", "sys_chroot", "sys_ptrace", "sys_pacct", "sys_admin", "sys_boot", "sys_nice",
    "sys_resource", "sys_time", "sys_tty_config", "mknod", "lease", "audit_write", "audit_control", "setfcap",
    "mac_override", "mac_admin", "syslog", "wake_alarm", "block_suspend", "audit_read", "perfmon", "bpf",
    "checkpoint_restore",
)  # fmt: skip
# Each ulimit with its title in /proc/self/limits. `locks` is left out, because sbcvirt uses that limit to
# mark the processes of a run.
_ULIMITS = {
    "core": "core file size", "cpu": "cpu time", "data": "data size", "fsize": "file size",
    "memlock": "locked memory", "msgqueue": "msgqueue size", "nice": "nice priority", "nofile": "open files",
    "nproc": "processes", "rss": "resident set", "rtprio": "realtime priority", "rttime": "realtime timeout",
    "sigpending": "pending signals", "stack": "stack size",
}  # fmt: skip
# Flags that conflict with those that sbcvirt sets, each with the option to use instead.
_RESERVED = {
    **dict.fromkeys(("--name", "--rm", "--detach", "-d", "--entrypoint", "--restart", "--pull", "--tty"), ""),
    **dict.fromkeys(
        ("-t", "-i", "-it", "--interactive", "--cgroup-parent", "--help", "--", "--workdir", "-w"), ""
    ),
    **dict.fromkeys(("--network", "--net", "--ip"), "network"),
    **dict.fromkeys(("--cpuset-cpus", "--cpus", "--cpu-quota"), "cpus"),
    **dict.fromkeys(("--memory", "-m", "--memory-swap"), "memory_mib"),
    "--runtime": "runtime",
}


def as_text(name: str, value: Any) -> str | None:
    """Turn a list, a dict or text into one standard text, so that equal values give the same factor."""
    if isinstance(value, Mapping) and name == "ulimits":
        value = [f"{key}={limit}" for key, limit in value.items()]
    if isinstance(value, str):
        try:
            value = shlex.split(value if name == "engine_args" else value.replace(",", " "))
        except ValueError as error:
            raise SbcvirtError(f"Cannot read {name}={value!r}: {error}. Give it as a list.") from None
    if not isinstance(value, list | tuple) or not all(isinstance(w, str) and "\0" not in w for w in value):
        raise SbcvirtError(f"{name} must be a list of strings, not {value!r}.")
    if name == "engine_args":
        return shlex.join(_flags(list(value))) or None
    items = sorted({(_capability if name == "capabilities" else _ulimit)(word) for word in value})
    if len({item.lstrip("+-").partition("=")[0] for item in items}) < len(items):
        raise SbcvirtError(
            f"{name} has conflicting values for the same name: {' '.join(items)}. Keep only one of them."
        )
    return " ".join(items) or None


def words(options: Mapping[str, Any], name: str) -> list[str]:
    return shlex.split(options.get(name) or "")


def capabilities(options: Mapping[str, Any]) -> tuple[set[str], set[str]]:
    """The capabilities to add, and those to drop. Either set may contain `all`."""
    named = words(options, "capabilities")
    added, dropped = ({word[1:] for word in named if word[0] == sign} for sign in "+-")
    return added, dropped


def ulimits(options: Mapping[str, Any]) -> dict[str, list[str]]:
    """The soft and the hard limit of each ulimit. -1 means no limit."""
    pairs = (word.split("=") for word in words(options, "ulimits"))
    return {name: (2 * limits.split(":"))[:2] for name, limits in pairs}


def read_back(
    options: Mapping[str, Any], proof: Mapping[str, str], host: Mapping[str, str]
) -> dict[str, Any]:
    """Return the security settings that a container reports. Fail if it ignored an option."""
    has, available = (_in_mask(side.get("capabilities", "0")) for side in (proof, host))
    added, dropped = capabilities(options)
    wanted = available - dropped if "all" in added else added
    unwanted = has - added if "all" in dropped else dropped
    wrong = [f"is missing {name}" for name in sorted(wanted - has)]
    wrong += [f"has {n}" for n in sorted(unwanted & has)]
    seen = {name: proof.get(f"Max {_ULIMITS[name]}", "") for name in ulimits(options)}
    for name, limits in ulimits(options).items():
        if seen[name].replace("unlimited", "-1").split() != limits:
            wrong.append(f"has the limits {seen[name]} on {name}")
    if wrong:
        raise StepFailed(
            f"The container's options were not applied: it {', '.join(wrong)}. Check that the board allows "
            "them, and that no flag in engine_args overrides them."
        )
    profile = proof.get("apparmor", "")
    return {
        "apparmor": profile.endswith("(enforce)"),
        "capabilities": proof.get("capabilities"),
        "store_bypass": proof.get("store_bypass"),  # older kernels tie this mitigation to seccomp
        **({"ulimits": seen} if seen else {}),
    }


def _in_mask(mask: str) -> set[str]:
    return {name for bit, name in enumerate(CAPABILITIES) if int(mask, 16) >> bit & 1}


def _capability(word: str) -> str:
    name = word.lower().lstrip("+-").removeprefix("cap_")
    if name not in (*CAPABILITIES, "all"):
        raise unknown_name("capability", name, [*CAPABILITIES, "all"])
    return ("-" if word.startswith("-") else "+") + name


def _ulimit(word: str) -> str:
    name, _, limits = word.replace("unlimited", "-1").partition("=")
    if name not in _ULIMITS:
        raise unknown_name("ulimit", name, _ULIMITS)
    if not re.fullmatch(r"(-1|0|[1-9][0-9]*)(:(-1|0|[1-9][0-9]*))?", limits):
        raise SbcvirtError(
            f"Write the ulimit {word!r} as {name}=LIMIT or {name}=SOFT:HARD, with whole numbers."
        )
    soft, hard = (math.inf if limit == "-1" else int(limit) for limit in (2 * limits.split(":"))[:2])
    if soft > hard:
        raise SbcvirtError(f"In the ulimit {word!r}, the soft limit is above the hard one. Write SOFT:HARD.")
    return f"{name}={limits}"


def _flags(given: list[str]) -> list[str]:
    """Join each value to its flag with `=`, so that the engine cannot read a value as the image's name."""
    flags: list[str] = []
    for word in given:
        if re.match(r"-\D", word):
            flags.append(word)
        elif flags and "=" not in flags[-1]:
            flags[-1] += f"={word}"
        else:
            raise SbcvirtError(
                f"{word!r} in engine_args does not follow a flag. Write flags and values like this: "
                '["--shm-size", "1g"].'
            )
    for flag in (flag.partition("=")[0] for flag in flags):
        if re.search(r"\s", flag):
            raise SbcvirtError(
                f"{flag!r} in engine_args contains a space. Write the flag and its value as separate items: "
                '["--shm-size", "1g"].'
            )
        if flag in _RESERVED:
            advice = f"Use the option `{_RESERVED[flag]}` instead." if _RESERVED[flag] else "Remove it."
            raise SbcvirtError(
                f"engine_args cannot have {flag}, because sbcvirt controls that setting. {advice}"
            )
    return flags
