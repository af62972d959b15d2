"""The presets' match rules, and the columns in which scrapers and CRM exports keep the values to compare."""

from functools import cache
from typing import Any

from dataset_merge.rows.settings import Preset, Rule

PART = 'preset: '
"""It starts the name by which a preset's rule calls one of the things that it compares."""
EMAIL = f'{PART}email'
FURTHER_EMAILS = {f'{PART}more emails': False, f'{PART}doubtful emails': True}
"""The parts that hold lists of addresses, each with whether it counts only for the lists of rows to leave out."""

_COMPANY = (
    'businessName, placeName, companyName, company, accountName, Company / Account, associatedCompany, '
    'organizationName, Organization - Name, Organization 1 - Name, Person - Organization, organization.name, '
    'company.name, organization'
)
_CITY = 'city, town, billingCity, mailingCity, companyCity, shippingCity'
COLUMNS: dict[Preset, dict[str, str]] = {
    'places': {
        'placeId': 'placeId, googlePlaceId',
        'name': _COMPANY,
        'bare name': 'title, name',
        'first name': 'firstName, lastName, Person - Name',
        'address': 'address, fullAddress, formattedAddress, street, streetAddress, billingStreet, companyAddress, '
        'Organization - Address, mailingStreet, shippingStreet, address1, addr',
        'house number': 'houseNumber, streetNumber, houseNo',
        'city': _CITY,
        'postcode': 'postalCode, postcode, zip, zipCode, billingPostalCode, Billing Zip/Postal Code, Zip/Postal Code, '
        'Mailing Zip/Postal Code',
        'latitude': 'location.lat, latitude, lat, location.latitude, coordinates.latitude, geometry.location.lat',
        'longitude': 'location.lng, longitude, lng, lon, location.longitude, coordinates.longitude, '
        'geometry.location.lng',
        'website': 'website, websiteUrl, companyDomainName, domain, companyWebsite, Organization - Website',
        'description': 'description',
        'url': 'url, googleMapsUrl',
    },
    'contacts': {
        'profile': 'personLinkedinUrl, linkedinUrl, linkedinProfile, linkedinProfileUrl, linkedin, profileUrl, url',
        'full name': 'fullName, contactName, Person - Name, name',
        'first name': 'firstName, givenName, Person - First name',
        'last name': 'lastName, familyName, surname, Person - Last name',
        'company': _COMPANY,
        'website': 'website, websiteUrl, companyDomainName, companyWebsite, organization.website_url',
        'date of birth': 'dateOfBirth, birthdate, birthday, dob',
        'city': _CITY,
    },
    'products': {
        'asin': 'asin',
        'gtin': 'gtin, gtin13, gtin14, gtin12, ean, upc, barcode, variantBarcode',
        'url': 'url, productUrl, link',
        'title': 'title, productName, productTitle, name',
        'brand': 'brand, brand.name, brandName, manufacturer, vendor',
        'model': 'mpn, model, modelNumber, modelNo',
        'description': 'description, Body (HTML)',
        'colour': 'color, colour',
        'size': 'size',
        'variant': 'variantTitle, variantName, Option1 Value',
        'variant 2': 'Option2 Value',
        'variant 3': 'Option3 Value',
        'capacity': 'capacity, storageCapacity, storage',
        'sku': 'sku, variantSku',
        'price': 'price, price.value, variantPrice',
        'currency': 'currency, priceCurrency, price.currency',
    },
    'pages': {
        'url': 'url, crawl.loadedUrl, pageUrl',
        'text': 'text, markdown, content, body, pageContent',
        'page title': 'metadata.title, title',
    },
}
"""The columns for each part of a row, best first. Case, spaces and punctuation in a name are ignored."""

PROFILE_IN_A_LINK = r'(?i)linkedin\.com/in/([^/?#\s]+)'


def _similar(parts: str) -> dict[str, Any]:
    return {'fields': parts.split(', '), 'similarity': 'auto'}


RULES: dict[Preset, dict[str, list[dict[str, Any]]]] = {
    'places': {
        'place ID': [{'fields': ['placeId']}],
        'name and details': [
            _similar(
                'name, address, city, postcode, phones and emails, website, description, placeId, latitude, longitude'
            )
        ],
        'name and position': [
            _similar('name, address, placeId'),
            {'fields': ['latitude', 'longitude'], 'withinMeters': 150},
        ],
    },
    'contacts': {
        'email': [{'fields': ['email'], 'normalize': ['email']}],
        'profile': [{'fields': ['profile'], 'pattern': PROFILE_IN_A_LINK, 'normalize': ['case']}],
        'name and details': [_similar('full name, email, company, website, phones and emails, date of birth, city')],
    },
    'products': {
        'ASIN': [{'fields': ['asin'], 'normalize': ['trim', 'case']}],
        'barcode': [{'fields': ['gtin'], 'pattern': r'^\W*0*([1-9]\d{6,})\s*$'}],
        'title and details': [
            _similar(
                'title, brand, model, description, website, colour, size, variant, variant 2, variant 3, capacity, '
                'sku, asin, gtin, price'
            )
        ],
    },
    'pages': {
        'link': [{'fields': ['url'], 'normalize': ['url']}],
        'text': [{'fields': ['text', 'page title'], 'similarity': 0.8}],
    },
}
ID_RULES: dict[Preset | None, str] = {'places': 'place ID', 'contacts': 'profile', 'products': 'ASIN'}
"""The rules that compare IDs. Similarity never joins different IDs, not even through a row that has none."""


@cache
def rules_of(preset: Preset) -> tuple[Rule, ...]:
    rules = []
    for name, conditions in RULES[preset].items():
        marked = [each | {'fields': [PART + part for part in each['fields']]} for each in conditions]
        rules.append(Rule.model_validate({'name': name, 'conditions': marked}))
    return tuple(rules)


def usual_columns(preset: Preset) -> list[str]:
    names = [columns.partition(',')[0] for columns in COLUMNS[preset].values()]
    return [*(['email', 'phone'] if preset == 'contacts' else ()), *dict.fromkeys(names)]
