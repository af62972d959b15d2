"""`REPORT.html`: one self-contained page that says where the rows went, and why."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2

from dataset_merge.report.summary import SOURCES_SHOWN, Summary, Tally
from dataset_merge.sources.plan import Source

_HEIGHT, _GAP, _THINNEST, _LABEL_ROOM = 150, 10, 2, 26
_REASONS_SHOWN = 20


@dataclass(frozen=True)
class Band:
    """One outcome in the picture of the flow."""

    name: str
    count: int
    share: float
    thickness: float
    left: float
    right: float


@dataclass(frozen=True)
class SourceShare:
    label: str
    rows: int
    kept: int | None


def render_report(summary: Summary, tally: Tally, job: str, sources: list[Source], outcomes: dict[str, int]) -> str:
    bands, shares = _bands(outcomes), _shares(sources, tally)
    return _template().render(
        job=job,
        summary=summary,
        tally=tally,
        bands=bands,
        height=max([0, *(band.right + max(band.thickness, _LABEL_ROOM) for band in bands)]),
        sources=shares,
        source_rows=sum(source.rows for source in shares),
        reasons=sorted(tally.reasons.items(), key=lambda reason: -reason[1])[:_REASONS_SHOWN],
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {'number': '{:,}'.format, 'percent': _percent}
    return environment.from_string(files(__package__).joinpath('page.html').read_text('utf-8'))


def _bands(outcomes: dict[str, int]) -> list[Band]:
    total, left, right, bands = sum(outcomes.values()), 0.0, 0.0, []
    for name, count in outcomes.items():
        if count:
            thickness = max(_THINNEST, _HEIGHT * count / total)
            room = max(thickness, _LABEL_ROOM)
            bands.append(Band(name, count, count / total, thickness, left, right + (room - thickness) / 2))
            left, right = left + thickness, right + room + _GAP
    return bands


def _shares(main: list[Source], tally: Tally) -> list[SourceShare]:
    kept = tally.kept_by_source
    shares = [(source.label, source.size) for source in main[:SOURCES_SHOWN]]
    if rest := main[SOURCES_SHOWN:]:
        shares.append((f'{len(rest):,} more', sum(source.size for source in rest)))
    return [SourceShare(label, rows, kept.get(at, 0) if kept else None) for at, (label, rows) in enumerate(shares)]


def _percent(share: float) -> str:
    text = f'{share:.0%}'
    return {'0%': '<1%', '100%': '>99%'}.get(text, text) if 0 < share < 1 else text
