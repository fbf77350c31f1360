# shellcheck shell=sh
# List what sbcvirt has left on a host. Nothing here changes the host. Needs undo.sh.

# leftovers SPOOLS WORK: its folders' entries, and each guest, link or setting that is still to be undone.
leftovers() {
    for folder in "$1" "$2"; do
        is_ours "$folder" || continue
        for entry in "$folder"/* "$folder"/scratch/* "$folder"/undo/*; do
            case $entry in
            "$folder"/scratch | "$folder"/undo) ;;
            "$folder"/undo/*) [ ! -e "$entry" ] || printf '%s\n' "${entry##*/undo/?-}" | sed 's/-/ /' ;;
            *) [ ! -e "$entry" ] || printf '%s\n' "$entry" ;;
            esac
        done
    done
}
