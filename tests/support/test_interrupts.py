"""Ctrl-C."""

import signal
import time

import pytest

from sbcvirt.support.interrupts import ignoring_repeated_ctrl_c


def test_a_repeated_ctrl_c_skips_no_clean_up_and_a_lost_one_can_be_repeated():
    usual, cleaned = signal.signal(signal.SIGINT, signal.default_int_handler), False
    try:
        with ignoring_repeated_ctrl_c():
            with pytest.raises(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
            time.sleep(0.6)
            with pytest.raises(KeyboardInterrupt):
                try:
                    signal.raise_signal(signal.SIGINT)
                finally:
                    time.sleep(0.6)
                    signal.raise_signal(signal.SIGINT)
                    cleaned = True
    finally:
        signal.signal(signal.SIGINT, usual)
    assert cleaned
