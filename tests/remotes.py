"""Git repositories in local folders."""

import subprocess


def git(folder, *arguments):
    command = ["git", "-c", "user.name=Engineer", "-c", "user.email=engineer@invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def remote_with_clone(folder):
    git(folder, "init", "--bare", "remote")
    git(folder, "init", "--initial-branch=main", "work")
    git(folder / "work", "remote", "add", "origin", folder / "remote")
    return folder / "remote", folder / "work"


def refuse_pushes(remote):
    (hook := remote / "hooks" / "pre-receive").write_text("#!/bin/sh\necho Protected\nexit 1\n")
    hook.chmod(0o755)
