# shellcheck shell=sh disable=SC2154
# What LXC, Docker and Podman share.

# note_root_size FOLDER: measure the root's size once, so that this does not add to the start-up time. The
# engine's own figure cannot be used, because Docker 29 also counts a compressed copy.
note_root_size() {
    echo $((1024 * $(du -sk "$1/" | cut -f 1))) >"$spool/root.size"
}

report_image_size() {
    [ ! -f "$spool/root.size" ] || cat "$spool/root.size" >image_size
}
