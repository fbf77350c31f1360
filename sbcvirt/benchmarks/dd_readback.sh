# shellcheck shell=sh
# Follows dd.sh. Each transfer is announced on stderr, where dd reports too, so the order is kept.

echo "Writing the file." >&2
write_file || exit
# Not timed. It leaves the disk nothing to write while the file is read.
dd if=/dev/null of=file conv=notrunc,fsync 2>complaint || { cat complaint >&2; exit 1; }
echo "Reading the file." >&2
direction="read" transfer
