"""Tells when two names are one joint, and matches a recording's joints to a body's."""

import re
from collections import Counter
from collections.abc import Sequence

from shoal.data.skeletons.recording import Recording
from shoal.data.tables import column_key
from shoal.errors import ShoalError, listing

ABSENT = -1
_NUMBERED = re.compile(r"(?:j|l|lm|kp|joint|landmark|keypoint)?_?(\d{1,4})")
_SUBJECT_CODE = re.compile(r"[A-Za-z]+\d+_")


def without_subject(names: Sequence[str]) -> list[str]:
    """P01:HEAD and P01_HEAD are HEAD. A prefix stays where it tells two points of one file apart."""
    short = [name.rpartition(":")[2].strip() for name in names]
    if len(set(short)) < len(set(names)):
        return list(names)
    code = _SUBJECT_CODE.match(short[0]) if short else None
    if code and all(name.startswith(code[0]) for name in short):
        return [name.removeprefix(code[0]) for name in short]
    return short


def joint_keys(names: Sequence[str]) -> list[str]:
    """Without subject, letter case and spacing. `landmark_3` is `3`, and a name that recurs is counted."""
    keys, seen = [], Counter[str]()
    for name in without_subject(names):
        key = column_key(name)
        if numbered := _NUMBERED.fullmatch(key):
            key = str(int(numbered[1]))
        seen[key] += 1
        keys.append(key if seen[key] == 1 else f"{key}#{seen[key]}")
    return keys


def are_numbered(names: Sequence[str]) -> bool:
    """Such names say no more than an array does."""
    return all(key.isdecimal() for key in joint_keys(names))


def misplaced(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """The names that stand at another place among the `known` ones."""
    places = {key: place for place, key in enumerate(joint_keys(known)) if not key.isdecimal()}
    return [names[place] for place, key in enumerate(joint_keys(names)) if places.get(key, place) != place]


def places_by_name(recording: Recording, wanted: Sequence[str], required: Sequence[int]) -> list[int]:
    """Where the recording has each wanted joint, or ABSENT. A few that are not `required` may be absent."""
    found = {key: place for place, key in enumerate(joint_keys(recording.names))}
    places = [found.get(key, ABSENT) for key in joint_keys(wanted)]
    lacking = [joint for joint, place in enumerate(places) if place == ABSENT]
    others = [recording.names[place] for place in sorted(set(recording.joints) - set(places))]
    lacks = f"lacks the joint(s) {listing([wanted[joint] for joint in lacking])}"
    if lacking and others:
        raise ShoalError(f"{lacks}, and has {listing(others)}. Joints are matched by name, so name them alike")
    if not recording.lists_only_seen and (set(lacking) & set(required) or 2 * len(lacking) > len(wanted)):
        raise ShoalError(f"{lacks}. Export it with them, empty if they were not seen")
    return places
