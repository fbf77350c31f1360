# shellcheck shell=sh
# In a guest, after a run: the files that a benchmark names. measure/files.py reads them.

# print_files PROCESS MOST_BYTES GLOB...: for each, a line `SIZE NAME` and its content. The size is `-` if it
# does not fit any more.
print_files() {
    own=$SBCVIRT_FOLDER/$1 left=$2 IFS=
    shift 2
    for folder in "$own" ${SBCVIRT_WORKDIR:+"$SBCVIRT_WORKDIR"}; do
        cd "$folder" || continue
        for pattern; do
            case $pattern in /*) [ "$folder" = "$own" ] || continue ;; esac
            for file in $pattern; do print_file; done
        done
    done
}

print_file() {
    case $file in *'
'*) return ;; esac
    case ${seen:-} in *"|$file|"*) return ;; esac
    # Skip files that came with the image.
    # shellcheck disable=SC3013
    [ "$folder" = "$own" ] || [ ! "$own/.began" -nt "$file" ] || return 0
    [ -f "$file" ] && size=$(wc -c <"$file") || return 0
    seen="${seen:-}|$file|"
    if [ "$size" -gt "$left" ]; then
        printf '%s\n' "- $file"
    else
        printf '%s\n' "$((size)) $file"
        # A server may still be writing it, or have cut it short.
        { head -c "$size" <"$file" && head -c "$size" /dev/zero; } | head -c "$size"
        left=$((left - size))
    fi
}
