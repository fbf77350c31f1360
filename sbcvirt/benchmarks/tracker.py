"""The time for each video frame, in an OpenCV program that tracks red objects.

One thread converts a frame to HSV, keeps the red pixels, removes specks and labels the regions. It
draws a box around each region that covers at least 1/2000 of the frame. The program is one C++ file
that comes with sbcvirt. The board builds it with its own OpenCV 4.

- `resolutions` has one or more frame sizes, such as "160x120 320x240".
- `frames` and `seconds` are the minimum number of frames and the minimum time, for each resolution.
- `source` is "generated", "video", or a camera such as "/dev/video0".
- `fps` is the number of generated or video frames that arrive each second. With 0, the tracker
  never waits.
- `display` is "" to show no frames, "virtual", or an X display such as ":0".

Metrics for each resolution:

- `frame_time` has a value for each frame. It starts before the frame is grabbed, and ends when the
  frame has its boxes and is shown. So it includes any wait for the source.
- `work_time` is the same, but starts when the frame has arrived. It is left out if the tracker
  never waits.
- `objects` is the mean number of objects in a frame.

The factor `resolution` is the size that the source delivered. If a camera was asked for another
size, the factor `asked` shows that size.

Sources:

- "generated" is a loop of eight frames, with three moving red squares among other colours. A run
  fails unless every box is exactly where its square was drawn.
- "video" is a loop of the first frames of the file tracker-video.* in the inventory's `tools`
  folder. They are scaled to the resolution, and as many are used as fit in 128 MiB. The file's
  checksum is part of `tool_version`.
- A camera must be a V4L2 device. One that needs libcamera, such as the Raspberry Pi's own camera,
  does not work with OpenCV here. LXC, Docker and Podman get the device node. KVM gets the whole USB
  device, so a VM can use only a USB camera. In your own notebook, also give the camera to the
  system as its option `device`.

Generated and video frames work in any guest, and are all made before the clock starts. They then
arrive like the frames of a camera, one every 1/`fps` seconds. A tracker that has fallen behind
takes the newest frame at once.

The display "virtual" is an Xvfb server inside the measured system. It gives every platform the same
work, and needs no monitor. A real X display must allow the user to connect, and the guests that
sbcvirt creates cannot reach it.

Generated frames need only g++ and OpenCV's imgproc. A camera or video needs OpenCV's videoio, and a
display also needs highgui. Their packages add over a gigabyte to the guests' system, so
`sbcvirt setup` leaves them out. Install them on the board with
`apt-get install --no-install-recommends libopencv-videoio-dev libopencv-highgui-dev xvfb`.

Heavier frames: a recent board may reach 30 frames per second at every resolution. For more work,
give the study guthrie2016 the option `-p denoise N`. Each frame then first passes N times through a
5x5 bilateral filter, which removes noise and keeps edges. The boxes of generated frames are still
checked. Try a value with `--profile smoke -p resolutions 1280x720 -p frame_count 40`, and raise it
until the largest frames miss the deadline. In your own notebook, use the benchmark
`sbcvirt.benchmarks.tracker.DENOISING`, which has the extra setting `denoise`. The notebook
guthrie2016 has a measured example.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sbcvirt.benchmarks.base import Benchmark, Measurement, Metric, Settings, Tool
from sbcvirt.benchmarks.checks import cut_off, refuse, require_results
from sbcvirt.benchmarks.programs import CHECKSUM
from sbcvirt.benchmarks.signs import Signs
from sbcvirt.support.shell import library

_RESOLUTION = re.compile(
    r"asked=(\S+) delivered=(\S+) frames=([1-9]\d*) objects=(\d+) microseconds: frame( work)?([\d\s]*)"
)
_LOOP_BYTES = 128 << 20  # as in tracker.cpp
_SECONDS_PER_PIXEL = 40e-9
_SECONDS_PER_FILTERED_PIXEL = 100e-9  # for each pass
# OpenCV's packages depend on Mesa's drivers, which would add a gigabyte to the guests' system.
_KEEP_LIBRARIES = r"""
cp $(ldd ./sbcvirt-tracker | awk '$3 ~ /^\// && $1 !~ /^(lib(c|m|dl|rt|pthread)\.|.*ld-)/ { print $3 }') .
"""


def parse(text: str) -> list[Measurement]:
    refuse("tracker", text, "sbcvirt-tracker: ", "Fix that, and run it again.")
    require_results("tracker", text, text.count("sbcvirt-tracker is done"), "sbcvirt-tracker begins")
    blocks = _RESOLUTION.findall(text)
    require_results("tracker", text, len(blocks), "asked=")
    return [measurement for block in blocks for measurement in _frames(text, *block)]


def _frames(
    text: str, asked: str, delivered: str, frames: str, objects: str, waits: str, numbers: str
) -> Iterator[Measurement]:
    variant = f"resolution={delivered}" + (f";asked={asked}" if asked != delivered else "")
    metrics, microseconds = ["frame_time", "work_time"] if waits else ["frame_time"], numbers.split()
    if len(microseconds) != int(frames) * len(metrics):
        raise cut_off("tracker", text)
    for column, metric in enumerate(metrics):
        for sample, time in enumerate(microseconds[column :: len(metrics)], 1):
            yield Measurement(metric, int(time) / 1e6, variant, sample)
    yield Measurement("objects", int(objects) / int(frames), variant)


def _pixels(settings: Settings) -> list[int]:
    """The pixels of each resolution. Other words are ignored here, because the program reports them."""
    return [int(w) * int(h) for w, h in re.findall(r"(\d+)x(\d+)", str(settings["resolutions"]))]


def _memory(settings: Settings) -> float:
    frame = 3 * max(_pixels(settings), default=0)
    loop = max(2 * frame, _LOOP_BYTES if settings["source"] == "video" else min(8 * frame, _LOOP_BYTES))
    return (
        (20e6 if _build_for(settings) == "" else 120e6) + loop + (9 if settings.get("denoise") else 6) * frame
    )


def _seconds(settings: Settings) -> float:
    try:
        frames, seconds, fps = (float(settings[name]) for name in ("frames", "seconds", "fps"))
        per_pixel = _SECONDS_PER_PIXEL + float(settings.get("denoise", 0)) * _SECONDS_PER_FILTERED_PIXEL
    except (TypeError, ValueError):
        return 0
    period = 1 / fps if fps > 0 else 0
    return 0.5 + sum(max(seconds, frames * max(period, n * per_pixel)) for n in _pixels(settings))


def _build_for(settings: Settings) -> str:
    """The build that tracker.sh chooses. OpenCV's video and window modules add hundreds of megabytes."""
    return "-window" if settings["display"] else "" if settings["source"] == "generated" else "-capture"


def _build(suffix: str, modules: list[str], flags: str = "") -> list[Tool]:
    """One build of the program. Only the plain one includes its libraries, as the others need plug-ins."""
    program = f"sbcvirt-tracker{suffix}"
    links = " ".join(f"-lopencv_{name}" for name in [*modules, "core"])

    def when(settings: Settings) -> bool:
        return _build_for(settings) == suffix

    libraries = [
        Tool(
            f"libopencv_{name}.so",
            packages={"apt": f"libopencv-{name}-dev", "apk": "opencv-dev"},
            folders=["/usr/lib/*-linux-*", "/usr/lib", "/usr/lib64"],
            when=when,
        )
        for name in modules
    ]
    command = f"g++ -std=c++17 -O2 -s -I/usr/include/opencv4 {flags} -o {program} tracker.cpp {links}"
    compiled = Tool(
        program,
        source=Path(__file__).with_suffix(".cpp"),
        build=command if suffix else command + _KEEP_LIBRARIES,
        build_needs=[Tool("g++", packages={"apt": "g++", "apk": "g++"}), *libraries],
        when=when,
    )
    return [*libraries, compiled] if suffix else [compiled]


BENCHMARK = Benchmark(
    "tracker",
    library("benchmarks/tracker"),
    {"frame_time": Metric("s"), "work_time": Metric("s"), "objects": Metric("count")},
    settings={
        "resolutions": "640x480",
        "frames": 500,
        "seconds": 0,
        "source": "generated",
        "fps": 30,
        "display": "",
    },
    needs=[
        *_build("", ["imgproc"]),
        *_build("-capture", ["videoio", "imgproc"], "-DCAPTURE"),
        *_build("-window", ["highgui", "videoio", "imgproc"], "-DCAPTURE -DWINDOW"),
        Tool("Xvfb", packages={"apt": "xvfb", "apk": "xvfb"}, when=lambda s: s["display"] == "virtual"),
        # As a tool, the user's video reaches every kind of guest.
        Tool(
            "tracker-video",
            archives={"tracker-video.*": {}},
            build="mv tracker-video.* tracker-video",
            when=lambda s: s["source"] == "video",
        ),
    ],
    parser=parse,
    # Another video is another workload, so its checksum is part of the version.
    version=f"""
        for build in '' -capture -window; do "sbcvirt-tracker$build" --version 2>/dev/null; done | tr -d '\\n'
        if film=$(command -v tracker-video); then echo ", video $({CHECKSUM} <"$film")"; fi
    """,
    memory=_memory,
    seconds=_seconds,
)

# Heavier frames: each goes through a noise filter `denoise` times. This is a declaration of its own, since
# one more setting or another command in BENCHMARK would keep every campaign of it from resuming.
DENOISING = replace(
    BENCHMARK,
    command='export TRACKER_DENOISE="$denoise"\n' + BENCHMARK.command,
    settings={**BENCHMARK.settings, "denoise": 1},
    # A build from the inventory's `tools` folder may have no filter. The parser reports error messages.
    valid=r"^denoise=\d+$|sbcvirt-tracker: ",
)


SIGNS = Signs("sbcvirt-tracker[ :]", "sbcvirt-tracker begins")
