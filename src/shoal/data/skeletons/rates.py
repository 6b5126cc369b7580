"""The frame rates that a model was trained on, and the rate that each new recording is taken at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.data.sequences import USUAL_RATE
from shoal.data.skeletons.recording import Recording
from shoal.data.skeletons.timing import are_alike
from shoal.errors import BadFile, ShoalError, listing


@dataclass(frozen=True)
class Rates:
    usual: float
    declared: Sequence[float] = ()  # the lowest and the highest that the files gave
    undeclared: float | None = None  # of the files that gave none, if there were any
    assumed: bool = False  # neither a file nor --rate gave one

    @classmethod
    def saved_in(cls, spec: Mapping[str, Any]) -> "Rates":
        """Release 0.3 saved only the usual rate, and took it for whatever gave none."""
        return cls(spec["rate"], **spec.get("rates", {"undeclared": spec["rate"]}))

    @classmethod
    def of_files(cls, rates: Sequence[float], silent: Sequence[str], given: float | None) -> "Rates":
        """From the rates that some files declare, and the names of the files that declare none."""
        if not rates:
            return cls(given or USUAL_RATE, (), given or USUAL_RATE, assumed=not given)
        usual, declared = float(np.median(rates)), (min(rates), max(rates))
        if silent and not given and not _are_usual(declared):
            raise ShoalError(
                f"{len(silent)} recording(s) give no frame rate, such as {listing(silent, 3)}, and the others have "
                f"{span(declared)} frames a second. Give the missing rate with --rate."
            )
        return cls(usual, declared, (given or usual) if silent else None)

    def spec(self) -> dict[str, Any]:
        rest = {"declared": list(self.declared), "undeclared": self.undeclared, "assumed": self.assumed}
        return {"rate": self.usual, "rates": rest}

    def taken_for(self, recording: Recording, name: str, given: float | None, is_array: bool = False) -> float:
        """An array is taken at the training rate, as the exported graph's input is."""
        if recording.rate:
            return self._comparable(recording.rate, name, given)
        if rate := given or self.undeclared:
            return rate
        if len(recording.values) == 1 or _are_usual(self.declared) or (is_array and are_alike(*self.declared)):
            return self.usual
        raise BadFile(
            f"{name}: gives no frame rate, and the model was trained on {span(self.declared)} frames a second. "
            "Give its rate with --rate."
        )

    def _comparable(self, rate: float, name: str, given: float | None) -> float:
        """A model whose rate was assumed knows speeds only by the frame, so it needs its own files' true rate."""
        if self.assumed and given:
            return rate * self.usual / given
        if self.assumed and not are_alike(rate, self.usual):
            raise BadFile(
                f"{name}: has {rate:g} frames a second, and the model's training files gave no rate. "
                "Give theirs with --rate."
            )
        return rate


def span(rates: Sequence[float]) -> str:
    return f"{min(rates):g}" if min(rates) == max(rates) else f"{min(rates):g} to {max(rates):g}"


def _are_usual(rates: Sequence[float]) -> bool:
    return all(are_alike(rate, USUAL_RATE) for rate in rates)
