"""The ways in which people name a dataset or a file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

ID = re.compile(r'[a-zA-Z0-9]{17}')
NAME = re.compile(r'[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?')
_OWNED_NAME = re.compile(rf'[\w.-]*~{NAME.pattern}', re.ASCII)
_DATASET_IN_LINK = re.compile(r'/datasets/([^/?#]+)')
_RUN_IN_LINK = re.compile(rf'/(?:actor-)?runs/({ID.pattern})\b')
_RUN_OWNER = re.compile(r'[\w.-]*[~/]?\w[\w.-]*', re.ASCII)
_RUN_OWNER_IN_LINK = re.compile(
    r'\b(?:console|api)\.apify\.com/(?:.*/)?(?:actors|acts|actor-tasks|tasks)/([\w.~-]+)'
    r'|(?:^|//)(?:www\.)?apify\.com/([\w.-]+/[\w.-]+)'
)
NOT_A_LINK = 'is a path, and the platform cannot see your disk. Upload the file, or give an https link'

_SCHEME = re.compile(r'\s*[a-z][a-z0-9+.-]+://', re.IGNORECASE)
_GOOGLE_SHEET = re.compile(
    r'https://docs\.google\.com/spreadsheets/(?:u/\d+/)?d/(?P<id>(?P<published>e/)?[\w-]{20,})'
    r'(?:/(?:edit|view|preview|htmlview|pubhtml)?)?(?:[?#]|\Z)'
)


@dataclass(frozen=True)
class Reference:
    text: str
    """As the user wrote it, less any query, which can hold a token."""
    candidates: tuple[str, ...]
    """What to ask storage for, in turn."""
    run_id: str | None = None
    """To try when there is no such dataset."""

    @property
    def name(self) -> str | None:
        """The name that it gives, if it can be one."""
        return next((candidate.partition('~')[2] for candidate in self.candidates if '~' in candidate), None)

    @property
    def names_an_owner(self) -> bool:
        return any(candidate.find('~') > 0 for candidate in self.candidates)

    @property
    def is_a_name_alone(self) -> bool:
        """With no username, and not inside a link. Only such a dataset can be created."""
        return bool(self.name) and not self.names_an_owner and '/' not in self.text

    def same_name_as(self, other: 'Reference | None') -> bool:
        return bool(other and self.name and self.name.casefold() == (other.name or '').casefold())


def parse_reference(text: str) -> Reference:
    """Raises ValueError for a link to something else. Text that no storage can be called matches nothing."""
    text = text.strip()
    if '://' in text or text.startswith(('console.apify.com/', 'api.apify.com/')):
        return _parse_link(text)
    text = without_query(text)
    if ID.fullmatch(text):
        return Reference(text, (text, f'~{text}'), run_id=text)  # IDs of all kinds and 17-letter names look alike
    owned = f'~{text}' if NAME.fullmatch(text) else text.replace('/', '~')
    return Reference(text, (owned,) if _OWNED_NAME.fullmatch(owned) else ())


def parse_run_owner(text: str) -> str:
    """The ID or name of an Actor or Task, also from a link to any of its pages. Raises ValueError for other text."""
    owner = text.partition('?')[0].strip().rstrip('/')
    if in_a_link := _RUN_OWNER_IN_LINK.search(owner):
        owner = in_a_link[1] or in_a_link[2]
    if not _RUN_OWNER.fullmatch(owner):
        raise ValueError('should be the ID of an Actor or Task, or "username/name"')
    return owner


def without_query(link: str) -> str:
    return re.sub(r'(?<=//)[^/]*@', '', link.partition('?')[0])


def is_apify_host(host: str | None) -> bool:
    return f'.{host}'.endswith('.apify.com')


def _parse_link(text: str) -> Reference:
    link = urlsplit(text if '://' in text else f'//{text}')
    shown = without_query(text)
    if is_apify_host(link.hostname) or link.path.startswith('/v2/'):
        route = f'{link.path}#{link.fragment}'
        if (dataset := _DATASET_IN_LINK.search(route)) and (found := parse_reference(unquote(dataset[1]))).candidates:
            return Reference(shown, found.candidates)
        if run := _RUN_IN_LINK.search(route):
            return Reference(shown, (), run_id=run[1])
    raise ValueError(f'"{shown}" is not a link to one Apify dataset or run. For an Actor\'s runs, use "actorOrTaskId"')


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
