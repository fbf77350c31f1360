"""How figures look: the theme, and each series' name, colour, hatch and marker."""

import zlib
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, cast

import matplotlib.style
import seaborn as sns
from matplotlib.colors import to_hex, to_rgb, to_rgba
from matplotlib.font_manager import FontProperties

from sbcvirt.figures import fonts

INK, FAINT, ALERT = "#222222", "#555555", "#b2182b"
TITLE_POINTS, TEXT_POINTS, SMALL_POINTS = 11, 8.5, 7
_OF_AXES = ("axes.", "grid.", "xtick.", "ytick.")
_ALWAYS = {"text.parse_math": False}  # a board's name may contain dollar signs


class Look(NamedTuple):
    name: str
    colour: str
    hatch: str
    marker: str
    dashes: Any = "-"


# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PLATFORMS = {
    "native": Look("Native", "#999999", "", "o"),
    "lxc": Look("LXC", "#0072b2", "", "s", (0, (4, 2))),
    "docker": Look("Docker", "#e69f00", "...", "^", (0, (1, 1.5))),
    "podman": Look("Podman", "#cc79a7", "---", "v", (0, (5, 1.5, 1, 1.5))),
    "kvm": Look("KVM", "#009e73", "\\\\\\", "D", (0, (7, 2))),
    "dom0": Look("Xen Dom0", "#a8527d", "xx", "<", (0, (3, 1))),
    "xen": Look("Xen DomU", "#d55e00", "|||", "P", (0, (2, 2))),
    "virtualbox": Look("VirtualBox", "#56b4e9", "oo", "X", (0, (4, 1.5, 1, 1.5, 1, 1.5))),
}
# Each network's name and variant. Those of one platform differ in variant.
NETWORKS = {
    "bridge": ("bridge", 0),
    "nat": ("NAT", 0),
    "macvlan": ("macvlan", 1),
    "host": ("host network", 2),
    "routed": ("routed", 2),
}
_OPTION_WORDS = {"image": "{}", "engine_args": "{}", "drivers": "{} drivers"}
_SPARE_COLOURS = ("#8877cc", "#999933", "#cc6677", "#44aa99", "#b08060", "#ddcc77", "#aa4499")
# Lighter (+) or darker (-), added hatch, marker and dashes.
_VARIANTS = (
    (0.15, "///", "p", (0, (6, 2))),
    (0.55, "xxx", "d", (0, (1.5, 1.5))),
    (-0.25, "++", "h", (0, (3, 1, 1, 1))),
    (0.35, "**", "*", (0, (2, 3))),
)


def theme() -> AbstractContextManager[None]:
    """sbcvirt's settings instead of the user's, for charts with a fixed layout."""
    return matplotlib.style.context(["default", *_default_settings(), _ALWAYS])


def users_theme() -> AbstractContextManager[None]:
    """The user's settings. sbcvirt's axes style, font and sizes apply only where the user changed none."""
    changed = {
        name for name, value in matplotlib.rcParams.items() if value != matplotlib.rcParamsDefault[name]
    }
    axes, typeface, sizes, details = _default_settings()
    defaults = {
        **({} if changed & axes.keys() else axes),
        **({} if changed & {"font.family", "font.sans-serif"} else typeface),
        **({} if "font.size" in changed else sizes),
        **details,
    }
    return matplotlib.style.context([{name: defaults[name] for name in defaults.keys() - changed}, _ALWAYS])


def _default_settings() -> list[dict[str, Any]]:
    axes = {
        **{name: value for name, value in sns.axes_style("ticks").items() if name.startswith(_OF_AXES)},
        **dict.fromkeys(
            ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK
        ),
        "axes.grid": True,
        "axes.grid.axis": "y",
        "axes.spines.right": False,
        "axes.spines.top": False,
        "grid.color": "#e4e4e4",
    }
    sizes = {"font.size": TEXT_POINTS, "axes.titlesize": TEXT_POINTS, "figure.titlesize": TITLE_POINTS}
    details = {
        "axes.formatter.limits": (-5, 9),
        "axes.formatter.useoffset": False,
        "figure.titleweight": "bold",
        "hatch.linewidth": 0.5,
        "legend.frameon": False,
        "lines.linewidth": 1.3,
        "lines.markersize": 4.5,
        "pdf.fonttype": 42,
        "savefig.dpi": 200,
    }
    return [axes, {"font.family": fonts.families()}, sizes, details]


def points(setting: str = "font.size") -> float:
    """The font size of a setting in the current theme."""
    return FontProperties(size=cast(Any, matplotlib.rcParams)[setting]).get_size_in_points()


def small_points() -> float:
    return points() * SMALL_POINTS / TEXT_POINTS


def ink(strength: float = 1) -> tuple[float, float, float, float]:
    """The theme's colour of text, which a dark theme makes light."""
    return to_rgba(matplotlib.rcParams["text.color"], strength)


def platform_name(platform: str) -> str:
    if platform.startswith("ssh:"):
        return f"{platform.removeprefix('ssh:')} (by SSH)"
    return PLATFORMS[platform].name if platform in PLATFORMS else platform


def platform_look(platform: str, network: str | None, networks: list[str]) -> Look:
    """The look of a platform, shaded for its network. `networks` are all those in the figure."""
    spare = zlib.crc32(platform.encode())
    colour, number = _SPARE_COLOURS[spare % 7], 2 + spare // 7 % 5
    look = PLATFORMS.get(platform) or _numbered(platform_name(platform), colour, number)
    if (cycle := _users_colours()) and platform in PLATFORMS:
        look = look._replace(colour=cycle[list(PLATFORMS).index(platform) % len(cycle)])
    if network is None:
        return look
    unknown = [name for name in networks if name not in NETWORKS]
    name, variant = NETWORKS.get(network) or (network, 3 + unknown.index(network))
    veth = "veth " if platform == "lxc" and network == "bridge" else ""
    return _varied(look, variant)._replace(name=f"{look.name}, {veth}{name}")


def with_options(look: Look, options: dict[str, Any]) -> Look:
    """Name a guest's options too."""
    name = look.name
    for option, value in options.items():
        if option == "inside":
            platform, comma, rest = name.partition(", ")
            name = f"{platform} in {platform_name(str(value))}{comma}{rest}"
        else:
            name += f", {option_name(option, value)}"
    return look._replace(name=name)


def option_name(option: str, value: Any) -> str:
    if str(value) in ("True", "False"):
        return f"{option.replace('_', ' ')} {'on' if str(value) == 'True' else 'off'}"
    return _OPTION_WORDS.get(option, f"{option.replace('_', ' ')} {{}}").format(value)


def apart_from(look: Look, taken: Collection[Look]) -> Look:
    """The look, or else the first variant of it that no other series has."""
    choices = [look, *(_varied(look, variant) for variant in (*range(1, len(_VARIANTS)), 0))]
    choices += [_varied(choice, variant) for choice in choices[1:] for variant in range(len(_VARIANTS))]
    used = {other[1:3] for other in taken}  # the colour and the hatch
    return next((choice for choice in choices if choice[1:3] not in used), look)


def _varied(look: Look, variant: int) -> Look:
    shade, hatch, marker, dashes = _VARIANTS[variant % len(_VARIANTS)]
    red, green, blue = (c + shade * (1 - c if shade > 0 else c) for c in to_rgb(look.colour))
    return Look(look.name, to_hex((red, green, blue)), look.hatch + hatch, marker, dashes)


def pale(look: Look) -> Look:
    """A look that dots stand out on."""
    red, green, blue = (0.6 + 0.4 * c for c in to_rgb(look.colour))
    return look._replace(colour=to_hex((red, green, blue)), hatch="")


def other_looks(names: list[str]) -> list[Look]:
    """Looks for series that are not platforms, in colours that do not suggest one."""
    colours = sns.color_palette(_users_colours() or "flare_r", len(names)).as_hex()
    return [_numbered(name, colours[number], number) for number, name in enumerate(names)]


def _users_colours() -> list[str]:
    """The colours of the user's theme, or [] if it has matplotlib's default colours."""
    own, usual = (
        settings["axes.prop_cycle"] for settings in (matplotlib.rcParams, matplotlib.rcParamsDefault)
    )
    return [] if own == usual else [to_hex(colour) for colour in own.by_key().get("color", [])]


def _numbered(name: str, colour: str, number: int) -> Look:
    return list(PLATFORMS.values())[number % len(PLATFORMS)]._replace(name=name, colour=colour)
