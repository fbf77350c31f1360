# shellcheck shell=sh disable=SC2154,SC2034,SC2016
# Load the user's own image into an engine, under a name that sbcvirt chooses. Needs engine.sh.

has_image() {
    client image inspect "$1" >/dev/null 2>&1
}

# The user's own image stores. Podman is asked only if its folders exist, because it would create them.
users_docker() {
    [ -S /var/run/docker.sock ] && env -i "PATH=$PATH" docker --config /nonexistent -H unix:///var/run/docker.sock "$@"
}

roots_podman() {
    [ -d /var/lib/containers/storage ] && env -i "PATH=$PATH" podman "$@"
}

users_podman() {
    home=$(getent passwd "${SUDO_USER:-}" | cut -d : -f 6) && [ -d "$home/.local/share/containers/storage" ] &&
        (cd / && runuser -u "$SUDO_USER" -- env -i "PATH=$PATH" "HOME=$home" "XDG_RUNTIME_DIR=/run/user/$SUDO_UID" podman "$@")
}

# find_image REFERENCE: set $holder to the store that has it, and $found to its digest. Changes nothing.
find_image() {
    case $engine in
    docker) set -- "$1" users_docker users_podman roots_podman ;;
    *) set -- "$1" users_podman roots_podman users_docker ;;
    esac
    for holder in "$2" "$3" "$4"; do
        found=$($holder image inspect --format '{{.Id}}' "$1" 2>/dev/null) || continue
        found=sha256:${found#sha256:}
        return
    done
    found=
}

# fetch_image REFERENCE WHOLE_REFERENCE: set $name, and write the file `digest`.
fetch_image() {
    find_image "$1"
    if [ -z "$found" ]; then
        earlier=$(client images --all --quiet --no-trunc)
        client pull --quiet "$2" >/dev/null 2>.said || fail "neither Docker nor Podman on the board has it, and it could \
not be pulled ($(tail -n 1 .said | tail -c 200)). Check its name. If the registry needs a login, pull it on the board."
        found=$(client image inspect --format '{{.Id}}' "$2") && found=sha256:${found#sha256:} || exit
        client image inspect --format '{{range .RepoDigests}}{{println .}}{{end}}' "$2" >registry
        # If the user already had this image, keep the pulled name. Removing it would also remove its digest.
        case $earlier in *"$found"*) is_users "$found" ;; *) false ;; esac ||
            { name_image "$2" && client rmi "$2" >/dev/null; } || exit
    elif is_users "$found"; then
        :
    elif ! { name_for_digest && has_image "$name"; }; then
        # Save it by its digest, so that the copy has none of the user's names.
        loaded=$($holder save "$found" | client load --quiet | grep -o '[0-9a-f]\{64\}')
        name_image "$loaded" || fail "it could not be copied from your own images."
    fi
    echo "$found" >digest
}

# is_users DIGEST: succeed if the user's daemon already has this image, and then set $name to the digest. If
# sbcvirt gave the image a name, removing that name later could delete the image.
is_users() {
    found=$1
    name_for_digest
    ! $owned && ! has_image "$name" && has_image "$found" && name=$found
}

name_for_digest() {
    name=$own_repository:$(printf %.16s "${found#sha256:}")
}

name_image() {
    name_for_digest && client tag "$1" "$name"
}

load_archive() {
    client load --quiet --input "$1" >/dev/null || { rm -f "$1" && exit 1; }
    rm -f "$1"
}

open_image() {
    client image inspect "$name" >about_image && echo "$name" >name || exit
    sync -f "$store"
    lend_shell
}

# forget_images KEEP...: remove the other images that sbcvirt loaded, so that old versions do not fill the
# disk.
forget_images() {
    remove_images "$own_repository" "$@"
}

# sbcvirt's scripts need a shell and a few programs, which an image may not have. So the board's own are added
# at the end of the image's PATH. They run with the board's loader and libraries.
lend_shell() (
    ! grep -qsxF "$(this_boot)" "$work/shell/.boot" || exit 0
    rm -rf "$work/shell"
    mkdir -p "$work/shell" && cd "$work/shell" && mkdir bin real lib lib: || exit
    for program in sh cat date find grep head ls md5sum mkdir readlink rm sed setsid sleep tr true wc; do
        path=$(IFS=: && for top in $PATH; do [ ! -x "$top/$program" ] || { echo "$top/$program" && break; }; done)
        [ -n "$path" ] || continue
        ldd "$path" >.needs 2>&1 || { cp -L "$path" "bin/$program" && continue; }
        cp -L "$path" "real/$program" || exit
        awk '$2 == "=>" && $3 ~ /^\// { print $3, "lib/" $1 } $1 ~ /^\// { print $1, "loader" }' .needs |
            while read -r file copy; do [ -e "$copy" ] || cp -L "$file" "$copy" || exit; done || exit
        script "$program" "exec /sbcvirt/shell/loader --library-path /sbcvirt/shell/lib /sbcvirt/shell/real/$program \"\$@\""
    done
    # A #! line takes one argument, but the loader needs two. The kernel adds this file's own path as the
    # second, and the loader reads that path as a list of folders.
    echo '#!/sbcvirt/shell/loader --library-path' >lib:/start
    script image-command '[ $# -gt 0 ] || eval "set -- $SBCVIRT_CMD"
eval "set -- $SBCVIRT_ENTRYPOINT \"\$@\""
[ $# -gt 0 ] || { echo "The image has no ENTRYPOINT or CMD. Name its program in the command." >&2; exit 1; }
exec "$@"'
    chmod -R a+rX . && chmod 755 bin/* lib:/start && sync -f . && this_boot >.boot
)

script() {
    interpreter='/sbcvirt/shell/lib:/start /sbcvirt/shell/real/sh'
    [ -e real/sh ] || interpreter=/sbcvirt/shell/bin/sh
    printf '#!%s\n%s\n' "$interpreter" "$2" >"bin/$1"
}
