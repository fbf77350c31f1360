# shellcheck shell=sh
# Copy one file through stdin or stdout, on a board or in a guest. A board may have no SFTP.

refuse() {
    printf '%s\n' "$*" >&2
    exit 1
}

# put_file PATH NAME BYTES EXECUTABLE: a lost link looks like the end of the file, so write a draft first.
put_file() {
    target=$1 draft=$SBCVIRT_FOLDER/.put.$$
    [ ! -d "$target" ] || target=$target/$2
    [ ! -e "$target" ] || [ -f "$target" ] || refuse "$target is not a regular file. Name another path."
    trap 'rm -f "$draft"' EXIT
    cat >"$draft" || exit
    [ $(($(wc -c <"$draft"))) = "$3" ] || refuse "Only a part of the file arrived. Copy it again."
    mkdir -p "${target%/*}/" && cat "$draft" >"$target" || exit
    ! $4 || chmod +x "$target"
}

# get_file PATH MOST_BYTES: print it, or end with status 3 if it is larger.
get_file() {
    [ -e "$1" ] || refuse "There is no such file. Check its name."
    [ -f "$1" ] || refuse "It is not a regular file. Pack a folder with tar first."
    [ $(($(head -c $(($2 + 1)) "$1" | wc -c))) -le "$2" ] || exit 3
    head -c $(($2 + 1)) "$1"
}
