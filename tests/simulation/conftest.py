import logging

import pytest

from dataset_merge.javascript import pages
from dataset_merge.sinks import rules
from dataset_merge.sources import read_ahead


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    """So that a hundred rows pass several checkpoints and bookmarks."""
    monkeypatch.setattr(rules, 'WINDOW_ROWS_MAX', 20)
    monkeypatch.setattr(read_ahead, '_FIRST_PAGE_ROWS_MAX', 23)
    monkeypatch.setattr(pages, '_UNIT_ROWS', 30)
    logging.disable(logging.CRITICAL)
    yield
    logging.disable(logging.NOTSET)
