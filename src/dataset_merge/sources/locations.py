"""Where a file is: at a link, or off the platform at a path."""

import os
import re
from pathlib import Path

from dataset_merge.sources.references import without_query

NOT_A_LINK = 'is a path, and the platform cannot see your disk. Upload the file, or give an https link'

_SCHEME = re.compile(r'\s*[a-z][a-z0-9+.-]+://', re.IGNORECASE)
_GOOGLE_SHEET = re.compile(
    r'https://docs\.google\.com/spreadsheets/(?:u/\d+/)?d/(?P<id>(?P<published>e/)?[\w-]{20,})'
    r'(?:/(?:edit|view|preview|htmlview|pubhtml)?)?(?:[?#]|\Z)'
)


def is_link(location: str) -> bool:
    return bool(_SCHEME.match(location))


def is_same_file(location: str, path: Path) -> bool:
    try:
        return path.samefile(location)
    except (OSError, ValueError):  # one of the two is not there
        return False


def download_link(location: str, *, every_sheet: bool) -> str:
    """Turns the link to a shared Google Sheet, which leads to a web page, into one that downloads it as a workbook."""
    if not (sheet := _GOOGLE_SHEET.match(link := location.strip())):
        return link
    tab = None if every_sheet else re.search(r'[?#&](gid=\d+)', link)
    export = 'pub?output=xlsx' if sheet['published'] else 'export?format=xlsx'
    access = re.search(r'[?&](resourcekey=[\w-]+)', link)
    options = ''.join(f'&{found[1]}' for found in (tab, access) if found)
    return f'https://docs.google.com/spreadsheets/d/{sheet["id"]}/{export}{options}'


def file_label(location: str, scratch: Path) -> str:
    """Gives the file's name for messages and records.

    It leaves out a link's query, which can hold a secret, and the scratch folder, where a pipe's contents are kept.
    """
    if is_link(location):
        return without_query(location.strip())
    return Path(location).name if Path(location).is_relative_to(scratch) else location


def check_locations(locations: list[str]) -> list[str]:
    """Lets a wrong location be reported with the input's other problems, before any source is looked up."""
    for location in locations:
        if is_link(location) and not location.strip().lower().startswith(('https://', *_own_api())):
            raise ValueError(f'"{without_query(location)}" is not an https link. Use one, or upload the file')
        if not is_link(location) and os.environ.get('APIFY_IS_AT_HOME', '').lower() in ('1', 'true'):
            raise ValueError(f'"{without_query(location)}" {NOT_A_LINK}')
    return locations


def _own_api() -> list[str]:
    """The base URLs of the platform's own API, which can be plain http inside the platform."""
    urls = (os.environ.get(name) for name in ('APIFY_API_BASE_URL', 'APIFY_API_PUBLIC_BASE_URL'))
    return [f'{url.lower().rstrip("/")}/' for url in urls if url]
