"""The user's own images, built by real Docker on a lab board. They hold one program and no shell."""

import base64
import json
import os
import subprocess
import tarfile
from pathlib import Path

import pytest

from sbcvirt import Benchmark, Metric, SbcvirtError, System, adapt
from sbcvirt.platforms.image_archive import Archive
from tests.commands.calling import sbcvirt
from tests.helpers import (
    command_line,
    leftovers,
    log,
    measure,
    printed,
    probe,
    start_docker,
    study_on,
    wait_for,
)
from tests.platforms.test_guests import setups

ENGINES = ["docker", "podman"]
APP = Benchmark("app", "image-command", {"time": Metric("ms", r"took (\S+) ms")}, version="app version")
BUILD = r"""
mkdir -p /root/app/srv && cd /root/app
cat >app.c <<'END'
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
int main(int count, char **words) {
    char text[4096];
    if (!strcmp(words[1], "version")) return !printf("app %s\n", getenv("NAP"));
    if (!strcmp(words[1], "serve")) {
        struct sockaddr_in at = {AF_INET, htons(8080)};
        int server = socket(AF_INET, SOCK_STREAM, 0), one = 1;
        setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &one, sizeof one);
        if (bind(server, (void *)&at, sizeof at) || listen(server, 9)) return 1;
        for (;;) {
            int client = accept(server, 0, 0);
            char *reply = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
            while (read(client, text, sizeof text) > 0) send(client, reply, strlen(reply), MSG_NOSIGNAL);
            close(client);
        }
    }
    if (!atoi(getenv("NAP"))) abort();
    double began = now();
    usleep(1000 * atoi(getenv("NAP")));
    printf("user %d in %s, %s\ntook %f ms\n", getuid(), getcwd(text, sizeof text), words[1], now() - began);
}
END
gcc -O2 -static -o app app.c
for version in good:200 slower:400 crashing:0; do
    printf '%s\n' 'FROM scratch' 'COPY app /opt/app' "ENV PATH=/opt NAP=${version#*:}" 'WORKDIR /srv' \
        'USER 1234' 'ENTRYPOINT ["app"]' 'CMD ["two words"]' >Dockerfile
    docker build -q -t "app:${version%:*}" .
done
"""


@pytest.fixture(scope="module")
def builder(lab):
    """Its Docker daemon is the user's own."""
    with lab.extra("lab-builder", cpus=sorted(os.sched_getaffinity(0))[:2]) as board:
        start_docker(board)
        board.run(BUILD)
        yield board


@pytest.fixture(scope="module")
def plain(lab):
    """No daemon runs on it."""
    with lab.extra("lab-plain") as board:
        yield board


@pytest.fixture(scope="module")
def archive(builder, tmp_path_factory):
    return saved(builder, "docker save app:good", tmp_path_factory.mktemp("my images") / "app's.tar")


def saved(board, command, file):
    file.write_bytes(base64.b64decode(board.run(f"{command} | base64")))
    return file


def images(board):
    return sorted(board.run("docker images -a --format '{{.Repository}}:{{.Tag}} {{.ID}}'").splitlines())


def digest(board, name):
    return board.run(f"docker image inspect --format '{{{{.Id}}}}' {name}").strip()


def test_an_image_on_the_board_keeps_its_user_folder_and_variables(lab, builder, tmp_path):
    before = images(builder)
    rows = measure(study_on(lab, builder.name, tmp_path), APP, [System(e, image="app:good") for e in ENGINES])
    assert [text.splitlines()[0] for text in printed(tmp_path)] == ["user 1234 in /srv, two words"] * 2
    assert rows.value.between(0.2, 1).all() and set(rows.unit) == {"s"}
    assert [setup["image_digest"] for setup in setups(tmp_path)] == [digest(builder, "app:good")] * 2
    assert images(builder) == before and leftovers(builder) == []


def test_the_gate_catches_a_slower_and_a_crashing_version(lab, builder, tmp_path):
    def gate(*versions):
        out = tmp_path / versions[-1]
        systems = [System("docker", image=f"app:{version}") for version in versions]
        measure(study_on(lab, builder.name, out, tainted="keep"), APP, systems, repetitions=4)
        assert len({run["factors"]["image"] for run in log(out)[:2]}) == 2  # they take turns
        flags = ["--baseline", f"image=app:{versions[0]}", "--fail-on", "slower", "--tainted", "keep"]
        return subprocess.run(command_line("compare", out, *flags), capture_output=True, encoding="utf-8")

    assert gate("slower", "good").returncode == 0
    slower, crashing = gate("good", "slower"), gate("good", "crashing")
    assert slower.returncode == crashing.returncode == 3
    assert "slower" in slower.stdout and "app:crashing" in crashing.stderr


def test_an_archive_runs_in_both_engines_and_its_user_can_write(lab, builder, plain, archive, tmp_path):
    writes = probe('echo saved >"$SBCVIRT_RUN_FOLDER/out.txt" && app x >&2 && echo value 1', files="*.txt")
    rows = measure(study_on(lab, plain.name, tmp_path), writes, [System(e, image=archive) for e in ENGINES])
    assert list(rows.value) == [1, 1]
    assert [run["outputs"][0]["files"] for run in log(tmp_path, "raw")] == [{"out.txt": "saved\n"}] * 2
    assert {setup["image_digest"] for setup in setups(tmp_path)} == {digest(builder, "app:good")}
    assert leftovers(plain) == []


def test_an_archive_takes_no_name_from_the_users_images(lab, builder, tmp_path):
    builder.run("cd /root/app && docker tag app:good mine && docker build -q --label other=yes -t other .")
    builder.run("docker tag other mine:moved")
    file = saved(builder, "docker save mine:moved", tmp_path / "mine.tar")
    builder.run("docker tag app:good mine:moved && docker rmi other")
    before = images(builder)
    rows = measure(
        study_on(lab, builder.name, tmp_path / "a"), probe("echo value 1"), [System("docker", image=file)]
    )
    assert list(rows.value) == [1] and digest(builder, "mine:moved") == digest(builder, "app:good")
    assert not sbcvirt("clean", builder.name, "--inventory", lab.inventory).error
    assert [line for line in images(builder) if "<none>" not in line] == [
        b for b in before if "<none>" not in b
    ]


def test_compressed_and_oci_archives_and_old_versions_are_removed(lab, builder, tmp_path):
    own = "podman --root /root/store --runroot /root/run --storage-driver vfs"
    for nap in (1, 2):
        builder.run(f"printf 'FROM app:good\\nENV NAP={nap}\\n' | docker build -q -t gone:{nap} -")
    builder.run(f"docker save gone:2 | {own} load -q")
    zipped = saved(builder, "docker save gone:1 | gzip", tmp_path / "app.tar.gz")
    oci = saved(builder, f"{own} save -q --format oci-archive gone:2", tmp_path / "oci.tar")
    builder.run("docker rmi gone:1 gone:2")
    for file, version in ((zipped, "app 1"), (oci, "app 2")):
        rows = measure(study_on(lab, builder.name, tmp_path / version), APP, [System("docker", image=file)])
        assert list(rows.tool_version) == [version]
        assert len([line for line in images(builder) if "sbcvirt-image" in line]) == 1


def test_an_image_is_pulled_from_a_registry(lab, builder, tmp_path):
    builder.run(
        "printf 'version: 0.1\\nstorage: {filesystem: {rootdirectory: /root/registry}}\\n"
        "http: {addr: 127.0.0.1:5000}\\n' >/root/registry.yml\n"
        "setsid docker-registry serve /root/registry.yml </dev/null >/root/registry.log 2>&1 &\n"
        "printf '[[registry]]\\nlocation = \"localhost:5000\"\\ninsecure = true\\n'"
        " >/etc/containers/registries.conf.d/lab.conf"
    )
    wait_for(lambda: "listening on" in builder.run("cat /root/registry.log"))
    name = "localhost:5000/team/app:1"
    pushed = builder.run(f"docker tag app:good {name} && docker push {name} && docker rmi {name} >/dev/null")
    rows = measure(study_on(lab, builder.name, tmp_path), APP, [System(e, image=name) for e in ENGINES])
    assert rows.value.between(0.2, 1).all()
    assert all(setup["registry_digest"] in pushed for setup in setups(tmp_path))
    assert digest(builder, "app:good") == digest(builder, name)  # the user's own, which gained the name

    builder.run(f"cd /root/app && docker build -q --label new=yes -t {name}2 . && docker push {name}2")
    builder.run(f"docker rmi {name}2")
    measure(
        study_on(lab, builder.name, tmp_path / "new"),
        probe("echo value 1"),
        [System("docker", image=f"{name}2")],
    )
    assert [run["status"] for run in log(tmp_path / "new")] == ["ok"]
    assert not any(f"{name}2" in line for line in images(builder))


def test_an_image_of_the_users_that_has_no_name_is_not_removed(lab, builder, tmp_path):
    unnamed = builder.run("cd /root/app && docker build -q --label unnamed=yes .").strip()
    file = saved(builder, f"docker save {unnamed}", tmp_path / "unnamed.tar")
    rows = measure(
        study_on(lab, builder.name, tmp_path / "a"), probe("echo value 1"), [System("docker", image=file)]
    )
    assert list(rows.value) == [1] and not sbcvirt("clean", builder.name, "--inventory", lab.inventory).error
    assert digest(builder, unnamed) == unnamed


def test_only_a_runs_own_files_come_from_the_images_folder(lab, builder, tmp_path):
    builder.run("printf 'FROM app:good\\nUSER 0\\nWORKDIR /opt\\n' | docker build -q -t app:root -")
    writes = probe("echo $instance >new; echo value 1", files="*")
    systems = [System("docker", image="app:root", guests=1, instances=count) for count in (1, 2)]
    measure(study_on(lab, builder.name, tmp_path, profile="paper"), writes, systems)
    found = [[output.get("files") for output in run["outputs"]] for run in log(tmp_path, "raw")]
    assert found == [[{"new": "1\n"}], [None, None]]


def test_a_rebuilt_image_is_not_given_the_old_results(lab, builder, tmp_path):
    def run():
        return measure(study_on(lab, builder.name, tmp_path), APP, [System("docker", image="app")])

    builder.run("docker tag app:good app:latest")
    assert len(run()) == len(run()) == 1
    builder.run("docker tag app:slower app:latest")
    with pytest.raises(SbcvirtError, match="image_digest was"):
        run()


def test_the_images_own_server_takes_load_from_the_peer(lab, plain, archive, tmp_path):
    service = adapt("wrk", "service", server="exec image-command serve", port=8080)
    systems = [System("docker", image=archive), System("podman", image=archive, network="host")]
    settings = {"seconds": 1, "connections": 1}
    rows = measure(study_on(lab, plain.name, tmp_path), service, systems, settings=settings, beside=["usage"])
    values = rows.pivot(index="platform", columns="metric", values="value")
    assert (values.requests > 10).all() and (values.failed_requests == 0).all() and (values.cpu > 0).all()


def test_a_program_that_the_image_lacks_is_named(lab, plain, archive, tmp_path):
    rows = measure(study_on(lab, plain.name, tmp_path), "sysbench", [System("docker", image=archive)])
    assert rows.gap.str.contains("is missing the program sysbench").all()


def test_an_image_that_is_nowhere_stops_the_experiment_before_its_first_run(lab, builder, tmp_path):
    systems = ["native", System("docker", image="localhost:5999/absent")]
    measure(study := study_on(lab, builder.name, tmp_path), probe("echo value 1"), systems)
    with pytest.raises(SbcvirtError, match="could not be pulled"):
        study.finish()
    assert not [run for run in log(tmp_path) if run["status"] == "ok"] and leftovers(builder) == []


def repacked(archive, target, change):
    (folder := target.with_suffix("")).mkdir(exist_ok=True)
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)  # Python 3.11.2 has no safe extractall
    change(folder, json.loads((folder / "manifest.json").read_text("utf-8")))
    with tarfile.open(target, "w") as new:
        new.add(folder, ".")
    return target


def test_an_image_for_another_architecture_is_refused(lab, plain, archive, tmp_path):
    def for_s390x(folder, manifest):
        file = folder / manifest[0]["Config"]
        file.write_text(json.dumps(json.loads(file.read_text("utf-8")) | {"architecture": "s390x"}), "utf-8")

    system = System("docker", image=repacked(archive, tmp_path / "other.tar", for_s390x))
    with pytest.raises(SbcvirtError, match=r"built for s390x.*--platform linux/"):
        measure(study_on(lab, plain.name, tmp_path / "out"), APP, [system])


def test_a_bad_archive_is_refused_with_its_cause(builder, archive, tmp_path):
    (cut := tmp_path / "cut.tar").write_bytes(archive.read_bytes()[:100_000])
    (text := tmp_path / "text.tar").write_text("FROM scratch\n", "utf-8")
    exported = repacked(
        archive, tmp_path / "files.tar", lambda folder, _: (folder / "manifest.json").unlink()
    )
    two = saved(builder, "docker save app:good app:slower", tmp_path / "two.tar")
    causes = {
        cut: "is incomplete",
        text: "not a tar file",
        exported: "not contain a complete image",
        two: "contains 2 images",
    }
    for file, cause in (causes | {tmp_path / "absent.tar": "no image archive"}).items():
        with pytest.raises(SbcvirtError, match=cause):
            Archive(file)


@pytest.mark.parametrize("image", ["", "My App", "app:", "App:1", "-v", "a;b", "app@sha256:12", 7])
def test_what_is_no_image_is_refused_at_once(image):
    with pytest.raises(SbcvirtError, match="is not a valid image"):
        System("docker", image=image)


def test_a_path_is_always_an_archive():
    assert System("docker", image=Path("app")).options == {"image": "./app"}
    for name in ("registry.local:5000/a/b-c:1.2", "a@sha256:" + "0" * 64, "build/App.tar.gz"):
        assert System("podman", image=name).options == {"image": name}
