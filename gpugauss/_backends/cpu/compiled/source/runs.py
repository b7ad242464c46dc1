"""The outer loop: finding each run of a fill in the stream, and handing it to an inner loop.

The middle of a long run is written directly to the output. Short runs and the ends of long ones are
"pieces": their words are gathered into a buffer so that they also fill whole vectors, and their
values are then copied out.
"""

from typing import Any

import numba
from numba import uint64

from gpugauss._backends.cpu.compiled import recipes
from gpugauss._backends.cpu.compiled.recipes import FROM_SEEDS, LISTED
from gpugauss._backends.cpu.compiled.source import loops, machine, pcg
from gpugauss._backends.cpu.compiled.source.loops import STEP
from gpugauss._backends.cpu.compiled.source.machine import ADDRESS, INTEGER, Code, copy, moved

_GATHERED = 256  # groups
_LONG = 4 * STEP  # groups
_MAX_AXES = 40
_COLUMN_IN_PLACE = False  # `column` sets it. Testing it at run time would cost 25%.

# The output, a PCG state, the first sample, a count, the parameters, and the recipe.
FIRST_ARGUMENTS = ADDRESS, ADDRESS, uint64, INTEGER, ADDRESS, ADDRESS
call = machine.caller(*FIRST_ARGUMENTS, ADDRESS, ADDRESS)  # calls the code that `fill` compiles

_room_for_groups = machine.stack(2 * _GATHERED)
_room_for_pieces = machine.stack(3 * _GATHERED)
_room_for_axes = machine.stack(2 * _MAX_AXES + 2)
_room_for_jumps = machine.stack(4 * _MAX_AXES + 4)


@numba.extending.register_jitable
def _jump_sum(recipe: Any, groups: Any) -> Any:
    """Return the jump sum g for this number of groups."""
    words = pcg.times_plus(pcg.wide(groups), pcg.wide(recipe[recipes.STREAM_WORDS]), pcg.wide(0))
    return pcg.jump_sum(recipe[recipes.JUMPS], words)


@numba.extending.register_jitable(error_model="numpy")
def _fill(
    out: Any, start: Any, first: Any, length: int, given: Any, recipe: Any, lattice: Any, each: Any
) -> None:
    """Write runs of `length` values back to back, from sample `first` after the state `start`.

    `lattice` holds the number of runs, the number of axes, how the runs start (ON_LATTICE,
    FROM_SEEDS or LISTED), and then an extent and a step for each axis, innermost first. `each`
    holds one entry per run: its seed for FROM_SEEDS, or its offset in samples from `first` for
    LISTED.
    """
    loop, words, shift = recipe[recipes.LOOP], recipe[recipes.GATHERED_WORDS], recipe[recipes.SHIFT]
    size, terms, in_place = recipe[recipes.SIZE], recipe[recipes.TERMS], recipe[recipes.IN_PLACE]
    gathered, values, pieces = _room_for_groups(), _room_for_groups(), _room_for_pieces()
    # A step along an axis moves a run's start by one of only two numbers of groups, and the middle
    # of a run has one of only two lengths. The jumps are cached, so few are ever computed.
    counters, jump_groups, jump_sums = _room_for_axes(), _room_for_axes(), _room_for_jumps()
    runs, axes, starts = lattice[0], lattice[1], lattice[2]
    for slot in range(2 * axes + 2):
        counters[slot] = jump_groups[slot] = 0
        pcg.store(jump_sums, slot, pcg.wide(0))

    increment, place = pcg.load(start, 1), numba.int64(first)
    base = pcg.jumped(pcg.load(start, 0), increment, _jump_sum(recipe, first >> uint64(shift)))
    state, here = base, _room_for_axes()
    run = left = odd = done = used = listed = 0
    while left or run < runs:
        if not left:
            if starts == FROM_SEEDS:  # `base` is then g for the distance that all the seeds moved.
                increment = pcg.load(each, 2 * run + 1)
                state = pcg.jumped(pcg.load(each, 2 * run), increment, base)
            elif starts == LISTED:
                place = (numba.int64(first) & shift) + each[run]
                state = pcg.jumped(base, increment, _jump_sum(recipe, place >> shift))
            elif run:
                axis, before = 0, place
                while counters[axis] == lattice[3 + 2 * axis] - 1:
                    place -= counters[axis] * lattice[4 + 2 * axis]
                    counters[axis] = 0
                    axis += 1
                counters[axis] += 1
                place += lattice[4 + 2 * axis]
                groups = (place - (before & ~shift)) >> shift
                slot = 2 * axis + 2 + (groups & 1)
                if jump_groups[slot] != groups:
                    jump_groups[slot] = groups
                    pcg.store(jump_sums, slot, _jump_sum(recipe, groups))
                state = base = pcg.jumped(base, increment, pcg.load(jump_sums, slot))
            run, left, odd = run + 1, length, place & shift

        is_long = not terms and left >> shift >= _LONG
        if is_long and not odd:
            steps = (left >> shift) // STEP
            pcg.store(here, 0, state)
            pcg.store(here, 1, increment)
            loops.call(loop, here, 1, moved(out, done * size), steps, given, 0)
            groups, slot = steps * STEP, steps & 1
            left, done = left - (groups << shift), done + (groups << shift)
            if left:
                if jump_groups[slot] != groups:
                    jump_groups[slot] = groups
                    pcg.store(jump_sums, slot, _jump_sum(recipe, groups))
                state = pcg.jumped(state, increment, pcg.load(jump_sums, slot))
        else:
            groups = 1 if is_long else min((odd + left + shift) >> shift, _GATHERED - used)
            for index in range(used * words, (used + groups) * words):
                word, state = pcg.word(state), pcg.stepped(state, increment)
                if terms:  # A CLT sum's group is gathered as the sum of its halves.
                    total = word & 0xFFFFFFFF
                    for _ in range((terms - 1) >> 1):
                        total += word >> 32 & 0xFFFFFFFF
                        word, state = pcg.word(state), pcg.stepped(state, increment)
                        total += word & 0xFFFFFFFF
                    word = total if terms & 1 else total + (word >> 32 & 0xFFFFFFFF)
                gathered[index] = word
            count = min(left, (groups << shift) - odd)
            at, to = ((used << shift) + odd) * size, done * size
            pieces[listed], pieces[listed + 1], pieces[listed + 2] = at, to, count * size
            if in_place:
                copy(moved(values, at), moved(out, to), count * size)
            left, done, odd, used, listed = left - count, done + count, 0, used + groups, listed + 3

        if used == _GATHERED or (used and not left and run == runs):
            loops.call(loop, gathered, 0, values, (used + STEP - 1) // STEP, given, terms)
            for index in range(0, listed, 3):
                copy(moved(out, pieces[index + 1]), moved(values, pieces[index]), pieces[index + 2])
            used = listed = 0


def _column(
    out: Any, start: Any, first: Any, count: int, given: Any, recipe: Any, step: int
) -> None:
    """Write every `step`-th value. `_fill` would take three times as long on runs of length 1."""
    loop, words, shift = recipe[recipes.LOOP], recipe[recipes.GATHERED_WORDS], recipe[recipes.SHIFT]
    size = recipe[recipes.SIZE]
    gathered, values, leaps = _room_for_groups(), _room_for_groups(), _room_for_jumps()
    increment, zero, odd = pcg.load(start, 1), pcg.wide(0), numba.int64(first) & shift
    for within in range(2):  # The jump depends on the sample's place in its group.
        total = _jump_sum(recipe, (within + step) >> shift)
        pcg.store(leaps, 2 * within, pcg.jumped(pcg.wide(1), zero, total))
        pcg.store(leaps, 2 * within + 1, pcg.jumped(zero, increment, total))
    state = pcg.jumped(pcg.load(start, 0), increment, _jump_sum(recipe, first >> uint64(shift)))
    for done in range(0, count, _GATHERED):
        used, within = min(count - done, _GATHERED), odd
        for index in range(used):
            gathered[index * words] = pcg.word(state)
            if words == 2:
                gathered[2 * index + 1] = pcg.word(pcg.stepped(state, increment))
            state = pcg.times_plus(state, pcg.load(leaps, 2 * odd), pcg.load(leaps, 2 * odd + 1))
            odd = (odd + step) & shift
        for index in range(used if _COLUMN_IN_PLACE else 0):  # Either sample of a pair may be kept.
            for part in range(shift + 1):
                value = moved(values, ((index << shift) + part) * size)
                copy(value, moved(out, (done + index) * size), size)
        loops.call(loop, gathered, 0, values, (used + STEP - 1) // STEP, given, 0)
        for index in range(used):
            value = moved(values, ((index << shift) + within) * size)
            copy(moved(out, (done + index) * size), value, size)
            within = (within + step) & shift


def _net(
    out: Any, rows: Any, first: Any, count: int, given: Any, recipe: Any, width: int, latest: Any
) -> None:
    """Write values from Sobol word `first` on. `latest` is scratch, one word per dimension."""
    loop, size, in_place = recipe[recipes.LOOP], recipe[recipes.SIZE], recipe[recipes.IN_PLACE]
    gathered, values = _room_for_groups(), _room_for_groups()
    point, dimension = numba.int64(first) // width, numba.int64(first) % width
    for start, stop, index in (0, dimension, point + 1), (dimension, width, point):
        picked, row = (index ^ index >> 1) << 1 | 1, 0  # Row 0 holds the shifts.
        for j in range(start, stop):
            latest[j] = 0
        while picked:
            for j in range(start, stop if picked & 1 else start):
                latest[j] ^= rows[row * width + j]
            picked, row = picked >> 1, row + 1

    for done in range(0, count, _GATHERED):
        used, listed = min(count - done, _GATHERED), 0
        while listed < used:
            row, following = 1, point + 1
            while not following & 1:
                row, following = row + 1, following >> 1
            taken = min(used - listed, width - dimension)
            for j in range(taken):
                gathered[listed + j] = word = latest[dimension + j]
                latest[dimension + j] = word ^ rows[row * width + dimension + j]
            listed, dimension = listed + taken, dimension + taken
            if dimension == width:
                point, dimension = point + 1, 0
        to = moved(out, done * size)
        if used == _GATHERED:
            loops.call(loop, gathered, 0, to, used // STEP, given, 0)
        else:
            copy(values, to, in_place * used * size)
            loops.call(loop, gathered, 0, values, (used + STEP - 1) // STEP, given, 0)
            copy(to, values, used * size)


def fill() -> Code:
    return machine.compiled(_fill, (*FIRST_ARGUMENTS, ADDRESS, ADDRESS))


def column(in_place: bool) -> Code:
    return machine.compiled(_column, (*FIRST_ARGUMENTS, INTEGER), _COLUMN_IN_PLACE=in_place)


def net() -> Code:
    return machine.compiled(_net, (*FIRST_ARGUMENTS, INTEGER, ADDRESS))
