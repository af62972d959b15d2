"""The cleaning jobs as one would write them with apify-client and Polars, to be timed beside ours."""

import os
import sys

import polars as pl
from apify_client import ApifyClient

client = ApifyClient(os.environ['APIFY_TOKEN'], api_url=os.environ['APIFY_API_BASE_URL'])
job, sources, others = sys.argv[1], sys.argv[2].split(','), sys.argv[3:]


def read(dataset_ids: list[str]) -> pl.DataFrame:
    return pl.DataFrame([row for each in dataset_ids for row in client.dataset(each).iterate_items()])


def write(table: pl.DataFrame, dataset_id: str) -> None:
    for piece in table.iter_slices(2500):
        client.dataset(dataset_id).push_items(piece.to_dicts())


table = read(sources)
if job == 'filter':
    table = table.filter(pl.col('likes') > 6000)
elif job == 'columns':
    table = table.drop('body', 'tags')
elif job == 'summarise':
    table = table.group_by('city').agg(pl.col('likes').mean())
elif job == 'join':
    table = table.join(read(others), on='url', how='left', validate='m:1')
elif job == 'sort':
    table = table.sort('likes', maintain_order=True)
else:
    table = table.with_columns(pl.col('title').str.strip_chars(), pl.col('email').str.to_lowercase())
    is_valid = pl.col('email').str.contains(r'^[^@\s]+@[^@\s]+\.[^@\s]+$')
    write(table.filter(~is_valid), client.datasets().get_or_create(name='rejects').id)
    table = table.filter(is_valid).rename({'likes': 'score'}).filter(pl.col('score') > 2000)
write(table, os.environ['ACTOR_DEFAULT_DATASET_ID'])
