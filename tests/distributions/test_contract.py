"""Each distribution, on each back end and in each layout, gives the values of its reference.

The distributions are those that `@factory` has listed, so a new one is tested without being named
here. Only one that takes options, or prepares its own parameter, needs a line in EXAMPLES.
"""

import dataclasses
import itertools
import math

import numpy as np
import pytest

import gpugauss.generator
import gpugauss.sobol
from gpugauss._distributions import base, normal, samplers  # noqa: F401  (lists its factories)
from gpugauss._draw.draw import Drawer
from gpugauss._sequence.cursor import BatchCursor, NetCursor, PartCursor, Position
from gpugauss._sequence.net import Net
from gpugauss._sequence.pcg import SUMS, PcgState
from gpugauss._sequence.seeds import packed_starts
from gpugauss._sequence.span import Span
from gpugauss._util.blocks import c_steps
from tests.helpers import BOUND, METHODS, REAL_DTYPES, assert_same, assert_within, host, words_of

DTYPES = [*REAL_DTYPES, "complex128", "complex64", "int64", "bool"]


def _moments(dimension, normals):
    factor = np.cos(np.arange(dimension * normals)).reshape(dimension, normals) / normals
    given = np.arange(dimension) / dimension, factor, "factor", "raise", None
    return (dimension, normals), given


# By a factory's name: pairs of its options and the arguments of `prepare`.
EXAMPLES = {
    "shifted": [((method,), None) for method in METHODS],
    "multivariate": [_moments(3, 2), _moments(2, 3), _moments(17, 17)],
    "paths": [
        ((5, "box-muller", (5,)), (np.array([0.1, 0.2, 0.5, 0.6, 1]), None, "bridge", None)),
        ((4, "box-muller", (2, 3)), (np.array([0, 0.2, 1]), 0.3 + np.eye(2) / 2, "pca", "eigh")),
    ],
}


def _valid_numbers(distribution):
    """Return distinct numbers for the parameters that break no rule."""
    for numbers in itertools.permutations([0.5, 1.5, -1.0, 2.0], len(distribution.names)):
        named = dict(zip(distribution.names, numbers, strict=True))
        if not any(rule.broken(*map(named.get, rule.names)) for rule in distribution.rules):
            return numbers
    raise AssertionError(f"found no valid values for {distribution.names}")


@dataclasses.dataclass
class Case:
    make: base.Factory
    dtype: str
    options: tuple
    given: tuple | None

    def __post_init__(self):
        self.distribution = self.make(self.dtype, *self.options)
        if not (self.given or self.make is normal.standard):
            self.given = _valid_numbers(self.distribution)
        self.event = self.distribution.event_shape

    def draw(self, drawer, size=None, out=None, given=None):
        dtype = self.dtype if out is None else None
        draw = drawer.draw_any if self.distribution.prepare else drawer.draw
        given = given or self.given or ()
        if self.distribution.is_complex and given:  # A caller gives both parts as one number.
            given = complex(*given[:2]), *given[2:]
        return draw(self.make, given, size, dtype, out, self.options)

    def samples(self, count, seed=1):
        """Return the first samples of a seed, for `count` elements."""
        method, total = self.distribution.method, count * self.distribution.samples_per_element
        words = words_of(seed, -(-total // method.samples) * method.words)
        return method.reference(words)[:total].reshape(count, *self.distribution.sample_shape)

    def check(self, actual, samples, given=None):
        distribution, given = self.distribution, given or self.given or self.distribution.defaults
        parameters = (distribution.prepare(*given),) if distribution.prepare else given
        expected = distribution.transform.reference(samples, *parameters)
        assert host(actual).dtype == distribution.dtype
        if distribution.dtype.kind in "biu":
            assert_same(actual, expected)
            return
        rounding = {"float16": 2.0**-10, "bfloat16": 2.0**-7}.get(self.dtype, 0)
        size = np.maximum(abs(expected.astype(np.complex128)), 1)
        assert_within(actual, expected, (4 * BOUND[distribution.working.name] + rounding) * size)


def _cases():
    seen = set()
    for make, dtype in itertools.product(base.FACTORIES, DTYPES):
        for options, given in EXAMPLES.get(make.__name__, [((), None)]):
            try:
                case = Case(make, dtype, options, given)
            except TypeError as error:
                if "dtype must be one of" not in str(error):
                    raise
                continue
            distribution = case.distribution
            key = make, distribution.dtype, distribution.method, distribution.event_shape
            if key not in seen:
                seen.add(key)
                yield pytest.param(case, id="-".join(map(str, (make.__name__, dtype, *options))))


CASES = list(_cases())


def those(condition):
    return pytest.mark.parametrize(
        "case", [c for c in CASES if condition(c.values[0].distribution)]
    )


every = those(lambda _: True)
with_parameters = those(lambda distribution: distribution.names and not distribution.is_complex)


def part_drawer(machine, first, steps):
    """Return a drawer for the elements that a slice or a shard takes of a larger draw."""
    drawer = machine.rng(1)._drawer
    return Drawer("", drawer.backend, PartCursor(Span(drawer.cursor.tell().pcg, first, steps)))


def test_every_factory_has_cases():
    assert {case.values[0].make for case in CASES} == set(base.FACTORIES)


@every
def test_new_arrays_in_pieces(machine, case):
    drawer = machine.rng(1)._drawer
    pieces = [host(case.draw(drawer, size)) for size in (1, 700, 3, 1, 2)]
    case.check(np.concatenate(pieces), case.samples(707))


@every
def test_an_output_with_any_strides(machine, case):
    samples = case.samples(9 * 37).reshape(9, 37, *case.distribution.sample_shape)
    for xp, view in (
        (machine.xp, lambda x: x.reshape(-1, *case.event)[1:334].reshape(9, 37, *case.event)),
        (machine.xp, lambda x: x.swapaxes(0, 1)[::2, ::-1]),
        (np, lambda x: x.swapaxes(0, 1)[:9]),
    ):
        whole = xp.asarray(np.zeros((37, 18, *case.event), case.distribution.dtype))
        case.check(drawn := case.draw(machine.rng(1)._drawer, out=view(whole)), samples)
        assert_same(drawn, case.draw(machine.rng(1)._drawer, (9, 37)))
        view(whole := host(whole).copy())[...] = 0
        assert not whole.any()


SLICES = {
    "a column": np.s_[:, 2:3],
    "runs of one in two axes": np.s_[::2, 1::2],
    "short runs": np.s_[1:, 1:4],
    "whole rows": np.s_[3:],
}


def sliced(machine, case, index):
    """Return the drawer and the samples for a slice of a draw of 300 × 5 elements."""
    each, shape = case.distribution.samples_per_element, (300, 5)
    ranges = [
        range(n)[cut] for n, cut in zip(shape, (*np.index_exp[index], np.s_[:]), strict=False)
    ]
    first = sum(kept.start * step for kept, step in zip(ranges, c_steps(shape, each), strict=True))
    steps = tuple(kept.step * step for kept, step in zip(ranges, c_steps(shape, each), strict=True))
    samples = case.samples(math.prod(shape)).reshape(*shape, *case.distribution.sample_shape)
    return part_drawer(machine, first, steps), samples[index], tuple(map(len, ranges))


@those(lambda distribution: not distribution.event_shape)  # Vectors are drawn only in whole runs.
def test_slices(machine, case):
    for index in SLICES.values():
        drawer, samples, shape = sliced(machine, case, index)
        case.check(case.draw(drawer, shape), samples)


def batch_drawer(machine, seeds):
    starts = np.frombuffer(packed_starts(seeds), np.uint64).reshape(-1, 4)
    return Drawer("", machine.rng()._drawer.backend, BatchCursor(Position(SUMS), starts))


@those(lambda distribution: not distribution.event_shape)
def test_batches(machine, case):
    drawer = batch_drawer(machine, [4, 5, 6])
    pieces = [host(case.draw(drawer, size)) for size in (1, 300, 1)]
    case.check(np.hstack(pieces), np.stack([case.samples(302, seed) for seed in (4, 5, 6)]))


@those(lambda d: d.method.words == d.method.samples == 1 and not d.is_complex)
def test_sobol_points(machine, case):
    net = Net(3, PcgState(5, 7))
    drawer = Drawer("", machine.rng()._drawer.backend, NetCursor(net))
    samples = case.distribution.method.reference(net.words(0, 303))
    case.check(case.draw(drawer, (101, 3)), samples.reshape(101, 3))


@every
def test_a_position_on_the_device(cuda, case):
    drawer = cuda.rng(1, capturable=True)._drawer
    case.check(np.concatenate([host(case.draw(drawer, n)) for n in (3, 70)]), case.samples(73))


def varied(case, place, shape):
    """Return an array of valid values for one parameter, which its dtype holds exactly."""
    steps = np.arange(math.prod(shape)).reshape(shape) % 7
    return (case.given[place] + steps / 32).astype(case.distribution.dtype)


@with_parameters
def test_an_array_for_each_parameter(machine, case):
    for place, shape in enumerate([(9, 37), (37,), (9, 1), (37,)][: len(case.given)]):
        on_host, given = list(case.given), list(case.given)
        on_host[place] = varied(case, place, shape)
        given[place] = machine.xp.asarray(on_host[place])
        drawn = case.draw(machine.rng(1)._drawer, (9, 37), given=tuple(given))
        case.check(drawn, case.samples(9 * 37).reshape(9, 37), on_host)


def in_place_layouts(machine, case):
    for size in 1, 701:
        yield machine.rng(1)._drawer, case.samples(size), (size,)
    for index in SLICES.values():
        yield sliced(machine, case, index)
    for size in 1, 300:
        samples = np.stack([case.samples(size, seed) for seed in (4, 5, 6)])
        yield batch_drawer(machine, [4, 5, 6]), samples, (3, size)


@with_parameters
@pytest.mark.parametrize("layout", ["itself", "a view", "strided", "on the host"])
def test_the_first_parameter_is_the_output(machine, case, layout):
    for drawer, samples, shape in in_place_layouts(machine, case):
        before = varied(case, 0, shape)
        out = (np if layout == "on the host" else machine.xp).array(before)
        if layout == "strided":
            out = machine.xp.asarray(np.stack([before, before], -1))[..., 0]
        first = out[...] if layout == "a view" else out
        case.draw(drawer, out=out, given=(first, *case.given[1:]))
        case.check(out, samples, (before, *case.given[1:]))


def test_a_transform_has_no_defaults():
    with pytest.raises(TypeError, match=r"cuda.*compiled.*in_place"):
        base.Transform(reference=np.abs)


def made_with(**changes):
    plain = normal.standard("float64")
    transform = dataclasses.replace(base.IDENTITY, **changes)
    distribution = base.Distribution(plain.method, plain.dtype, transform)
    return Case(lambda _: distribution, "float64", (), None)


def test_a_transform_with_no_compiled_form_is_its_reference(machine):
    case = made_with(reference=np.abs, compiled=None, cuda=base.CudaStruct("normal.cuh", "Absent"))
    if machine.device == "cpu":
        case.check(case.draw(machine.rng(1)._drawer, 50), case.samples(50))
        return
    rng = machine.rng(1)
    with pytest.raises(Exception, match="Absent"):
        case.draw(rng._drawer, 50)
    assert rng.state == machine.rng(1).state


def test_an_unknown_compiled_form_is_an_error(monkeypatch):
    monkeypatch.setenv("GPUGAUSS_CPU", "numba")
    monkeypatch.setattr("gpugauss._backends.cpu.backend.CPU._engine", None)
    with pytest.raises(KeyError, match="absolute"):
        made_with(compiled="absolute").draw(gpugauss.default_rng(1, device="cpu")._drawer, 5)


def test_other_values_than_the_references_are_noticed():
    case = made_with(reference=np.abs)
    with pytest.raises(AssertionError):
        case.check(case.samples(50), case.samples(50))
