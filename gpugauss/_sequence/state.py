"""The saved state of a generator. docs/stream.md gives the format."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import SeedSequence

from gpugauss._sequence.cursor import Position
from gpugauss._sequence.methods import SPARE_KINDS
from gpugauss._sequence.pcg import MODULUS, PcgState
from gpugauss._sequence.seeds import flattened

VERSION = 1


def _to_hex(value: Any) -> Any:
    """Return integers as hexadecimal text, which no JSON reader rounds."""
    if isinstance(value, str):  # NumPy allows numbers as text within a list.
        return hex(int(value, 16 if value.startswith("0x") else 10))
    if isinstance(value, int | np.integer):
        return hex(value)
    return [_to_hex(item) for item in value]


def _integer(text: object) -> int:
    if not (isinstance(text, str) and re.fullmatch("0x[0-9a-f]+", text)):
        raise ValueError(f"{text!r} is not a hexadecimal string")
    return int(text, 16)


def _from_hex(value: object) -> Any:
    return [_from_hex(item) for item in value] if isinstance(value, list) else _integer(value)


def dump(position: Position, sequence: SeedSequence | None) -> dict[str, Any]:
    names = {method: name for name, method in SPARE_KINDS.items()}
    return {
        "version": VERSION,
        "state": hex(position.fresh.state),
        "increment": hex(position.pcg.increment),
        "spare": position.spare and names[position.spare],
        "seed": sequence
        and {
            "entropy": _to_hex(sequence.entropy),
            "spawn_key": _to_hex(sequence.spawn_key),
            "pool_size": sequence.pool_size,
            "spawned": sequence.n_children_spawned,
        },
    }


def _sequence(seed: Mapping[str, Any]) -> SeedSequence:
    pool_size, spawned = seed["pool_size"], seed["spawned"]
    # NumPy takes an hour to mix a pool of 2^20 words.
    if type(pool_size) is not int or not 4 <= pool_size <= 2**20:
        raise ValueError(f"pool_size {pool_size!r} is not an integer from 4 to 2^20")
    if type(spawned) is not int or not 0 <= spawned < 2**32:
        raise ValueError(f"spawned {spawned!r} is not a 32-bit count")
    return SeedSequence(
        flattened(_from_hex(seed["entropy"])),
        spawn_key=tuple(flattened(_from_hex(seed["spawn_key"]))),
        pool_size=pool_size,
        n_children_spawned=spawned,
    )


def check_version(version: object) -> None:
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"state has stream version {version}, and this gpugauss reads up to {VERSION};"
            " upgrade gpugauss"
        )
    if type(version) is not int or version < 1:
        raise ValueError(f"state is corrupt: its version is {version!r}")


def load(state: Mapping[str, Any]) -> tuple[Position, SeedSequence | None]:
    if not isinstance(state, Mapping):
        raise TypeError(f"state must be a dict read from Generator.state, not {state!r}")
    check_version(state.get("version"))
    try:
        fresh, increment = _integer(state["state"]), _integer(state["increment"])
        if max(fresh, increment) >= MODULUS or increment % 2 == 0:
            raise ValueError("state and increment must fit in 128 bits, and increment must be odd")
        if state["spare"] not in (None, *SPARE_KINDS):
            raise ValueError(f"spare {state['spare']!r} is not a known kind")
        sequence = None if state["seed"] is None else _sequence(state["seed"])
    except KeyError as error:
        raise ValueError(f"state is corrupt: it has no {error}") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"state is corrupt: {error}") from None
    spare = SPARE_KINDS.get(state["spare"])
    return Position(
        PcgState(fresh, increment).advanced(-spare.words if spare else 0), spare
    ), sequence


def load_rows(state: Mapping[str, Any]) -> list[Position]:
    """Read the state of a batch."""
    if not (isinstance(state, Mapping) and isinstance(state.get("rows"), list)):
        raise TypeError("state must be a dict read from BatchGenerator.state, with a list of rows")
    check_version(state.get("version"))
    positions = [load(row)[0] for row in state["rows"]]
    if len({position.spare for position in positions}) > 1:
        raise ValueError("state is corrupt: the rows of a batch must have the same kind of spare")
    return positions
