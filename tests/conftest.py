import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and accuracy cohorts that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{folder} is missing")
    return folder


@pytest.fixture
def cigars_only(monkeypatch):
    """Counts as the pileup leaves them, with nothing realigned."""
    monkeypatch.setattr("lowvaf.runner.realigning.Realigner.realign", lambda self, regions, _: [[] for _ in regions])
