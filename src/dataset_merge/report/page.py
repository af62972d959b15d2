"""`REPORT.html`: one self-contained page that says where the rows went, and why."""

import json
from dataclasses import dataclass
from functools import cache, partial
from importlib.resources import files
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import jinja2

from dataset_merge.contract.counts import Counts
from dataset_merge.contract.step import Step
from dataset_merge.recipe.recipe import Recipe
from dataset_merge.report.summary import SOURCES_SHOWN, Summary
from dataset_merge.report.tally import Tally
from dataset_merge.sources.plan import Plan

_WIDEST = 84
_THINNEST = 1.5
_REASONS_SHOWN = 20
_CONSOLE = 'https://console.apify.com'


class SideFlow(NamedTuple):
    name: str
    rows: int
    share: float
    """Of the rows that came to the step."""
    width: float
    joins: bool


class Stretch(NamedTuple):
    """One step."""

    label: str
    rows: int
    width_in: float
    width_out: float
    branches: list[SideFlow]


def flow_of(recipe: Recipe, tally: Tally, written: int) -> list[Stretch]:
    most = max(1, written, *(max(counts.rows_in, counts.rows_out) for counts in tally.all))

    def width(rows: int) -> float:
        return round(max(_THINNEST, _WIDEST * rows / most), 1) if rows else 0

    def stretch(label: str, rows_in: int, rows_out: int, changes: dict[str, int]) -> Stretch:
        branches = [
            SideFlow(name, abs(rows), abs(rows) / max(1, rows_in), width(abs(rows)), joins=rows < 0)
            for name, rows in changes.items()
            if rows
        ]
        return Stretch(label, rows_out, width(rows_in), width(rows_out), branches)

    read = tally.read.rows_out
    arrived = tally.write.rows_in
    flow = [stretch('read', read, read, {})]
    for step, counts in zip(recipe.steps, tally.steps, strict=True):
        flow.append(stretch(step.label, counts.rows_in, counts.rows_out, _leaving(step, counts)))
    last = 'would be written' if recipe.sink.is_dry else 'written'
    return [*flow, stretch(last, max(arrived, written), written, {'not written': max(0, arrived - written)})]


def _leaving(step: Step, counts: Counts) -> dict[str, int]:
    """Rows that join the stream count as below zero."""
    account = step.account(counts)
    left_out = {reason: max(0, rows) for reason, rows in account.left_out.items()}
    return {account.word_for_rejected: counts.rejected, **left_out, account.word_for_added: -counts.added}


@dataclass(frozen=True)
class SourceShare:
    label: str
    rows: int
    kept: int | None


def render_report(
    summary: Summary, tally: Tally, recipe: Recipe | None, plan: Plan | None, written: int, links: dict[str, str]
) -> str:
    steps = list(zip(recipe.steps if recipe else (), tally.steps, strict=True))
    shares = _shares(plan, tally, hides_names=recipe.sources.hides_names) if recipe and plan else []
    reasons = {f'{step.label}: {reason}': count for step, counts in steps for reason, count in counts.reasons.items()}
    return _template().render(
        summary=summary,
        findings=next((counts.details['findings'] for counts in tally.steps if 'findings' in counts.details), None),
        links=links,
        top_keys=next((counts.top_keys for counts in reversed(tally.steps) if counts.top_keys), []),
        flow=flow_of(recipe, tally, written) if recipe and (tally.read.rows_out or written) else [],
        sources=shares,
        source_rows=sum(source.rows for source in shares),
        reasons=sorted(reasons.items(), key=lambda reason: -reason[1])[:_REASONS_SHOWN],
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        'number': '{:,}'.format,
        'percent': _percent,
        'json': partial(json.dumps, ensure_ascii=False),
    }
    return environment.from_string(files(__package__).joinpath('page.html').read_text('utf-8'))


def links_to_rows(public_api: str, dataset_id: str, public_url: str | None) -> dict[str, str]:
    """They carry no token. Of the dataset's own public link they take only the signature."""
    signature = [pair for pair in parse_qsl(urlsplit(public_url or '').query) if pair[0] == 'signature']
    query = urlencode([*signature, ('attachment', 'true')])
    items = f'{public_api.rstrip("/").removesuffix("/v2")}/v2/datasets/{quote(dataset_id)}/items?{query}&format='
    return {
        'CSV': f'{items}csv',
        'Excel': f'{items}xlsx',
        'In Console': f'{_CONSOLE}/storage/datasets/{quote(dataset_id)}',
    }


def _shares(plan: Plan, tally: Tally, *, hides_names: bool) -> list[SourceShare]:
    kept = tally.write.details.get('bySource', {})
    main = list(plan.group().values())
    shares = [
        (f'source {source.number}' if hides_names else source.label, source.size) for source in main[:SOURCES_SHOWN]
    ]
    if rest := main[SOURCES_SHOWN:]:
        shares.append((f'{len(rest):,} more', sum(source.size for source in rest)))
    return [SourceShare(label, rows, kept.get(str(at), 0) if kept else None) for at, (label, rows) in enumerate(shares)]


def _percent(share: float) -> str:
    text = f'{share:.0%}'
    return {'0%': '<1%', '100%': '>99%'}.get(text, text) if 0 < share < 1 else text
