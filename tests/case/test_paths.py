import pytest

from safety_case.case.loading import load_case
from safety_case.errors import CaseError
from tests.case.cases import text


@pytest.fixture
def case(tmp_path, monkeypatch):
    monkeypatch.delenv("UNSET", raising=False)
    monkeypatch.setenv("RUN", "run 1")
    monkeypatch.setenv("EMPTY", "")
    file = tmp_path / "my [old] case" / "case.yaml"
    file.parent.mkdir()
    file.write_text(text(report="{logo: '${UNSET}/logo.png'}"))
    return load_case(file)


@pytest.mark.parametrize(
    "typed",
    ["run 1/a", r"run 1\a", "${RUN}/a", "${RUN:-x}/a", "${EMPTY:-run 1}/a", "${UNSET:-${RUN}}/a"],
)
def test_spellings_of_a_path(case, typed):
    assert case.path(typed) == case.file.parent / "run 1" / "a"


def test_the_home_folder(case, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert case.path("~/a") == tmp_path / "a"


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("${UNSET}/logo.png", r"case\.yaml:4: .*variable UNSET, which is not set"),
        ("${EMPTY}/a", "not set"),
        ("${RUN/a", "broken variable"),
        ("data\test", "single quotes"),
    ],
)
def test_paths_that_are_refused(case, typed, cause):
    with pytest.raises(CaseError, match=cause):
        case.path(typed)


def test_brackets_are_names_before_they_are_patterns(case):
    for name in ("v[2]/e1.pt", "v[2]/e2.pt", "v2/e3.pt", "v2/.e4.pt"):
        case.path(name).parent.mkdir(exist_ok=True)
        case.path(name).touch()

    def stems(pattern):
        return [path.stem for path in case.glob(pattern)]

    assert stems("v[2]/*.pt") == ["e1", "e2"]
    assert stems("v2/e[1-3].pt") == ["e3"]
    assert stems("**/*.pt") == ["e3", "e1", "e2"]
    assert stems("*.pt") == []
