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


@pytest.fixture
def replay(puppeteer, tmp_path):
    """Replays a bag of these entries, and gives each topic's messages and the log."""
    from support import bags

    def replay(entries, *flags, check=0):
        entries = sorted(entries, key=lambda one: one.log_time)
        bag, out = bags.write_mcap(tmp_path / "in.mcap", entries), tmp_path / "out.mcap"
        log = puppeteer("replay", bag, "--output", out, "--force", *flags, check=check).stderr
        topics = bags.read(out).items()
        return {topic: [message for _, message in messages] for topic, messages in topics}, log

    return replay
