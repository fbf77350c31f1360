"""Find the names of hosts and users in a campaign's text, and take them and all addresses out."""

import re
from collections.abc import Collection, Iterator, Mapping
from ipaddress import ip_address

_NAME = r"[^\W_](?:[\w.-]{0,100}[^\W_])?"
# Where tools, prompts and sbcvirt's messages print names.
_PLACES = {
    "user": (
        rf"(?<![\w.-])({_NAME})@\[?[^\W_]",
        rf"(?:/home\d*|/Users|\\Users)[/\\]+({_NAME})",
        rf"(?:\b(?:USER|LOGNAME|SUDO_USER)=|password for |\buid=\d+\(|login: (?=\S+$))({_NAME})",
    ),
    "host": (
        rf"[^\W_]@({_NAME})",
        rf"\w://(?:[^/@\s]*@)?({_NAME})",
        rf"(?i:\b(?:(?:remote_|local_)?host|node)(?:_?name)?[\"']? ?[:=][ \t]*[\"']?)({_NAME})",
        rf"(?:Connecting to host|remote host|connect to host|resolve hostname|connection from) ({_NAME})",
        rf"(?:listening on|Last login: .* from|Connection to|Cannot reach|is not on) ({_NAME})",
        rf"\bon (?:node|host) ({_NAME})",
        rf"\b(?:from|to) ({_NAME}) \(\S*\) port",
        rf"(?:nuttcp-[tr]: .*-> |\b(?:connect|accept)=|connect to |accept from )({_NAME})",
        rf"\bLinux ({_NAME}) \d+\.\d",
        rf"(?:Machine +: |system_info\":\s*\")\w+ ({_NAME})",
        rf"System: ({_NAME}): ",
        rf"^\[({_NAME}):\d+\]",
        rf"^({_NAME}) login: ",
        rf"\b(?:ssh|ping|iperf3? .*?-c|netperf .*?-H) ({_NAME})(?=\s|$)",
        rf"(?<![\w.-])({_NAME}\.(?:local|lan|home|internal|localdomain|fritz\.box))\b",
    ),
    "path": (r"`sbcvirt [^`\n]* --inventory ([^`\n]+)`",),
}
_PATTERNS = [(kind, re.compile(place, re.MULTILINE)) for kind, places in _PLACES.items() for place in places]
_IP = re.compile(
    r"(?<![^\W_])(?<!\.)(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)"
    r"|(?:(?<![\w:])|(?<=[g-z]:))(?:[0-9a-f]{0,4}:){2,7}"
    r"(?:(?:\d{1,3}\.){3}\d{1,3}|[0-9a-f]{0,4})(?:%\w+)?(?![\w:])",
    re.IGNORECASE,
)
_MAC = re.compile(r"(?i)\b[0-9a-f]{2}([:-])(?:[0-9a-f]{2}\1){4}[0-9a-f]{2}\b|\b(?:enx|wlx)[0-9a-f]{12}\b")
_HOST_KEY = re.compile(r"SHA256:[A-Za-z0-9+/]{43}")
# These words identify nobody, and are needed to describe results.
_COMMON = {
    *("root", "localhost", "local", "user", "host", "board", "server", "client", "guest", "linux", "sbcvirt"),
    *("native", "lxc", "docker", "podman", "kvm", "xen", "dom0", "virtualbox", "ssh", "the", "a", "is"),
    *("port", "qemu", "arm64", "boards.toml"),
}


def names_in(text: str) -> Iterator[tuple[str, str]]:
    """Each name, and whether it is a host, a user or a path."""
    for kind, pattern in _PATTERNS:
        for name in pattern.findall(text):
            if is_name(name):
                yield name, kind


def is_name(text: str) -> bool:
    return text.lower() not in _COMMON and not re.fullmatch(r"[\d.:]*", text) and not _is_address(text)


class Scrubber:
    """Replaces whole words, so a user `pi` leaves `pipe` and `pi4` alone."""

    def __init__(self, replacements: Mapping[str, str], kept: Collection[str] = ()) -> None:
        self._replacements = {name.lower(): new for name, new in replacements.items()}
        self._replacements |= {name.lower(): name for name in kept}
        names = "|".join(map(re.escape, sorted([*replacements, *kept], key=len, reverse=True))) or "(?!)"
        self._exact, self._any_case = (
            re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", flags) for flags in (0, re.IGNORECASE)
        )
        self._addresses: dict[str, str] = {}
        self.met: set[str] = set()  # in lower case

    def prose(self, text: str) -> str:
        """Output and messages."""
        return self.words(self._without_addresses(text))

    def words(self, text: str) -> str:
        return self._any_case.sub(self._renamed, text)

    def label(self, text: str) -> str:
        """Case counts, so that a host `odroid` leaves the model `ODROID-N2` as it is."""
        return self._exact.sub(self._renamed, self._without_addresses(text))

    def version(self, text: str) -> str:
        """Addresses are left alone here, because a version such as 5.15.90.1 looks like one."""
        return self._exact.sub(self._renamed, text)

    def _renamed(self, found: re.Match[str]) -> str:
        self.met.add(found[0].lower())
        return self._replacements.get(found[0].lower(), "name")

    def _without_addresses(self, text: str) -> str:
        text = _IP.sub(
            lambda found: self._numbered(found[0]) if _is_private_matter(found[0]) else found[0], text
        )
        return _HOST_KEY.sub("SHA256:removed", _MAC.sub(lambda found: self._numbered(found[0]), text))

    def _numbered(self, address: str) -> str:
        return self._addresses.setdefault(address, f"address-{len(self._addresses) + 1}")


def _is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def _is_private_matter(text: str) -> bool:
    return _is_address(text) and not (ip_address(text).is_loopback or ip_address(text).is_unspecified)
