"""Fits one supervisor at one checkpoint, once for all the settings that share a fit."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor

from safety_case.case.sections.supervisors import Parameters
from safety_case.errors import MeasurementError
from safety_case.names import INLIERS, TRAIN
from safety_case.scoring.cache.entries import Entry, key_of
from safety_case.scoring.checkpoint.blocks import Feed, first_not_finite
from safety_case.scoring.checkpoint.outputs import Outputs
from safety_case.scoring.faults import out_of_memory
from safety_case.scoring.labels import check_labels
from safety_case.scoring.tasks import Task
from safety_case.supervisors.protocol import FitData, Need, Supervisor
from safety_case.supervisors.registry import create
from safety_case.supervisors.state import checked_state

State = Mapping[str, Tensor]
_FIT_NEEDS: frozenset[Need] = frozenset({"training", "labels", "features", "head", "members"})


class Refused(MeasurementError):
    """The supervisor says that a setting cannot be fitted to this data, and would say so again."""


def needs_training(needs: frozenset[Need]) -> bool:
    return not needs.isdisjoint({"training", "labels"})


class Fitter:
    def __init__(
        self,
        name: str,
        cls: type[Supervisor],
        code: str,
        outputs: Outputs,
        members: Mapping[str, Task],
        unread: Mapping[str, str],
    ) -> None:
        self.name = name
        self.cls = cls
        self.code = code
        self.outputs = outputs
        self.members = members
        self._unread = unread
        self._fits: dict[str, State | str] = {}

    def needs(self, setting: Parameters) -> frozenset[Need]:
        return frozenset(create(self.cls, setting).needs)

    def key(self, setting: Parameters, needs: frozenset[Need]) -> str:
        """Covers all that the fit can read, and refuses needs that cannot be met."""
        for need in sorted(needs):
            if reason := self.outputs.lacks(need):
                raise MeasurementError(f"`{self.name}` cannot serve this model: {reason}")
        read = self.cls.fit_parameters
        parts: list[object] = [
            sorted(
                (name, value) for name, value in setting.items() if read is None or name in read
            ),
            sorted(needs & _FIT_NEEDS),
        ]
        if needs_training(needs):
            training = self._training()
            parts += [training.samples.digest, [block.key for block in training.blocks]]
            if (labels := training.samples.labels) is not None:
                parts.append(hashlib.sha256(labels.tobytes()).hexdigest())
        if "members" in needs:
            parts += [block.key for block in self.outputs.feeds[INLIERS].tuning]
        parts += [(name, member.key) for name, member in self.members.items()]
        return key_of("fit", self.code, parts)

    def state(self, setting: Parameters, needs: frozenset[Need]) -> State:
        """Fit now, unless a setting that shares the fit has done so or has been refused."""
        key = self.key(setting, needs)
        if key not in self._fits:
            supervisor, data = create(self.cls, setting), self._data(needs)
            try:
                with torch.no_grad():
                    supervisor.fit(data)
            except MeasurementError as error:
                if out_of_memory(error):
                    raise
                self._fits[key] = str(error)
            else:
                self._fits[key] = checked_state(supervisor)
        if isinstance(found := self._fits[key], str):
            raise Refused(found)
        return found

    def known_digest(self, setting: Parameters, needs: frozenset[Need]) -> str | None:
        """The digest of the cached state, which spares a warm run from reading the state."""
        entry = self.outputs.shelf.get(key_of("digest", self.key(setting, needs)))
        return None if entry is None else str(entry.facts["digest"])

    def kept_state(self, setting: Parameters, needs: frozenset[Need]) -> tuple[State, str]:
        """The state and its digest.

        Scores are cached under that digest. So the state that ships is the one that gave the
        evidence, even where a second fit would come out differently.
        """
        shelf, key = self.outputs.shelf, self.key(setting, needs)
        if (entry := shelf.get(key)) is None:
            state = self.state(setting, needs)
            entry = Entry(state, {"digest": hashlib.sha256(Entry(state).encode()).hexdigest()})
            shelf.put(key, entry)
        if self.known_digest(setting, needs) != entry.facts["digest"]:
            shelf.put(key_of("digest", key), Entry(facts=entry.facts))
        return entry.tensors, entry.facts["digest"]

    def restored(self, setting: Parameters, state: State) -> Supervisor:
        """A new instance with nothing but the state, as the deployed guard makes it."""
        supervisor = create(self.cls, setting)
        supervisor.state = dict(state)
        return supervisor

    def _data(self, needs: frozenset[Need]) -> FitData:
        outputs = self.outputs
        logits = features = labels = None
        if needs_training(needs):
            training = self._training()
            samples = training.samples
            if "labels" in needs:
                if samples.labels is None:
                    raise MeasurementError(f"`{self.name}` needs labels, and `{TRAIN}` has none.")
                check_labels(samples, outputs.classes)
                labels = torch.tensor(samples.labels)
            logits = torch.cat([outputs.finite_logits(block) for block in training.blocks])
            if "features" in needs:
                pieces = [outputs.features(block) for block in training.blocks]
                for block, piece in zip(training.blocks, pieces, strict=True):
                    if where := first_not_finite(samples, block, piece.numpy()):
                        raise MeasurementError(f"The network's features are {where}.")
                features = torch.cat(pieces)
        members = {}
        if "members" in needs:
            members = {name: self._on_tuning_inliers(name) for name in self.members}
        head = outputs.head() if "head" in needs else None
        return FitData(logits, features, labels, head, members)

    def _on_tuning_inliers(self, member: str) -> Tensor:
        inliers = self.outputs.feeds[INLIERS]
        if not inliers.tuning:
            raise MeasurementError(
                f"`{self.name}` is fitted on the tuning part of `{INLIERS}`, which is empty."
                " Raise `data.split.tune`."
            )
        pieces = []
        for block in inliers.tuning:
            scores = self.members[member].results[block]
            if isinstance(scores, str):
                raise MeasurementError(
                    f"`{self.name}` lacks the scores of its member `{member}`: {scores}"
                )
            pieces.append(scores)
        return torch.cat(pieces)

    def _training(self) -> Feed:
        if TRAIN in self.outputs.feeds:
            return self.outputs.feeds[TRAIN]
        reason = self._unread.get(TRAIN, f"the case has none. Add `data.{TRAIN}`.")
        raise MeasurementError(f"`{self.name}` is fitted on the training data: {reason}")
