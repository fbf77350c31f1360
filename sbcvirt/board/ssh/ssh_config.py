"""Resolve an address as OpenSSH would. Fabric's parser ignores `Include` and `ProxyJump none`."""

import getpass
import glob
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import paramiko

from sbcvirt.board import secrets
from sbcvirt.support.errors import SbcvirtError
from sbcvirt.support.shell import last_words
from sbcvirt.support.text import read_text

_ADDRESS = re.compile(
    r"(?:ssh://)?(?:(?P<user>\w[\w.@$-]*)@)?"
    r"(?:\[(?P<ipv6>[\w:.%]+)\]|(?P<host>\w[\w.-]*))(?::(?P<port>\d{1,5}))?"
)
_DESTINATION = ("hostname", "user", "port", "identityfile", "proxyjump", "proxycommand", "hostkeyalias")
_MOST_INCLUDES = 16


@dataclass(frozen=True)
class Target:
    host: str
    port: int
    user: str
    key_name: str  # the host's name in known_hosts
    identities: list[Path]
    identities_only: bool
    known_hosts: list[Path]
    accepts_new_keys: bool
    jump: str | None
    proxy_command: str | None

    def __str__(self) -> str:
        return f"{self.user}@{self.host}:{self.port}"


def split(address: str) -> tuple[str | None, str, int | None]:
    found = _ADDRESS.fullmatch(address)
    if not found or not 0 < int(found["port"] or 22) < 65536:
        raise SbcvirtError(
            "That is not a board's address. Write user@host or user@host:port, as in pi@raspberrypi.local. "
            "Put an IPv6 address in [brackets], and do not include a password."
            + ("" if ":" in address.rpartition("@")[0] else f" You wrote {address!r}.")
        )
    return found["user"], found["ipv6"] or found["host"], int(found["port"]) if found["port"] else None


def is_alias(name: str) -> bool:
    """Whether ssh_config has settings for `name` that differ from those for any other host."""

    def settings_for(host: str) -> dict[str, list[str]]:
        options = _options(None, host, None, None)
        if options["hostname"][0].lower() == host.lower():
            del options["hostname"]
        return {key: options[key] for key in _DESTINATION if key in options}

    return bool(_ADDRESS.fullmatch(name)) and settings_for(name) != settings_for("sbcvirt-no-such-alias")


def resolve(address: str, config: Path | None = None) -> Target:
    user, alias, port = split(address)
    options = _options(user, alias, port, config)

    def first(key: str) -> str | None:
        value = options.get(key, ["none"])[0]
        return None if value == "none" else value

    host, port = first("hostname") or alias, port or int(first("port") or 22)
    user = user or first("user") or getpass.getuser()
    tokens = {"%": "%", "h": host, "n": alias, "p": str(port), "r": user, "d": str(Path.home())}

    def expand(text: str) -> str:
        return re.sub(r"%(.)", lambda token: tokens.get(token[1], token[0]), text)

    # OpenSSH prints the files joined by spaces and unquoted, so split only where a path starts.
    files = f"{first('userknownhostsfile') or '~/.ssh/known_hosts'} {first('globalknownhostsfile') or ''}"
    return Target(
        host=host,
        port=port,
        user=user,
        key_name=first("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}"),
        identities=[Path(expand(file)).expanduser() for file in options.get("identityfile", [])],
        identities_only=first("identitiesonly") == "yes",
        known_hosts=[Path(file).expanduser() for file in re.split(r" (?=[/~]|\w:)", files.strip())],
        accepts_new_keys=first("stricthostkeychecking") in ("accept-new", "no", "false", "off"),
        jump=first("proxyjump"),
        proxy_command=expand(first("proxycommand") or "") or None,
    )


def _options(user: str | None, host: str, port: int | None, config: Path | None) -> dict[str, list[str]]:
    if config is None and (usual := Path.home() / ".ssh" / "config").exists():
        config = usual
    # `ssh -G` resolves `Include` and `Match` exactly as OpenSSH does. Without ssh, read the file here.
    if not shutil.which("ssh"):
        return _options_without_ssh(host, config)
    flags = [text for flag, v in (("-F", config), ("-l", user), ("-p", port)) if v for text in (flag, str(v))]
    done = subprocess.run(
        ["ssh", "-G", *flags, host],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=secrets.without_secrets(),
    )
    if done.returncode:
        raise SbcvirtError(f"ssh cannot read its configuration: {last_words(done.stderr)}. Fix that file.")
    options: dict[str, list[str]] = {}
    for line in done.stdout.splitlines():
        key, _, value = line.partition(" ")
        options.setdefault(key, []).append(value)
    return options


def _options_without_ssh(host: str, config: Path | None) -> dict[str, list[str]]:
    try:
        found = paramiko.SSHConfig.from_text(_with_includes(config) if config else "").lookup(host)
    except (paramiko.SSHException, ValueError) as error:
        raise SbcvirtError(f"Cannot read {config}: {error}. Fix that file.") from None
    defaults = {"identityfile": [f"~/.ssh/id_{kind}" for kind in ("ed25519", "ecdsa", "rsa")]}
    return defaults | {key: v if isinstance(v, list) else [v] for key, v in found.items() if v}


def _with_includes(config: Path, section: str = "Host *", depth: int = 0) -> str:
    if depth > _MOST_INCLUDES:
        raise ValueError("its Include lines form a loop")
    lines = []
    for line in read_text(config).splitlines():
        if re.match(r"(?i)\s*(host|match)[\s=]", line):
            section = line
        if not (include := re.match(r"(?i)\s*include[\s=]+(.*)", line)):
            lines.append(line)
            continue
        for pattern in shlex.split(include[1].replace("\\", "/"), comments=True):
            files = glob.glob(str(Path.home() / ".ssh" / Path(pattern).expanduser()))  # noqa: PTH207
            for file in sorted(files):
                lines += [_with_includes(Path(file), section, depth + 1), section]
    return "\n".join(lines)
