"""When two links lead to the same page, and when two belong to the same site."""

import re
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any, NamedTuple
from urllib.parse import unquote, unquote_plus

# Only names that are known to be added by ads and mail. Any other parameter may be what tells two pages apart.
_TRACKING_PREFIXES = ('utm_', 'mtm_', 'hsa_')
_TRACKING = frozenset(
    """
    gclid gclsrc dclid gbraid wbraid gad_source gad_campaignid srsltid _ga _gl fbclid igshid igsh mibextid msclkid yclid
    ysclid twclid ttclid li_fat_id epik sccid rdt_cid mc_cid mc_eid _hsenc _hsmi __hssc __hstc __hsfp hsctatracking
    mkt_tok vero_id vero_conv oly_anon_id oly_enc_id _openstat s_kwcid ef_id irclickid _kx pk_campaign pk_kwd pk_source
    pk_medium
    """.split()  # noqa: SIM905
)
# Sites where unrelated businesses have a page, a short link or a mailbox. Each name counts under any public suffix.
_SHARED_SITES = frozenset(
    """
    facebook fb instagram twitter linkedin youtube tiktok pinterest snapchat reddit tumblr threads vk weibo whatsapp
    telegram discord google googlemail gmail yelp tripadvisor foursquare booking airbnb expedia opentable resy thefork
    doordash ubereats grubhub deliveroo just-eat justeat toasttab clover amazon ebay etsy aliexpress alibaba shopee
    mercadolibre wixsite wix wordpress blogspot weebly squarespace godaddysites jimdo jimdofree jimdosite webnode
    mystrikingly substack medium github gitlab behance dribbble vimeo soundcloud spotify bandcamp patreon eventbrite
    meetup calendly booksy fresha vagaro yellowpages wikipedia crunchbase glassdoor indeed trustpilot tinyurl bitly
    nextdoor houzz zillow realtor angi thumbtack bbb mapquest waze zocdoc healthgrades treatwell doctolib xing
    ueniweb typeform jotform canva yahoo ymail hotmail outlook icloud aol protonmail gmx yandex
    live twitch upwork fiverr vrbo tilda
    """.split()  # noqa: SIM905
)
_SHARED_DOMAINS = frozenset(
    """
    x.com t.co t.me m.me wa.me wa.link bit.ly ow.ly buff.ly cutt.ly rebrand.ly is.gd rb.gy goo.gl g.page g.co youtu.be
    amzn.to lnkd.in linktr.ee linkin.bio bio.link beacons.ai about.me business.site square.site squareup.com notion.so
    apple.com msn.com me.com mail.com mail.ru proton.me qq.com 163.com web.de seznam.cz orange.fr comcast.net
    negocio.site forms.gle share.google shorturl.at tiny.cc t.ly s.id taplink.cc msha.ke solo.to att.net sbcglobal.net
    verizon.net cox.net bellsouth.net btinternet.com sky.com t-online.de free.fr wanadoo.fr libero.it wp.pl o2.pl
    naver.com 126.com zoho.com fastmail.com rediffmail.com uol.com.br bigpond.com mac.com laposte.net charter.net
    order.online toast.site webs.com bsky.app line.me
    """.split()  # noqa: SIM905
)
# The shared sites that give each business a subdomain. On the others, a bare subdomain is nobody's page.
_BY_SUBDOMAIN = frozenset(
    """
    wixsite wordpress blogspot weebly squarespace godaddysites jimdo jimdofree jimdosite webnode mystrikingly substack
    medium tumblr bandcamp business negocio square ueniweb tilda webs toast
    """.split()  # noqa: SIM905
)
_HOST = re.compile(r'(?:[\w-]+\.)+[^\W\d_][\w-]+\.?|\d+(?:\.\d+){3}|\[[\da-f:]+\]')
_STARTS_AS_AN_ADDRESS = re.compile(r'\d+(?:\.\d+){3}(?![\d.])')
_SCHEME = re.compile(r'https?:[/\\]{2}', re.IGNORECASE)
_RELATIVE = re.compile(r'(?:\.{1,2}/|/(?!/)|[\w%~-]+(?:/[^?\s]*)?\?)')
_SOME_SITE = 'https://relative.invalid'
_SOME_FOLDER = '/~' * 9 + '/'  # deep, so that "../a" stays apart from "/a"
_USUAL_PORTS = ('', '80', '443')
_CACHED = 1024  # the links of a scrape share few hosts and parameters


class Link(NamedTuple):
    """The parts of a link as a browser reads it, by the WHATWG URL standard."""

    scheme: str
    host: str
    """The host, followed by any port."""
    path: str
    query: str
    fragment: str

    @property
    def parameters(self) -> list[str]:
        """The query's parameters, without the tracking ones."""
        return _without_tracking(self.query)

    @property
    def route(self) -> str:
        """The fragment if it starts with "#/" or "#!", which names a page of a web app. Otherwise ""."""
        return f'#{self.fragment}' if len(self.fragment) > 1 and self.fragment[0] in '/!' else ''


def read_link(text: str) -> Link | None:
    """Parses a web link, whose scheme may be left out. None if the host has no dot, or the text is an email address."""
    if _SCHEME.match(text := text.strip()):
        link = _parse(text)
    else:
        link = None if _RELATIVE.match(text) else _parse(f'https://{text.removeprefix("//")}')
        is_only_a_number = link and _without_port(link.host)[-1:].isdigit()
        if is_only_a_number and not _STARTS_AS_AN_ADDRESS.match(text.lstrip('/')):
            return None
    return link if link and _is_a_site(link.host) else None


@lru_cache(maxsize=_CACHED)
def _is_a_site(host: str) -> bool:
    return _HOST.fullmatch(_without_port(host)) is not None


def _without_port(host: str) -> str:
    return host if host.endswith(']') else host.partition(':')[0]


def _parse(text: str) -> Link | None:
    try:
        scheme, _, rest = _ada().normalize_url(text).partition('://')
    except ValueError:
        return None
    rest, _, fragment = rest.partition('#')
    rest, _, query = rest.partition('?')
    host, slash, path = rest.partition('/')
    return Link._make((scheme, host, slash + path, query, fragment))


def _without_tracking(query: str) -> list[str]:
    return [part for part in query.split('&') if part and not _is_tracking(part.partition('=')[0])]


@lru_cache(maxsize=_CACHED)
def _is_tracking(parameter: str) -> bool:
    name = unquote_plus(parameter).lower()
    return name in _TRACKING or name.startswith(_TRACKING_PREFIXES)


def url_key(text: str) -> str | None:
    """A key that is equal for links to the same page. None if the text is not a web link, whole or relative."""
    if link := read_link(text):
        return site_of(link) + page_of(link)
    if _RELATIVE.match(text := text.strip()) and (
        link := _parse(_SOME_SITE + ('' if text[0] == '/' else _SOME_FOLDER) + text)
    ):
        return page_of(link) or '/'
    return None


def site_of(link: Link) -> str:
    host = _without_port(link.host)
    port = link.host[len(host) + 1 :]
    host = host.removesuffix('.').removeprefix('www.')
    return host if port in _USUAL_PORTS else f'{host}:{port}'


def page_of(link: Link) -> str:
    key = link.path.rstrip('/')
    if '%' in key:
        key = '/'.join(_decoded(segment, '/?#') for segment in key.split('/'))
    if link.query:
        key += _query_key(link.query)
    return key + _decoded(link.route.rstrip('/'), '') if link.fragment else key


@lru_cache(maxsize=_CACHED)
def _query_key(query: str) -> str:
    kept = [part.replace('+', ' ').partition('=') for part in _without_tracking(query)]
    pairs = sorted([(_decoded(name, '&=#'), _decoded(value, '&#')) for name, _, value in kept], key=itemgetter(0))
    return '?' + '&'.join(map('='.join, pairs)) if pairs else ''


def domain_key(text: str) -> str | None:
    """The registrable domain of a link or email address. On a shared site it is the page or mailbox, or "" if none."""
    text = text.strip()
    is_address = '@' in text and '/' not in text
    link = read_link(text.rpartition('@')[2] if is_address else text)
    return link and owner_of(site_of(link), text.casefold() if is_address else site_of(link) + page_of(link))


def owner_of(site: str, page: str) -> str:
    host = _without_port(site)
    domain = host if host[-1] in '0123456789]' else _suffix_list().privatesuffix(host)
    if domain and domain not in _SHARED_DOMAINS and domain.partition('.')[0] not in _SHARED_SITES:
        return str(domain)
    is_own_subdomain = domain and host != domain and domain.partition('.')[0] in _BY_SUBDOMAIN
    return '' if page == host and not is_own_subdomain else page.removeprefix('m.').removeprefix('web.')


def _decoded(text: str, reserved: str) -> str:
    """Undoes percent-encoding, except for "%" and the `reserved` characters, which would pass for separators."""
    if '%' not in text:
        return text
    plain = unquote(text, errors='surrogateescape')
    for character in '%' + reserved:
        plain = plain.replace(character, f'%{ord(character):02X}')
    return plain


@cache
def _suffix_list() -> Any:
    from publicsuffixlist import PublicSuffixList  # noqa: PLC0415

    return PublicSuffixList()


@cache
def _ada() -> Any:
    import ada_url  # noqa: PLC0415

    return ada_url
