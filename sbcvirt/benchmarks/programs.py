"""Package names and version commands that several benchmarks share."""

C_PACKAGES = {"apt": "gcc libc6-dev", "apk": "gcc musl-dev"}
# Prints the checksum of stdin. OpenWrt has md5sum but no cksum.
CHECKSUM = "{ cksum 2>/dev/null || md5sum; }"


def checksum_version(title: str, *programs: str) -> str:
    """Make a `version` command for a tool that prints none. It uses the first installed program's MD5."""
    path = " || ".join(f"command -v {program}" for program in programs)
    # OpenWrt has md5sum but no cksum.
    return f'sum=$(md5sum <"$({path})") && echo "{title}, md5 ${{sum%% *}}"'
