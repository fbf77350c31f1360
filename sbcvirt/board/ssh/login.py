"""Open a Fabric connection: jump hosts, checked host keys, and key, agent or password login."""

import logging
import shlex
import socket
from contextlib import closing, suppress
from typing import Any

import fabric
import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from sbcvirt.board import secrets
from sbcvirt.board.entry import BoardEntry
from sbcvirt.board.ssh import proxy, ssh_config
from sbcvirt.board.ssh.credentials import Credentials
from sbcvirt.board.ssh.host_keys import HostKeyCheck
from sbcvirt.support.errors import LinkLost, SbcvirtError

CONNECT_SECONDS = 15
_MOST_HOPS = 8

# paramiko logs a traceback for every dropped link, but sbcvirt has its own message for that.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class LoginRefused(SbcvirtError):
    pass


def connect(name: str, entry: BoardEntry, hops: list[fabric.Connection], *, prompt: bool = True) -> None:
    """Log in, appending each hop to `hops` for the caller to close. The board is the last."""
    route = [_Hop(name, entry, prompt, is_jump=False)]
    while jump := route[0].jump_host():
        if len(route) > _MOST_HOPS:
            raise SbcvirtError(f"The jump hosts of {name} form a loop. Fix ProxyJump in ~/.ssh/config.")
        route.insert(0, _Hop(*jump, prompt, is_jump=True))
    for hop in route:
        hops.append(hop.log_in(hops[-1] if hops else None))


class _AskMethods:
    """A paramiko authentication strategy that only asks which login methods the server accepts."""

    def __init__(self, user: str) -> None:
        self._user = user

    def authenticate(self, transport: Any) -> list[str]:
        if isinstance(first_hop := transport.sock, socket.socket):
            with suppress(OSError):  # a ProxyCommand's socket is not TCP
                first_hop.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            return list(transport.auth_none(self._user))  # a new OpenWrt has no password
        except paramiko.BadAuthenticationType as refusal:
            # paramiko would sign with SHA-2 even if the server does not announce that it supports it.
            if transport.host_key_type == "ssh-rsa" or "server-sig-algs" not in transport.server_extensions:
                transport.disabled_algorithms = {"pubkeys": ["rsa-sha2-512", "rsa-sha2-256"]}
            return refusal.allowed_types


class _Hop:
    def __init__(self, name: str, entry: BoardEntry, prompt: bool, *, is_jump: bool) -> None:
        self._entry, self._prompt, self._is_jump = entry, prompt, is_jump
        self._title = f"the jump host {name}" if is_jump else name
        self._owner = f"jump {name}" if is_jump else name
        self._target = ssh_config.resolve(entry.address, entry.ssh_config)

    def jump_host(self) -> tuple[str, BoardEntry] | None:
        entry = self._entry
        jump = entry.jump or self._target.jump
        if not jump or jump == "none":
            return None
        if entry.jump_entry:
            return jump, entry.jump_entry
        earlier, _, last = (part.strip() for part in jump.rpartition(","))
        shared = entry.model_dump(include={"key", "known_hosts", "ssh_config"})
        return last, BoardEntry.model_construct(address=last, jump=earlier or None, **shared)

    def log_in(self, gateway: fabric.Connection | None) -> fabric.Connection:
        try:
            return self._log_in(gateway)
        except IncompatiblePeer as error:
            raise SbcvirtError(
                f"sbcvirt and {self._title} have no SSH algorithm in common ({error}). Update its SSH "
                "server, or enable more algorithms there."
            ) from None
        except (paramiko.SSHException, OSError, EOFError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or str(error) or "the connection closed"
            raise LinkLost(
                f"Cannot reach {self._title} at {self._target} ({cause}). "
                "Check that it is switched on, that the address is right, and that SSH is enabled on it."
                f"{self._how_to_test()}"
            ) from None

    def _how_to_test(self) -> str:
        if self._entry.jump or self._entry.ssh_config:
            return ""  # plain ssh does not read the inventory, so it would take another route
        user, host, port = ssh_config.split(self._entry.address)
        words = ["ssh", *(["-p", str(port)] if port else []), f"{user}@{host}" if user else host]
        return f" To test that, run `{shlex.join(words)}`."

    def _log_in(self, gateway: fabric.Connection | None) -> fabric.Connection:
        target, key = self._target, self._entry.key
        credentials = Credentials(self._owner, target, key, is_jump=self._is_jump, prompt=self._prompt)
        connection, methods = self._open(gateway)
        try:
            if connection.transport.is_authenticated():
                return connection
            with closing(credentials.offers(methods)) as offers:
                for offer in offers:
                    # A server hangs up after a few wrong keys, or while a prompt waits.
                    if not connection.transport.is_active():
                        connection.client.close()
                        connection, _ = self._open(gateway)
                    if _accepts(connection.transport, target.user, offer):
                        return connection
            raise LoginRefused(
                f"The login of {target} was refused by {self._title}. Check the user name and the "
                "password. Without a terminal, put the password in the environment variable "
                f"{secrets.variable('PASSWORD', self._owner)}. To use a key, load it with `ssh-add`, or set "
                'key = "PATH" in boards.toml.' + "".join(f" {problem}" for problem in credentials.problems)
            )
        except BaseException:
            connection.client.close()
            raise

    def _open(self, gateway: fabric.Connection | None) -> tuple[fabric.Connection, list[str]]:
        """Connect and check the host key. Returns the connection and the login methods that it accepts."""
        entry, target = self._entry, self._target
        files = [entry.known_hosts] if entry.known_hosts else target.known_hosts
        check = HostKeyCheck(target, files, entry.host_key, prompt=self._prompt, is_jump=self._is_jump)
        options: dict[str, Any] = {
            "auth_strategy": _AskMethods(target.user),
            "transport_factory": check.transport,
            **dict.fromkeys(("banner_timeout", "auth_timeout", "channel_timeout"), CONNECT_SECONDS),
        }
        if target.proxy_command and not entry.jump and gateway is None:
            options["sock"] = proxy.start(target.proxy_command)
        connection = fabric.Connection(
            target.host,
            user=target.user,
            port=target.port,
            config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
            gateway=gateway or False,
            connect_timeout=CONNECT_SECONDS,
            connect_kwargs=options,
        )
        connection.client.set_missing_host_key_policy(check)
        try:
            return connection, connection.open()
        except BaseException:
            connection.client.close()
            raise


def _accepts(transport: paramiko.Transport, user: str, offer: paramiko.PKey | str) -> bool:
    try:
        if isinstance(offer, str):
            transport.auth_password(user, offer)
        else:
            transport.auth_publickey(user, offer)
    except (paramiko.SSHException, OSError, EOFError) as error:
        # paramiko raises the same exception for a refusal and for a timeout.
        if "timeout" in str(error):
            raise
    return transport.is_authenticated()
