"""Made-up posts for a run that names no source. Each was scraped twice, and gained likes in between."""

from dataset_merge.rows.codec import Row

SAMPLE_KEY = 'postId'

_POSTS = [
    ('p-101', 'harbour-bakery', 'Rye loaves are back on Fridays.', 42),
    ('p-102', 'city-cycles', 'Free brake checks all week.', 17),
    ('p-103', 'corner-books', 'The poetry shelf has moved upstairs.', 8),
    ('p-104', 'harbour-bakery', 'Closed on Monday while the oven is mended.', 23),
]


def sample_rows() -> list[Row]:
    return [
        {
            SAMPLE_KEY: post_id,
            'url': f'https://social.example/{account}/{post_id}',
            'account': account,
            'text': text,
            'likes': likes + 5 * day,
            'scrapedAt': f'2026-03-0{day + 1}T08:00:00Z',
        }
        for day in range(2)
        for post_id, account, text, likes in _POSTS
    ]
