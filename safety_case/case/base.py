"""The base of every section of a case file, and the types of its values."""

from pydantic import BaseModel, ConfigDict

Text = str
"""Free text or a name, kept as it was typed: `1.10`, `010` and `no` stay what they are."""

PathText = str
"""A path as it was typed. `Case.path` expands variables and anchors it at the case file."""

Number = float
Whole = int

TRAIN = "train"
INLIERS = "in_distribution"
INDEPENDENCE = "independence"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
