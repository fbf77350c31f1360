"""The tracker's parser and builds. The program itself runs in test_guthrie2016.py."""

import pytest

from sbcvirt import ParseError
from sbcvirt.benchmarks import find
from sbcvirt.benchmarks.tracker import DENOISING

TRACKER = find("tracker")
PACED = """sbcvirt-tracker begins
asked=160x120 delivered=160x120 frames=2 objects=5 microseconds: frame work
33400 410
33300 390
asked=1280x720 delivered=640x480 frames=1 objects=0 microseconds: frame work
50000 49000
sbcvirt-tracker is done
"""
UNPACED = """sbcvirt-tracker begins
asked=64x48 delivered=64x48 frames=2 objects=6 microseconds: frame
21
19
sbcvirt-tracker is done
"""


def test_every_frame_is_kept_at_the_size_delivered():
    small, other = "resolution=160x120", "resolution=640x480;asked=1280x720"
    assert TRACKER.parse(PACED) == [
        *[("frame_time", 0.0334, small, 1), ("frame_time", 0.0333, small, 2)],
        *[("work_time", 0.00041, small, 1), ("work_time", 0.00039, small, 2)],
        ("objects", 2.5, small, None),
        *[("frame_time", 0.05, other, 1), ("work_time", 0.049, other, 1), ("objects", 0, other, None)],
    ]
    assert [(m.metric, m.value) for m in TRACKER.parse(UNPACED)] == [
        ("frame_time", 21e-6),
        ("frame_time", 19e-6),
        ("objects", 3),
    ]


def test_an_output_that_lacks_its_end_or_a_frame_is_refused():
    lines = PACED.splitlines(keepends=True)
    damaged = [PACED[:end] for end in range(len(PACED) - 1)]
    damaged += ["".join(lines[:n] + lines[n + 1 :]) for n in range(2, len(lines))]
    for text in [*damaged, UNPACED + PACED[:-5]]:
        with pytest.raises(ParseError):
            TRACKER.parse(text)


def test_a_build_that_ignores_the_noise_filter_gives_no_result():
    assert DENOISING.parse(PACED.replace("begins\n", "begins\ndenoise=4\n")) == TRACKER.parse(PACED)
    with pytest.raises(ParseError, match=r"does not match .*denoise"):
        DENOISING.parse(PACED)


def test_the_estimates_grow_with_the_passes_of_the_noise_filter():
    light, heavy = (TRACKER.settings | {"fps": 0} | more for more in ({}, {"denoise": 10}))
    assert DENOISING.seconds(heavy) > 5 * TRACKER.seconds(light)
    assert DENOISING.memory(heavy) > TRACKER.memory(light)


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, {"sbcvirt-tracker"}),
        ({"source": "/dev/video2"}, {"sbcvirt-tracker-capture", "libopencv_videoio.so"}),
        ({"source": "video"}, {"sbcvirt-tracker-capture", "libopencv_videoio.so", "tracker-video"}),
        (
            {"display": "virtual"},
            {"sbcvirt-tracker-window", "libopencv_videoio.so", "libopencv_highgui.so", "Xvfb"},
        ),
    ],
)
def test_only_a_source_or_display_that_needs_them_brings_the_large_modules(settings, wanted):
    needed = {tool.program for tool in TRACKER.needs if tool.when(TRACKER.settings | settings)}
    assert needed == wanted | ({"libopencv_imgproc.so"} if settings else set())
