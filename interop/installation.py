"""Installs schedgate by the user's procedure: its packaged crate, from a git repository, with the `kerberos` feature.

One build tests all three, because compiling the crate takes minutes. It is unoptimised, and shares the checkout's
target directory, so that most dependencies are not recompiled.
"""

import contextlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from support import REPOSITORY_ROOT, get_cache_directory, install_packages

TARGET_DIRECTORY = Path(os.environ.get("CARGO_TARGET_DIR", REPOSITORY_ROOT / "target")).resolve()
MAX_CRATE_BYTES = 2 << 20


def run_command(*command: str | Path, directory: Path, **environment: str) -> str:
    """Returns the combined stdout and stderr."""
    result = subprocess.run(
        command,
        cwd=directory,
        env={**os.environ, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=1800,
        check=False,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def commit_packaged_crate(source_directory: Path, scratch_directory: Path) -> None:
    """Makes `source_directory` a git repository with the files of the crate, including uncommitted changes."""
    options = ["--locked", "--allow-dirty", "--no-verify", "--target-dir", str(scratch_directory)]
    run_command("cargo", "package", *options, directory=REPOSITORY_ROOT)
    (crate,) = scratch_directory.glob("package/*.crate")
    assert crate.stat().st_size < MAX_CRATE_BYTES, "the crate includes more than its sources"
    run_command("tar", "--extract", "--strip-components=1", "--file", crate, directory=source_directory)

    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for arguments in [["init"], ["add", "--all"], ["commit", "--no-gpg-sign", "--message", "Snapshot"]]:
        run_command(*git, *arguments, directory=source_directory)


@contextlib.contextmanager
def preserve_checkout_binary() -> Iterator[None]:
    """`cargo install` overwrites target/debug/schedgate, which other tests run."""
    binary = TARGET_DIRECTORY / "debug/schedgate"
    backup = TARGET_DIRECTORY / "debug/schedgate.backup"
    if binary.exists():
        binary.replace(backup)
    try:
        yield
    finally:
        if backup.exists():
            backup.replace(binary)


def install_binary(root: Path) -> Path:
    """Returns the binary, which is under `root`. Its git repository no longer exists."""
    install_packages("libkrb5-dev", "libclang-dev")
    source_directory = get_cache_directory() / "install-source"
    shutil.rmtree(source_directory, ignore_errors=True)
    source_directory.mkdir()
    commit_packaged_crate(source_directory, root)

    options = ["--locked", "--debug", "--features", "kerberos", "--root", str(root), "--git", source_directory.as_uri()]
    with preserve_checkout_binary():
        output = run_command(
            "cargo", "install", *options, "schedgate", directory=root, CARGO_TARGET_DIR=str(TARGET_DIRECTORY)
        )
    assert "Compiling schedgate" in output

    shutil.rmtree(source_directory)
    return root / "bin/schedgate"
