# shellcheck shell=sh disable=SC2154
whole_numbers switches 1 "$switches"
# With more threads than cores, there is always another one to switch to.
threads=$((4 * $(nproc)))
sysbench threads --threads="$threads" --thread-locks="$threads" --thread-yields="$yields" \
    --events=$(((switches + yields - 1) / yields)) --time=0 run
