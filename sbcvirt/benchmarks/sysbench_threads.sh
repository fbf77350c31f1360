# shellcheck shell=sh disable=SC2154
whole_numbers "switches and threads" 1 "$switches" "$threads"
sysbench threads --threads="$threads" --thread-locks="$threads" --thread-yields="$yields" \
    --events=$(((switches + yields - 1) / yields)) --time=0 run
