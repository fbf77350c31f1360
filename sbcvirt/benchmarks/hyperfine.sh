# shellcheck shell=sh disable=SC2154
whole_numbers processes 1 "$processes"
hyperfine --shell=none --style=none --warmup 3 --runs "$processes" --export-csv times.csv /bin/true && cat times.csv
