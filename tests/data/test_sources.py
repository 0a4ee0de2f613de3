import pytest

from safety_case.errors import CaseError
from tests.data.builders import write_case

PATH = {"path": "d"}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ({"train": PATH | {"factory": "a.py:b"}}, "not both `factory` and `path`"),
        ({"train": PATH | {"count": 5}}, "`count` has no effect"),
        ({"train": PATH | {"seed": 5}}, "goes with `portion`"),
        ({"train": PATH | {"limit": 0}}, "1"),
        ({"train": PATH | {"portion": [0.6, 0.4]}}, "run upwards"),
        ({"train": PATH | {"role": "tune"}}, "only for the sets under `ood`"),
        ({"train": {"limit": 5}}, "needs a source of images"),
        ({"ood": {"a": {"generator": "gaussian_noise"}}}, "how many images"),
        ({"ood": {"a": {"generator": "gausian_noise", "count": 1}}}, "`gaussian_noise`"),
        ({"ood": {"a": {"corruption": "fog", "severity": 6}}}, "5"),
        ({"ood": {"train": PATH}}, "cannot be named `train`"),
        ({"split": {"tune": 0.7, "calibrate": 0.3}}, "nothing to verify"),
    ],
)
def test_a_mistake_in_the_data_section_is_reported_with_its_line(tmp_path, data, said):
    with pytest.raises(CaseError, match=r"case\.yaml:\d+: ") as raised:
        write_case(tmp_path, in_distribution=PATH, **data)
    assert said in str(raised.value).partition(": ")[2]
