# shellcheck shell=sh disable=SC2154,SC2034
whole_numbers calls 1 "$calls"
blocks=0 block_mib=0 # for the line that stands in for a dd that prints no time
dd if=/dev/zero of=/dev/null bs=1 count=$(((calls + 1) / 2))
