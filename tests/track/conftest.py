"""A detector whose boxes the tests choose."""

import pytest


@pytest.fixture(scope="session")
def puppeteer(cli, tmp_path_factory):
    """`puppeteer("detect", ...)` runs a subcommand with the model of `support.puppet`."""
    from support import puppet

    model = puppet.model(tmp_path_factory.mktemp("puppet"))
    return lambda command, *words, **options: cli(
        command, "--model", model, "--backends", "cpu", *words, **options
    )
