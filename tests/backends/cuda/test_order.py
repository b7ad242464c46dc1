"""A draw that joins two CUDA streams is ordered with both, or refused."""

from tests.helpers import assert_within, capture, refused


def test_a_draw_waits_for_the_stream_that_makes_its_parameter(cuda, torch):
    rng, expected = cuda.rng(1), cuda.rng(1).normal(5, 1, 198, dtype="f4").get()[99:]
    loc, out = torch.empty((99,), device="cuda").fill_(0), cuda.xp.empty(99, "f4")
    rng.normal(loc, out=out)  # Loading its kernel could wait for everything.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cuda.xp.cuda.Stream(non_blocking=True):
        rng.normal(loc.fill_(5), out=out)
        assert_within(out, expected, 1e-5)


def test_a_contiguous_tensor_on_a_side_stream_is_refused_in_cupys_capture(cuda, torch):
    rng, out = cuda.rng(1), torch.empty((99,), device="cuda")
    side = torch.cuda.Stream()
    with torch.cuda.stream(side), capture(cuda), refused(rng, RuntimeError, "outside the graph"):
        rng.standard_normal(out=out)
