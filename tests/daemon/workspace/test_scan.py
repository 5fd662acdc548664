"""A snapshot that builds on the last one holds exactly what git lists."""

import os
import random
import shutil
import stat
import subprocess
import time
from contextlib import suppress

import pytest

from omni_daemon.workspace import scan, stat_index, survey
from omni_daemon.workspace.archive import SnapshotArchive
from omni_daemon.workspace.git import Git, fields
from omni_daemon.workspace.versions import git_mode, live_version

SEEDS = int(os.environ.get("OMNI_TEST_SEEDS", 2))
FOLDERS = ["a", "a.b", "build", "new\nline", "[a]"]
NAMES = ["a", "x", "x.log", "keep.log", ":odd", "*", "\udcff"]
RULES = ["*.log", "!keep.log", "build/", "/a", "x", "*", "!*/", "a/**/x", "!build"]
LARGE = 100
# After this long a file's status is trusted, and after this long it can go into the stat index.
TRUSTED_SECONDS, SETTLED_SECONDS = 0.025, 2.05


def archive_of(bench):
    return SnapshotArchive(bench.data / "snapshots" / bench.spaces.archive_name(bench.checkout()))


async def follow_up(bench, **options):
    return await bench.spaces.snapshot(bench.checkout(), more_to_come=True, **options)


def listed_by_git(git, root, prefix=b""):
    """Returns the files, and the ignored files, of a repository and of those inside it."""

    def listed(*words):
        return {
            prefix + name.removesuffix(b"/") for name in fields(git.run("ls-files", "-z", *words))
        }

    tracked, files = listed(), {}
    ignored = listed("--others", "--ignored", "--exclude-standard")
    for path in tracked | listed("--others", "--exclude-standard"):
        place, inner = root + b"/" + path, None
        if version := live_version(root, path):
            if path in tracked or os.lstat(place).st_size <= LARGE:
                files[path] = (version.blob, git_mode(version.mode))
        elif not os.path.isdir(place) or os.path.realpath(place) != place:
            continue
        elif os.path.isdir(place + b"/.git"):
            inner = Git.as_user(place, git.env)
        elif git.run("ls-files", "--stage", "--", path.removeprefix(prefix)).startswith(b"160000"):
            # A submodule that has lost its repository goes by the rules of the one around it.
            outer = git.run("rev-parse", "--absolute-git-dir").removesuffix(b"\n")
            inner = Git.as_user(place, git.env).with_env(
                GIT_DIR=outer, GIT_WORK_TREE=place, GIT_INDEX_FILE=outer + b"/none"
            )
        if inner and not any(each.startswith(path + b"/") for each in tracked):
            more_files, more_ignored = listed_by_git(inner, root, path + b"/")
            files, ignored = files | more_files, ignored | more_ignored
    return files, ignored


def assert_as_git_lists(bench, taken):
    files, ignored = listed_by_git(bench.checkout().git, bytes(bench.repo.root))
    held = archive_of(bench).files_of(taken.id)
    assert {path: (each.blob, each.mode) for path, each in held.items()} == files
    assert all(map(taken.manifest.hides, ignored)) and not any(map(taken.manifest.hides, files))
    assert taken.manifest.head == bench.repo.git("rev-parse", "HEAD").strip()


def disturb(repo, dice):
    def folder():
        return repo.root.joinpath(*dice.choices(FOLDERS, k=dice.choice([0, 1, 1, 2, 3])))

    def any_path():
        there = [each for each in sorted(repo.root.rglob("*")) if ".git" not in each.parts]
        return dice.choice(there or [repo.root / "x"])

    def put(file, text):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)

    def git(*words, at=repo.root):
        command = ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *words]
        env = repo.env | {"GIT_LITERAL_PATHSPECS": "1"}
        subprocess.run(command, cwd=at, env=env, capture_output=True)

    def rules():
        return "\n".join(dice.sample(RULES, dice.randrange(3)))

    def edit_in_disguise(file):
        was = file.stat()
        file.write_bytes(dice.randbytes(was.st_size))
        os.utime(file, ns=(was.st_atime_ns, was.st_mtime_ns))

    def swap(one, other):
        if not (one.is_relative_to(other) or other.is_relative_to(one)):
            one.rename(repo.home / "aside")
            other.rename(one)
            (repo.home / "aside").rename(other)

    actions = [
        *[lambda: put(folder() / dice.choice(NAMES), str(dice.random()))] * 6,
        lambda: any_path().write_text("x" * dice.choice([0, LARGE + 1])),
        lambda: edit_in_disguise(any_path()),
        lambda: any_path().unlink(),
        lambda: any_path().chmod(dice.choice([0o700, 0o755])),
        lambda: any_path().rename(folder() / dice.choice(NAMES + FOLDERS)),
        lambda: swap(any_path(), any_path()),
        lambda: shutil.rmtree(any_path()),
        lambda: folder().mkdir(parents=True),
        lambda: (folder() / dice.choice(FOLDERS)).symlink_to(repo.home / "elsewhere"),
        *[lambda: put(folder() / ".gitignore", rules())] * 2,
        lambda: put(repo.root / ".git/info/exclude", rules()),
        lambda: put(repo.home / dice.choice([".config/git/ignore", "rules"]), rules()),
        lambda: git("config", dice.choice(["--local", "--global"]), "core.excludesFile", "~/rules"),
        lambda: git("add", "--force", any_path()),
        lambda: git("rm", "-rf", "--cached", any_path()),
        lambda: git("config", "include.path", "../../home/included"),
        lambda: put(repo.home / "included", dice.choice(["", "[core]\nexcludesFile = ~/rules"])),
        lambda: git("add", "--all"),
        lambda: git("commit", "--allow-empty", "-m", "Work", at=folder()),
        lambda: git("pack-refs", "--all"),
        lambda: git("init", "--template=", at=folder()),
    ]
    with suppress(OSError):
        dice.choice(actions)()


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_random_changes_are_all_seen(bench, monkeypatch, seed):
    monkeypatch.setattr(scan, "UNTRACKED_FILE_BYTES", LARGE)
    monkeypatch.setattr(stat_index, "WORTHWHILE_FILES", 0)
    dice, repo = random.Random(seed), bench.repo
    (repo.home / "elsewhere").mkdir(parents=True)
    for _ in range(30):
        disturb(repo, dice)
    if seed % 3 == 2:
        time.sleep(SETTLED_SECONDS)
    for _ in range(20):
        time.sleep(dice.choice([0, TRUSTED_SECONDS, TRUSTED_SECONDS]))
        taken = await follow_up(bench)
        assert_as_git_lists(bench, taken)
        if dice.random() < 0.2:
            await bench.spaces.rest(bench.checkout())
        for _ in range(dice.randrange(4)):
            disturb(repo, dice)
    last = await follow_up(bench)
    await bench.spaces.rest(bench.checkout())
    shutil.rmtree(archive_of(bench).folder / "latest")
    anew = await bench.spaces.snapshot(bench.checkout())
    assert archive_of(bench).tree_of(anew.id) == archive_of(bench).tree_of(last.id)
    archive_of(bench).git.run("fsck", "--full")


@pytest.fixture
def git_commands(monkeypatch):
    commands, start = [], Git._start

    def noting(git, words, *rest):
        commands.append(words[0])
        return start(git, words, *rest)

    monkeypatch.setattr(Git, "_start", noting)
    return commands


async def test_git_is_asked_only_about_what_is_new(bench, git_commands):
    bench.repo.write({"untracked": "", "x.log": ""})
    time.sleep(TRUSTED_SECONDS)
    await bench.snap()
    git_commands.clear()
    bench.repo.sh("echo edited > draft; mv draft a.txt")
    await follow_up(bench)
    assert git_commands == []
    bench.repo.write({"new": "", "src/new": ""})
    await follow_up(bench)
    assert git_commands == ["check-ignore"]


@pytest.mark.parametrize("has_checksum", [True, False])
async def test_a_new_index_is_read_only_once_if_it_has_a_checksum(
    bench, monkeypatch, git_commands, has_checksum
):
    monkeypatch.setattr(survey.Clock, "stamp", lambda *_: survey.UNTRUSTED)
    bench.repo.sh("touch new; git add new")
    if not has_checksum:  # As git writes it with index.skipHash.
        index = bench.repo.root / ".git/index"
        index.write_bytes(index.read_bytes()[:-20] + bytes(20))
    await follow_up(bench)
    git_commands.clear()
    await follow_up(bench)
    assert ("ls-files" in git_commands) != has_checksum


async def test_the_stat_index_misses_no_change(bench, monkeypatch, git_commands):
    monkeypatch.setattr(stat_index, "WORTHWHILE_FILES", 0)
    bench.repo.write({"mode": "", "link": "", "one/x": "1", "two/x": "2", "same": "same"})
    bench.repo.sh("touch -r one/x two/x")
    time.sleep(SETTLED_SECONDS)
    start = await bench.snap()
    bench.repo.sh("touch -r src/b.py ../was; echo c > src/b.py; touch -r ../was src/b.py")
    bench.repo.sh("chmod 600 mode; ln -sf a.txt link; mv one aside; mv two one; mv aside two")
    end = await follow_up(bench)
    assert "diff-files" in git_commands
    assert [*await bench.changes(start, end.id)] == ["link", "mode", "one/x", "src/b.py", "two/x"]


async def test_an_ignored_file_counts_for_as_long_as_git_tracks_it(bench):
    bench.repo.write({"deep/er/x.log": "", ".gitignore": "er/"})
    time.sleep(TRUSTED_SECONDS)
    for command, is_held in (("true", False), ("git add -f deep", True), ("git reset", False)):
        bench.repo.sh(command)
        taken = await follow_up(bench)
        assert (b"deep/er/x.log" in archive_of(bench).files_of(taken.id)) == is_held


async def test_a_file_in_a_folder_that_was_empty_or_all_ignored_is_seen(bench):
    bench.repo.sh("mkdir -p empty/deep logs; touch logs/x.log")
    time.sleep(TRUSTED_SECONDS)
    start = await bench.snap()
    bench.repo.write({"empty/deep/new": "", "logs/new": ""})
    end = await follow_up(bench)
    assert await bench.changes(start, end.id) == {"empty/deep/new": "added", "logs/new": "added"}


async def test_a_file_system_that_may_not_date_its_folders_is_listed_each_time(
    bench, monkeypatch, tmp_path
):
    device, raw_stamp = bench.repo.root.stat().st_dev, survey.raw_stamp
    mounts = tmp_path / "mountinfo"
    mounts.write_text(f"9 1 {os.major(device)}:{os.minor(device)} / / rw - fuse.pool pool rw\n")
    monkeypatch.setattr(survey, "_MOUNTS", mounts)
    for module in (survey, scan):
        monkeypatch.setattr(
            module, "raw_stamp", lambda each: 7 if stat.S_ISDIR(each.st_mode) else raw_stamp(each)
        )
    time.sleep(TRUSTED_SECONDS)
    start = await bench.snap()
    assert await bench.changes(start, await bench.snap({"src/new": ""})) == {"src/new": "added"}


async def test_what_one_scan_hides_does_not_stay_hidden(bench):
    bench.repo.write({"mine": "", "src/deep/mine": "", "out/mine": ""})
    time.sleep(TRUSTED_SECONDS)
    start = await bench.snap()
    hiding = await follow_up(bench, ignored=[b"mine", b"src", b"out"])
    assert {*archive_of(bench).files_of(hiding.id)} == {b".gitignore", b"a.txt", b"src/b.py"}
    assert hiding.manifest.ignored == [b"mine", b"out", b"src"]
    end = await follow_up(bench)
    assert archive_of(bench).tree_of(end.id) == archive_of(bench).tree_of(start)


async def test_folders_that_nest_without_end_are_left_out(bench):
    start = await bench.snap()
    bench.repo.write({"d/" * 600 + "deep": "", "new": ""})
    await bench.snap()
    end = await follow_up(bench)
    assert end.left_out == ["/".join("d" * 201)]
    assert await bench.changes(start, end.id) == {"new": "added"}
    bench.repo.sh("rm -r d")


async def test_a_rule_that_went_with_its_folder_is_forgotten(bench):
    async def after(command):
        bench.repo.sh(command)
        time.sleep(TRUSTED_SECONDS)
        return (await follow_up(bench)).id

    await after("mkdir out; echo '*' > out/.gitignore; touch out/x")
    start = await after("rm -r out")
    assert await bench.changes(start, await after("mkdir out; touch out/x")) == {"out/x": "added"}


async def test_a_secret_in_the_name_of_an_empty_folder_leaves_the_cache(bench):
    (bench.repo.root / "hunter2").mkdir()
    await bench.snap()
    assert await bench.spaces.holding(b"hunter2", erase=True) == []
    assert not any(b"hunter2" in each.read_bytes() for each in bench.data.glob("*/*/latest/*"))


async def test_content_that_the_archive_has_is_not_stored_again(bench):
    content = random.Random(0).randbytes(3 * 2**20)
    start = await bench.snap({"one": content, "two": content})
    end = await bench.snap({"one": None, "three": content})
    assert await bench.changes(start, end) == {"one": "deleted", "three": "added"}
    packs = archive_of(bench).folder.glob("objects/pack/*.pack")
    assert sum(each.stat().st_size for each in packs) < len(content) * 1.1
    archive_of(bench).git.run("fsck", "--full")


async def test_rules_that_a_sparse_checkout_leaves_off_the_disk_still_hold(bench):
    async def held_after(command):
        bench.repo.sh(command)
        time.sleep(TRUSTED_SECONDS)
        taken = await follow_up(bench)
        assert_as_git_lists(bench, taken)
        return {*archive_of(bench).files_of(taken.id)} - {b"src/b.py"}

    bench.repo.write({".gitignore": "new\n"})
    bench.repo.commit()
    bench.repo.write({"src/.env": "secret", "src/new": ""})
    assert await held_after("git sparse-checkout set --no-cone /src/") == {b"src/.env"}
    assert await held_after("git checkout -q HEAD~") == {b"src/new"}
    assert await held_after("touch src/x.log") == {b"src/new"}


async def test_a_path_that_is_too_long_for_the_system_is_left_out(bench):
    start, name = await bench.snap(), "d" * 250
    bench.repo.sh(
        f"for _ in $(seq 20); do touch f{name}; mkdir {name}; cd -P {name} || break; done"
    )
    bench.repo.write({"new": ""})
    end = await follow_up(bench)
    assert end.left_out and "new" in await bench.changes(start, end.id)
    bench.repo.sh(f"rm -r {name}")
