"""A sweep's file, and the jobs that it makes."""

import pytest

from sbcvirt import SbcvirtError
from sbcvirt.commands.sweep import grid
from sbcvirt.commands.sweep.run import run_sweep


def read(folder, text):
    (file := folder / "sizes.yml").write_text(text, encoding="utf-8")
    return grid.read(file)


def test_every_combination_is_a_job_and_text_stays_text(tmp_path):
    text = "boards: [a, no]\nstudies: overhead, raho2015\ninventory: lab/boards.toml\n"
    text += "parameters:\n  platforms: [native, lxc]\ngrid:\n  seed: [007, 1.10]\n"
    jobs = read(tmp_path, text).jobs
    assert len(jobs) == 8
    assert jobs[-2].parameters == {
        "boards": "no",
        "inventory": str(tmp_path / "lab" / "boards.toml"),
        "out": str(tmp_path / "sizes-results" / "no" / "raho2015_seed-007"),
        "platforms": "native,lxc",
        "seed": "007",
    }
    assert jobs[-1].point == {"seed": "1.10"}


def test_null_means_not_set(tmp_path):
    (job,) = read(tmp_path, "studies: overhead\nout: ~\nboards: null\ninventory: null\ngrid: null").jobs
    assert job.parameters == {"out": str(tmp_path / "sizes-results" / "recorded" / "overhead")}


def test_folders_stay_inside_and_apart_on_any_file_system(tmp_path):
    values = ["a b", "a-b", "A-B", "../../x", "$(x)", "x.", "x", "é" * 300, "é" * 301]
    sweep = read(tmp_path, f"studies: overhead\nboards: ['..', nul, Nul]\ngrid:\n  medium: {values}")
    names = [job.folder.relative_to(sweep.out).as_posix() for job in sweep.jobs]
    assert len({name.lower() for name in names}) == 27
    assert all(name.count("/") == 1 and name.isascii() and len(name) < 150 for name in names)
    assert not any(part in ("..", "nul") or part.endswith(".") for name in names for part in name.split("/"))


@pytest.mark.parametrize(
    "text, advice",
    [
        ("", "does not describe a sweep"),
        ("- overhead", "does not describe a sweep"),
        ("study: overhead", "Did you mean 'studies'"),
        ("boards: [a]", "names no study"),
        ("studies: overhed", "Did you mean 'overhead'"),
        ("studies: overhead\nstudies: raho2015", "line 2: studies is given twice"),
        ("studies: overhead\ngrid:\n\tseed: [1]", "line 3"),
        ("studies: overhead\ngrid:\n  seed: 1", "must be a list"),
        ("studies: overhead\ngrid:\n  seed:[1]", "a space after each colon"),
        ("studies: overhead\ngrid:\n  boards: [a, b]", "Put it at the top"),
        ("studies: overhead\ngrid: {seed: [1]}\nparameters: {seed: 2}", "both parameters and grid"),
        ("studies: overhead\ngrid: {trim: [warmup: 2]}", "Put quotes"),
        ("studies: overhead\ngrid: {sed: [1]}", "Did you mean 'seed'"),
        ("studies: overhead\ngrid: {profile: [quick, papr]}", "profile=papr: Unknown profile"),
        (f"studies: overhead\ngrid: {{a: {[*range(200)]}, b: {[*range(200)]}}}", "40000 jobs"),
    ],
)
def test_a_slip_is_refused_before_anything_runs(tmp_path, text, advice):
    (file := tmp_path / "sizes.yml").write_text(text, encoding="utf-8")
    with pytest.raises(SbcvirtError, match=f"sizes.yml.*{advice}"):
        run_sweep(file, None, None, again=False)
    assert list(tmp_path.iterdir()) == [file]
