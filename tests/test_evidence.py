"""The script behind the tables of the docs."""

from bench import evidence


def test_another_librarys_run_is_checked_as_one(machine):
    def report(scale):
        rng = machine.rng(1)
        return evidence.report_on(
            lambda count: rng.normal(0, scale, count, dtype="float32"),
            machine.device,
            "float32",
            50_000,
        )

    assert report(1).passed and report(1).samples == 50_000
    assert not report(1.05).passed


def test_calibration_counts_every_seed(capsys):
    evidence.calibration(share=0.001, device="cpu")
    assert "0 in 46:" in capsys.readouterr().out
