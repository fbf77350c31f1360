# shellcheck shell=sh disable=SC2154
whole_numbers batches 1 "$batches"
echo "Batches to run: $batches"
while [ $((batches -= 1)) -ge 0 ]; do
    fs_mark -d files -n "$files" -s 4096 -S 0 -l /dev/null >said || { cat said; exit 1; }
    tail -n 2 said
done
