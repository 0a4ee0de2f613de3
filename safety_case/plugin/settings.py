"""Reads the gate's options and case files from pytest's configuration."""

from pathlib import Path

import pytest

from safety_case.api.gate import Options

SUFFIXES = (".yaml", ".yml")


def read_options(config: pytest.Config) -> Options:
    def text(name: str) -> str | None:
        return config.getoption(f"safety_{name}") or config.getini(f"safety_{name}") or None

    def path(name: str) -> Path | None:
        if (value := text(name)) is None:
            return None
        from_ini = not config.getoption(f"safety_{name}") and config.inipath is not None
        base = config.inipath.parent if from_ini and config.inipath else None
        return (base or config.invocation_params.dir) / Path(value).expanduser()

    batch_size = text("batch_size")
    if batch_size is not None and not (batch_size.isdecimal() and int(batch_size) > 0):
        raise pytest.UsageError(f"--safety-batch-size={batch_size}: give a whole number above 0.")
    return Options(
        output=path("output"),
        cache=path("cache"),
        device=text("device") or "auto",
        baseline=path("baseline"),
        scheduler=text("scheduler"),
        tf32=bool(config.getoption("safety_tf32") or config.getini("safety_tf32")),
        fresh=bool(config.getoption("safety_fresh") or config.getini("safety_fresh")),
        batch_size=None if batch_size is None else int(batch_size),
    )


def select_cases(config: pytest.Config) -> list[Path]:
    """The case files of this run. Narrows pytest's arguments to them and to named test files."""
    here = config.invocation_params.dir
    given = config.args
    if config.args_source != pytest.Config.ArgsSource.ARGS:
        folders = (here / "requirements", config.rootpath / "requirements")
        given = [str(next((folder for folder in folders if folder.is_dir()), folders[0]))]
    cases: dict[Path, Path] = {}
    arguments: list[str] = []
    for argument in given:
        path = here / argument.partition("::")[0]
        if path.is_dir():
            inside = sorted(file for file in path.iterdir() if _is_case(file))
            if not inside:
                raise pytest.UsageError(_none_found(f"{path} holds no .yaml file"))
            cases |= {file.resolve(): file for file in inside}
            arguments += map(str, inside)
        elif not path.exists():
            raise pytest.UsageError(_none_found(f"{path} does not exist"))
        else:
            arguments.append(argument)
            if path.suffix.lower() in SUFFIXES:
                cases[path.resolve()] = path
    if not cases:
        raise pytest.UsageError(_none_found("none of the paths is a .yaml file"))
    by_name: dict[str, Path] = {}
    for path in cases.values():
        if (other := by_name.setdefault(path.stem.casefold(), path)) != path:
            raise pytest.UsageError(
                f"{other} and {path} have the same name, so their bundles would share a folder. "
                "Rename one."
            )
    config.args = arguments
    return list(cases.values())


def _is_case(file: Path) -> bool:
    return file.suffix.lower() in SUFFIXES and not file.is_dir() and not file.name.startswith(".")


def _none_found(cause: str) -> str:
    return f"No case file found: {cause}. Name one, or start with `safety-case init`."
