"""`matchPreset`, on rows shaped like those of scrapers and CRM exports."""

import pytest

from tests.helpers import ats, keyed


def numbered(*rows):
    return [{'at': at} | row for at, row in enumerate(rows)]


def place(title, address, lat=None, **more):
    return {'title': title, 'address': address, 'location': {'lat': lat, 'lng': lat and -0.33}, **more}


def test_places(world):
    chain = {'phone': '+44 1482 496000', 'website': 'https://harbour.example'}
    rows = numbered(
        place('Harbour Dental', '12 Quay St, Hull', 53.74, placeId='a', **chain),
        place('Harbour Dental', '80 Mill Lane, York', 53.96, placeId='b', **chain),
        place('Old Mill Bakery', '12 Quay St, Hull', 53.74),
        place('Harbour Dental Lab', '12 Quay St, Hull', 53.74, placeId='c'),
        place('Harbour Dental', None, 51.5),
        place('Renamed', None, placeId='b'),
        place('The Old Mill Bakery', None, 53.7401),
        {'Company Name': 'Harbour Dental Ltd', 'Street Address': '80 Mill Ln', 'Phone Number': '01482 496000'},
    )
    copies = world.output(rows, matchPreset='places', output='duplicate-items')
    assert [(row['at'], row['duplicateOf']) for row in copies] == [(5, 1), (6, 2), (7, 1)]


def test_contacts(world):
    def person(first, last, email=None, phone=None, company='Acme'):
        return {'First Name': first, 'Last Name': last, 'Email': email, 'Phone Number': phone, 'Company Name': company}

    rows = numbered(
        person('Ann', 'Lee', 'ann@acme.example', '212 555 0100'),
        person('Mario', 'Rossi', 'info@acme.example', '212 555 0100'),
        person('Maria', 'Rossi', 'info@acme.example', '212 555 0100'),
        person('Ann', 'Lee', company='Globex'),
        person('Ann', 'Lee', 'a.lee.sales@acme.example'),
        {'email': 'ANN@acme.example'},
        {'fullName': 'Mario Rossi', 'phone': '+1 (212) 555-0100'},
        person('Ann', 'Lee', company='Globex Inc.'),
    )
    copies = world.output(rows, matchPreset='contacts', output='duplicate-items')
    assert [(row['at'], row['duplicateOf']) for row in copies] == [(5, 0), (6, 1), (7, 3)]


def test_products(world):
    rows = numbered(
        {'title': 'Trail Running Shoe', 'asin': 'B000000001', 'brand': 'Northpeak'},
        {'title': 'Trail Running Shoe', 'asin': 'B000000002', 'brand': 'Northpeak'},
        {'title': 'Oak Tray', 'size': 'S', 'url': 'https://shop.example/tray', 'upc': '012345678905'},
        {'title': 'Oak Tray', 'size': 'M', 'url': 'https://shop.example/tray'},
        {'title': 'Volt Power Bank 10000 mAh'},
        {'title': 'Shoe', 'url': 'https://www.amazon.com/Shoe/dp/B000000002/ref=x'},
        {'name': 'Serving board', 'gtin': '0012345678905'},
        {'productName': 'Volt power bank, 10,000mAh'},
    )
    copies = world.output(rows, matchPreset='products', output='duplicate-items')
    assert [(row['at'], row['duplicateOf']) for row in copies] == [(5, 1), (6, 2), (7, 4)]


def test_pages(world):
    texts = [' '.join(f'{topic}{number}' for number in range(200)) for topic in 'ab']
    rows = numbered(
        {'url': 'https://docs.example/a', 'text': texts[0]},
        {'url': 'https://docs.example/b', 'text': texts[1]},
        {'url': 'https://docs.example/print/a', 'markdown': f'# {texts[0]} Printed today'},
        {'url': 'http://www.docs.example/b/?utm_source=x'},
    )
    assert ats(world.output(rows, matchPreset='pages')) == [0, 1]


def test_the_summary_has_the_rules_used_and_they_can_be_given_as_they_are(world):
    rows = numbered(place('Iron Gym', '3 Mill Lane', 53.7), place('The Iron Gym', None, 53.7001), place('Bakery', '1 Quay St'))  # fmt: skip
    rules = world.run(rawData=rows, matchPreset='places').summary['matchRules']
    assert [rule['name'] for rule in rules] == ['name and details', 'name and position']
    assert ats(world.output(rows, matchRules=rules)) == [0, 2]


@pytest.mark.parametrize('preset', ['places', 'contacts', 'products', 'pages'])
def test_too_few_known_columns(world, preset):
    assert '"key"' in world.refusal('FIELD_NOT_FOUND', rawData=keyed('ab'), matchPreset=preset)
    assert world.run(datasetIds=[world.source([])], matchPreset=preset).status == 'SUCCEEDED'


def test_a_list_works_by_its_own_columns_or_stops_the_run(world):
    given = {'rawData': numbered({'email': 'a@x.example'}, {'email': 'b@x.example'}), 'matchPreset': 'contacts'}
    for name in ('E-mail Address', 'Courriel'):
        assert ats(world.run(datasetIdsOfFilterItems=[world.source([{name: 'A@x.example'}])], **given).rows) == [1]
    assert '"Kunde"' in world.refusal(
        'FIELD_NOT_FOUND', datasetIdsOfFilterItems=[world.source([{'Kunde': 7}])], **given
    )


PLACE = {'title': 'Harbour Dental', 'street': '12 Quay St', 'city': 'Boston', 'phone': '(617) 555-0123', 'website': 'https://www.harbour-dental.com/'}  # fmt: skip
PERSON = {'fullName': 'Sam Example', 'emails': ['info@h.example', 'sam@h.example'], 'phone': '+1 617 555 0199'}


@pytest.mark.parametrize(
    ('preset', 'scraped', 'export'),
    [
        ('places', PLACE, 'Record ID,Company name,Company owner,Company Domain Name\n1,Harbour Dental,Bo Ray,harbour-dental.com'),
        ('places', PLACE, 'First Name,Last Name,Title,Account Name,Mailing Street,Mailing City\nA,B,Owner,Harbour Dental,12 Quay Street,Boston'),
        ('places', PLACE, 'Organization - Name,Organization - Address\nHarbour Dental Inc,"12 Quay St, Boston, MA"'),
        ('places', PLACE, "First Name,Title,Company,Corporate Phone\nA,Owner,Harbour Dental,'+1 617-555-0123"),
        ('contacts', PERSON, 'First Name,Last Name,Email,Secondary Email\nS,Example,s@other.example,sam@h.example'),
        ('contacts', PERSON, 'Person - Name,Person - Phone - Mobile\nSam Example,617 555 0199'),
        ('contacts', PERSON, 'Email\ninfo@h.example'),
        ('contacts', PERSON, 'Account Email\nsam@h.example'),
        ('contacts', PERSON, 'Name,Email,Courriel\nS,s@other.example,sam@h.example'),
        ('contacts', PERSON, 'Kunde,Adresse\nExample,sam@h.example'),
        ('products', {'title': 'Oak Serving Tray', 'brand': 'Alder'}, 'Handle,Title,Vendor,Option1 Value\ntray,Oak Serving Tray,Alder,Default Title'),
    ],
)  # fmt: skip
def test_an_export_leaves_its_rows_out(world, tmp_path, preset, scraped, export):
    (path := tmp_path / 'export.csv').write_text(export)
    assert world.output([scraped], matchPreset=preset, filterFiles=[str(path)]) == []


def test_a_listed_person_leaves_out_nobody_who_only_has_the_same_salesperson(world):
    ann, bo = ({'name': it, 'Email': f'{it}@x.example', 'Sales Rep Email': 'kim@us.example'} for it in ('Ann', 'Bo'))
    assert world.output([ann, bo], matchPreset='contacts', datasetIdsOfFilterItems=[world.source([ann])]) == [bo]


def test_a_list_leaves_out_no_colleague_or_neighbour(world):
    neighbours = [place(name, '12 Quay St') for name in ('Harbour Nails', 'Harbour Pizza')]
    for preset, rows in [('contacts', colleagues('Ann Lee', 'Bo Ray', 'Mary Lee')), ('places', neighbours)]:
        assert world.output(rows, matchPreset=preset, datasetIdsOfFilterItems=[world.source(rows[:1])]) == rows[1:]


def test_an_accessory_at_a_fraction_of_the_price_is_not_even_likely(world):
    rows = [{'title': 'Orbit S24 Ultra 5G', 'price': '$1,199'}, {'title': 'Orbit S24 Ultra 5G Hülle', 'price': '$9'}]
    assert world.output(rows, matchPreset='products', matchLevel='likely') == rows


def test_a_preset_takes_rules_of_ones_own(world):
    rows = numbered(*(place(name, None, licence=licence) for name, licence in (('A', 1), ('B', 2), ('C', 1))))
    given = {'rawData': rows, 'matchPreset': 'places'}
    assert ats(world.run(matchRules=[{'conditions': [{'field': 'licence'}]}], **given).rows) == [0, 1]
    assert '"licence"' in world.refusal('FIELD_NOT_FOUND', matchRules=[{'conditions': [{'field': 'license'}]}], **given)


def colleagues(*names, **more):
    return [{'Full Name': name, 'Company': 'Acme', 'Phone': '212 555 0100', **more} for name in names]


PROSE = ' '.join(f'word{number}' for number in range(400))
DIFFERENT_THINGS = {
    'a chain with one phone': ('places', [place('Burger Barn', None, lat, phone='800 555 0100') for lat in (50, 50.05)]),
    'one address in two towns': ('places', [place('Burger Barn', '12 Main St', lat) for lat in (40, 50)]),
    'two postcodes': ('places', [place('Burger Barn', '12 Main St', postalCode=it) for it in ('10001', '94110')]),
    'two postcodes with one phone': ('places', [place('Burger Barn', None, zip=it, phone='800 555 0100') for it in ('10001', '94110')]),
    'a column of house numbers': ('places', [place('Burger Barn', 'Main St', houseNumber=it) for it in (12, 98)]),
    'IDs that differ in case': ('places', [place('Iron Gym', '1 Main St', placeId=it) for it in ('ChIJab', 'ChIJAB')]),
    'near first names': ('contacts', colleagues('Tim Baker', 'Tom Baker', 'Daniel Meyer', 'Danielle Meyer')),
    'swapped endings': ('contacts', colleagues('Christian Bauer', 'Christina Bauer')),
    'only a first name': ('contacts', numbered(*[{'name': 'John', 'company': 'Acme'}] * 2)),
    'near surnames': ('contacts', colleagues('Alex Chen', 'Alex Chan', 'Wei Li', 'Wei Liu')),
    'numbered mailboxes': ('contacts', [colleagues('Ann Lee', Email=f'ann{it}@acme.example')[0] for it in ('', 2)]),
    'two profiles': ('contacts', [colleagues('Ann Lee', url=f'https://linkedin.com/in/{it}')[0] for it in 'ab']),
    'hidden names': ('contacts', colleagues('LinkedIn Member', 'LinkedIn Member', 'Ann Lee')),
    'hidden emails': ('contacts', colleagues('Ann Lee', 'Bo Ray', Email='email_not_unlocked@domain.com')),
    'no email': ('contacts', colleagues('Ann Lee', 'Bo Ray', Email='ask at the desk')),
    'a shared mailbox': ('contacts', colleagues('Ann Lee', 'Bo Ray', Email='bookings@acme.example')),
    'a company as the name': ('contacts', [{'name': 'Acme', 'First Name': it, 'Phone': '212 555 0100'} for it in ('Ann', 'Bo')]),
    'a made-up barcode': ('products', [{'title': it, 'gtin': '9999999999999'} for it in ('Oak Tray', 'Steel Kettle')]),
    'two directions': ('products', [{'title': f'Orbit {it} adapter'} for it in ('HDMI to VGA', 'VGA to HDMI')]),
    'two brands': ('products', [{'title': 'Steel Water Bottle 750ml', 'brand': it} for it in ('Hydra', 'Alder')]),
    'options': ('products', [{'Title': 'Oak Tray', 'Option1 Value': it} for it in ('Round', 'Square')]),
    'further options': ('products', [{'Title': 'Oak Tray', 'Option1 Value': 'Red', 'Option2 Value': it, 'Option3 Value': that} for it in 'SM' for that in ('Round', 'Square')]),
    'capacities': ('products', [{'title': 'Orbit Phone 15', 'storage': it} for it in ('128GB', '256GB')]),
    'stock codes': ('products', [{'title': 'Oak Tray', 'url': 'https://shop.example/t', 'sku': it} for it in ('T-1', 'T-2')]),
    'one text for two sizes': ('pages', [{'metadata': {'title': f'Orbit {it} GB'}, 'text': PROSE} for it in (128, 256)]),
    'another title': ('pages', [{'title': it, 'text': PROSE} for it in ('Joins', 'Print view')]),
    'one salesperson': ('contacts', [{'name': it, 'Contact Owner': 'rep@us.example', 'Betreuer': 'rep@us.example'} for it in ('Ann Lee', 'Bo Ray')]),
    'one relative': ('contacts', [{'name': it, 'Parent Email': 'kim@us.example'} for it in ('Ann Lee', 'Bo Ray')]),
    "a firm's email": ('contacts', [{'name': it, 'Company Email': 'joe@acme.example'} for it in ('Ann Lee', 'Bo Ray')]),
    'one job in one building': ('places', [{'Title': 'Owner', 'Company': it, 'Street': '1 Main St'} for it in ('Acme', 'Zenith', '')]),
    'pages that did not load': ('pages', [{'url': f'https://docs.example/{it}', 'text': 'Enable JavaScript.'} for it in 'ab']),
}  # fmt: skip
COPIES = {
    'a place ID in a link': ('places', [{'title': 'Gym', 'url': 'https://maps.example/?api=1&query_place_id=Ch-1'}, {'placeId': 'Ch-1'}]),
    'flat coordinates': ('places', [{'title': it, 'location/lat': '50.1', 'location/lng': '14.4'} for it in ('Iron Gym', 'The Iron Gym')]),
    'one house in two spots': ('places', [place('Iron Gym', '3 Mill Lane', lat) for lat in (53.7, 53.71)]),
    'a house number in its own column': ('places', [place('Iron Gym', 'Mill Lane', houseNumber=3), place('Iron Gym', '3 Mill Lane')]),
    'a postcode in one row': ('places', [place('Iron Gym', None, zip=it, phone='212 555 0100') for it in ('10001', None)]),
    'a suite written first': ('places', [place('Iron Gym', it) for it in ('12 Main St Suite 4', 'Suite 4, 12 Main St')]),
    'a range of houses': ('places', [place('Iron Gym', it) for it in ('14 Main St', '12-14 Main St')]),
    'a floor written first': ('places', [place('Iron Gym', it) for it in ('12 High Street', 'First Floor, 12 High Street')]),
    'a building with a number': ('places', [place('Iron Gym', it) for it in ('One Liberty Plaza, 165 Liberty St', '165 Liberty St')]),
    'a terminal': ('places', [place('Iron Gym', it) for it in ('Terminal 2, Airport Rd 100', '100 Airport Rd')]),
    'a whole name with only a comma': ('contacts', [{'name': 'Lee,Ann', 'company': 'Acme'}] * 2),
    'a whole name with no space': ('contacts', [{'name': '田中太郎', 'company': 'Acme'}] * 2),
    'a mistyped name': ('contacts', colleagues('Jonathan Baker', 'Jonahtan Baker')),
    'a list of emails': ('contacts', [{'emails': ['ann@acme.example']}, {'Person - Email - Work': 'ann@acme.example'}]),
    'a phone given as a mobile': ('contacts', [{'name': 'Ann Lee', it: '212 555 0100'} for it in ('Phone', 'Mobile')]),
    'no barcode': ('products', [{'title': 'Oak Tray Large', 'upc': it} for it in ('Does not apply', '012345678905')]),
    'two shops': ('products', [{'title': 'Alder Oak Tray', 'sku': it} for it in ('48213', 'TRAY-OAK')]),
    'a model code with a prefix': ('products', [{'title': 'Tonar Belt Turntable', 'mpn': it} for it in ('LX250', 'TON-LX250/B')]),
    'a second email': ('contacts', [{'emails': ['a@x.example', 'b@y.example']}, {'Secondary Email': 'B@y.example'}]),
    'a phone in a column with any name': ('contacts', [{'name': 'Ann Lee', it: '+44 1482 496000'} for it in ('Phone', 'Rufnummer')]),
    'an email in a column with any name': ('contacts', [{'name': 'Ann Lee', it: 'ann@x.example'} for it in ('Email', 'Courriel')]),
    'one title': ('pages', [{'title': it, 'text': PROSE} for it in ('Joins | Docs', 'joins - docs', None)]),
}  # fmt: skip


@pytest.mark.parametrize('case', DIFFERENT_THINGS)
def test_different_things_stay_apart(world, case):
    preset, rows = DIFFERENT_THINGS[case]
    assert world.output(rows, matchPreset=preset) == rows


@pytest.mark.parametrize('case', COPIES)
def test_copies_match(world, case):
    preset, rows = COPIES[case]
    assert world.output(rows, matchPreset=preset) == rows[:1]


@pytest.mark.parametrize(
    ('preset', 'column', 'values'),
    [
        ('products', 'asin', ['Does not apply', 0, False]),
        ('products', 'gtin', ['1234567890123', '123456789012']),
        ('places', 'placeId', ['0', 'error']),
        ('pages', 'url', ['about:blank', '#']),
        ('contacts', 'linkedinUrl', [f'https://linkedin.com/in/{it}' for it in ('unavailable/', 'undefined', '%20')]),
        ('contacts', 'email', ['j***@acme.example', 'name@acme.example', 'info.uk@acme.example', 'Acme <info@acme.example>', 'accounting@acme.example']),
    ],
)  # fmt: skip
def test_a_stand_in_for_an_id_joins_nothing(world, preset, column, values):
    for value in values:
        rows = [
            {'name': name, 'address': name, 'company': 'Acme', 'text': name * 20, column: value}
            for name in ('Ann Lee', 'Bo Ray')
        ]
        assert world.output(rows, matchPreset=preset) == rows


def test_a_row_without_an_id_does_not_join_two_ids(world):
    rows = numbered(
        place('Burger Barn', '12 Main St, Hull', placeId='a', phone='800 555 0100'),
        place('Burger Barn', None, 50, phone='800 555 0100'),
        place('Burger Barn', '98 Oak Rd, York', 50, placeId='b'),
    )
    copies = world.output(rows, matchPreset='places', output='duplicate-items')
    assert [(row['at'], row['duplicateOf']) for row in copies] in ([(1, 0)], [(2, 1)])
