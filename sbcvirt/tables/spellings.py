"""How people name platforms, tools, settings and dates in a heading, a sheet's name or a path."""

import re

_PLATFORMS = ("native", "lxc", "lxd", "docker", "podman", "kvm", "dom0", "xen", "virtualbox")
# These may be used alone or together with a platform, as in docker-gvisor.
RUNTIMES = ("incus", "containerd", "qemu", "gvisor", "kata", "firecracker", "vmware")
# These name a platform only where no other word does.
KINDS = ("vm", "container")
_JOIN = r"[\s_/-]?"
_OTHER_NAMES = {
    rf"bare(?:{_JOIN}metal)?|metal": "native",
    rf"qemu{_JOIN}kvm|kvm{_JOIN}qemu": "kvm",
    rf"xen{_JOIN}dom{_JOIN}0": "dom0",
    rf"(?:xen{_JOIN})?domu": "xen",
    rf"virtual{_JOIN}box|vbox": "virtualbox",
    rf"virtual{_JOIN}machine": "vm",
    "runsc": "gvisor",
    rf"p?7{_JOIN}z(?:ip|r|a)?": "sevenzip",
}
_NUMBERED = re.compile(rf"({'|'.join(_PLATFORMS + RUNTIMES + KINDS)})(\d+)")
NETWORKS = ("bridge", "macvlan", "nat", "host")
# A number beside one of these words is a setting, and not a measurement or a run's number.
SETTING = re.compile(
    r"(thread|instance|guest|cpu|vcpu|core|task|node|job|worker|client|connection|stream|proc|processe)s"
    r"|size|bs|bytes|kib|mib|concurrency|parallel|(io)?depth|version|kernel|limit|interval|timeout|delay"
)
_CLOCK = r"\d\d[-_:.h]?\d\d(?:[-_:.m]?\d\d(?:[.,]\d+)?s?)?(?:Z|[-+]\d\d:?\d\d)?"
_DAY = r"(?:19|20)\d\d[-_./]?[01]\d[-_./]?[0-3]\d|[0-3]?\d[-./][0-3]?\d[-./](?:19|20)\d\d"
# A date, perhaps with the time of day, or Unix time.
TIMESTAMP = re.compile(rf"(?i)(?<!\d)(?:(?:{_DAY})(?:[T_ -]?{_CLOCK})?|1\d{{9}}(?:\d{{3}})*(?:\.\d+)?)(?!\d)")


def words(text: str) -> list[str]:
    """The words of a name, in lower case, with each platform under sbcvirt's name for it."""
    text = text.lower()
    for other, ours in _OTHER_NAMES.items():
        text = re.sub(rf"(?<![^\W_])(?:{other})(?![a-z])", ours, text)
    found = re.findall(r"(?:[^\W_]|(?<=\d)\.(?=\d))+\+?", _NUMBERED.sub(r"\1 \2", text))
    # Beside a guest, `host` is its network.
    is_native = platforms_in(found) in ([], ["vm"])
    return ["native" if word == "host" and is_native else word for word in found]


def platforms_in(found: list[str]) -> list[str]:
    ours, runtimes, kinds = (
        [word for word in dict.fromkeys(found) if word in known] for known in (_PLATFORMS, RUNTIMES, KINDS)
    )
    named = ours + [word for word in runtimes if word != "qemu" or not {"kvm", "xen"} & {*ours}]
    if "vs" in found:
        return named + kinds
    if len(named) == 2 and len(ours) < 2 and "native" not in ours:
        return ["-".join(named)]
    return named or kinds


def is_platform(text: str) -> bool:
    """Whether the text is a platform's name and nothing else."""
    found = words(text)
    return bool(found) and [sorted(name.split("-")) for name in platforms_in(found)] == [sorted(found)]


def platform_named(text: str) -> str:
    """`Bare metal` is `native`. A name that sbcvirt does not know stays, in lower case."""
    return platforms_in(words(text))[0] if is_platform(text) else text.strip().lower()
