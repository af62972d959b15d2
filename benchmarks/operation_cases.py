"""Each operation and SQL function, with the same job in Polars where that has one. See `operations.py` for the names."""

from typing import Any

OTHER = {'additionalDatasetIds': ['OTHER']}
Case = tuple[dict[str, Any], str]


def operation(kind: str, column: str | None, polars: str, /, **settings: Any) -> Case:
    step = {'id': 'step', 'type': kind, **({'column': column} if column else {}), **settings}
    return {'pipeline': {'operations': [step]}}, polars


def check(kind: str, column: str, polars: str, /, **settings: Any) -> Case:
    return operation(kind, column, polars, on_error='set_null', **settings)


def with_another(kind: str, polars: str, /, **settings: Any) -> Case:
    given, _ = operation(kind, None, '', **settings)
    given['pipeline']['inputs'] = {'other': {'dataset_id': 'OTHER'}}
    return given | OTHER, polars


def function(sql: str, polars: str = '') -> Case:
    return {'compute': {'result': sql}}, polars and f"({polars}).alias('result')"


def condition(sql: str, polars: str) -> Case:
    return {'where': sql}, f'rows.filter({polars})'


def calculation(sql: str, polars: str) -> Case:
    return {
        'query': f'SELECT city, {sql} AS result GROUP BY city'
    }, f"rows.group_by('city', maintain_order=True).agg({polars})"


TITLE = "c('title').str"
OPERATIONS = {
    'trim': operation('trim', 'title', f'{TITLE}.strip_chars()'),
    'lowercase': operation('lowercase', 'city', "c('city').str.to_lowercase()"),
    'uppercase': operation('uppercase', 'title', f'{TITLE}.to_uppercase()'),
    'collapse_whitespace': operation('collapse_whitespace', 'title', rf"{TITLE}.replace_all(r'\s+', ' ').str.strip_chars()"),
    'strip_html': operation('strip_html', 'html', ''),
    'replace': operation('replace', 'title', f"{TITLE}.replace_all('a', 'b', literal=True)", pattern='a', replacement='b'),
    'extract': operation('extract', 'url', r"c('url').str.extract(r'/(\d+)')", pattern=r'/(\d+)'),
    'split': operation('split', 'title', f"{TITLE}.split(' ')", separator=' '),
    'null_if': operation('null_if', 'likes', 'p.when(likes != 0).then(likes)', values=[0, 'N/A']),
    'fill_null': operation('fill_null', 'likes', 'likes.fill_null(0)', value=0),
    'cast': check('cast', 'price', 'price', to='float64'),
    'parse_number': check('parse_number', 'amount', "c('amount').str.replace_all('[$,]', '').cast(p.Float64)"),
    'parse_date': check('parse_date', 'day', "c('day').str.to_date('%d/%m/%Y')", format='%d/%m/%Y'),
    'json_parse': check('json_parse', 'json', "c('json').str.json_decode(p.Struct({'n': p.Int64}))"),
    'normalize_url': check('normalize_url', 'url', ''),
    'normalize_phone': check('normalize_phone', 'phone', '', region='US'),
    'require': check('require', 'title', f"p.when({TITLE}.strip_chars() != '').then('title')"),
    'validate_email': check('validate_email', 'email', ''),
    'validate_url': check('validate_url', 'url', ''),
    'validate_regex': check('validate_regex', 'email', r"p.when(c('email').str.contains(r'^\w+@')).then('email')", pattern=r'^\w+@'),
    'validate_range': check('validate_range', 'price', "p.when(price.is_between(0, 5000)).then('price')", min=0, max=5000),
    'validate_enum': check('validate_enum', 'likes', "p.when(likes.is_in(range(900))).then('likes')", values=list(range(900))),
    'rename': operation('rename', 'title', "rows.rename({'title': 'name'})", to='name'),
    'select': operation('select', None, "rows.select('url', 'price')", columns=['url', 'price']),
    'drop': operation('drop', 'title', "rows.drop('title')"),
    'flatten': operation('flatten', 'seller', "rows.unnest('seller', separator='.')"),
    'deduplicate': operation('deduplicate', 'url', "rows.unique('url', keep='first', maintain_order=True)"),
    'filter': operation('filter', 'price', 'rows.filter(price > 1500)', comparison='gt', value=1500),
    'limit': operation('limit', None, "rows.filter(p.int_range(p.len()).over('city') < 100)", count=100, per='city'),
    'drop_nulls': operation('drop_nulls', 'likes', "rows.drop_nulls('likes')"),
    'explode': operation('explode', 'tags', "rows.explode('tags')"),
    'sort': operation('sort', 'title', f'rows.sort({TITLE}.to_lowercase(), maintain_order=True)'),
    'union': with_another('union', "p.concat([rows, other], how='diagonal')", inputs=['other']),
    'join': with_another('join', "rows.join(other, 'id', 'left', maintain_order='left')", input='other', keys=['id'], kind='left', cardinality='many-to-one'),
    'group_by': operation('group_by', 'url', "rows.group_by('url', maintain_order=True).agg(price.max())", aggregations=[{'function': 'max', 'column': 'price'}]),
}  # fmt: skip
FUNCTIONS = {
    '+': function('price + likes', 'price + likes'),
    '-': function('price - likes', 'price - likes'),
    '*': function('price * 1.21', 'price * 1.21'),
    '/': function('likes / price', 'likes / price'),
    'mod()': function('mod(likes, 7)', 'likes % 7'),
    'round()': function('round(likes / price * 100, 1)', '(likes / price * 100).round(1)'),
    'abs()': function('abs(-price)', '(-price).abs()'),
    'floor()': function('floor(price)', 'price.floor()'),
    'ceil()': function('ceil(price)', 'price.ceil()'),
    'greatest()': function('greatest(price, likes)', 'p.max_horizontal(price, likes)'),
    'least()': function('least(price, likes)', 'p.min_horizontal(price, likes)'),
    'number()': function('number(amount)', "c('amount').str.replace_all('[$,]', '').cast(p.Float64)"),
    'CAST': function('CAST(price AS INTEGER)', 'price.round().cast(p.Int64)'),
    'CASE': function("CASE WHEN price > 1500 THEN 'dear' ELSE 'cheap' END", "p.when(price > 1500).then(p.lit('dear')).otherwise(p.lit('cheap'))"),
    'coalesce()': function('coalesce(likes, 0)', 'p.coalesce(likes, 0)'),
    'nullif()': function("nullif(city, 'Oslo')", "p.when(c('city') != 'Oslo').then('city')"),
    'lower()': function('lower(title)', f'{TITLE}.to_lowercase()'),
    'upper()': function('upper(title)', f'{TITLE}.to_uppercase()'),
    'trim()': function('trim(title)', f'{TITLE}.strip_chars()'),
    'length()': function('length(title)', f'{TITLE}.len_chars()'),
    'md5()': function('md5(title)'),
    'left()': function('left(title, 5)', f'{TITLE}.head(5)'),
    'right()': function('right(title, 5)', f'{TITLE}.tail(5)'),
    'substr()': function('substr(title, 3, 8)', f'{TITLE}.slice(2, 8)'),
    'replace()': function("replace(title, 'a', 'b')", f"{TITLE}.replace_all('a', 'b', literal=True)"),
    'split_part()': function("split_part(email, '@', 2)", "c('email').str.split('@').list.get(1)"),
    'concat()': function("concat(city, ': ', title)", "p.concat_str('city', p.lit(': '), 'title')"),
    'joined text': function("city || ': ' || title", "p.concat_str('city', p.lit(': '), 'title')"),
    'regexp_extract()': function(r"regexp_extract(url, '/(\d+)', 1)", r"c('url').str.extract(r'/(\d+)')"),
    'regexp_replace()': function(r"regexp_replace(url, '\?.*', '')", r"c('url').str.replace(r'\?.*', '')"),
    'array_to_string()': function("array_to_string(tags, ' ')", "c('tags').list.join(' ')"),
    'date()': function('date("at")', 'at.dt.date()'),
    'year()': function('year("at")', 'at.dt.year()'),
    'date_part()': function("date_part('dow', \"at\")", 'at.dt.weekday()'),
    'date_trunc()': function("date_trunc('month', \"at\")", "at.dt.truncate('1mo')"),
    'strftime()': function("strftime(\"at\", '%d %b %Y')", "at.dt.strftime('%d %b %Y')"),
    'to_timestamp()': function('to_timestamp(id)', "p.from_epoch(c('id').cast(p.Int64))"),
    'INTERVAL': function('"at" + INTERVAL 1 DAY', 'at + p.duration(days=1)'),
    'source()': function('source()', "p.lit('rows')"),
    '=': condition('price = likes', 'price == likes'),
    '<': condition('price < likes', 'price < likes'),
    'BETWEEN': condition('price BETWEEN 100 AND 900', 'price.is_between(100, 900)'),
    'IN': condition('likes IN (1, 2, 3)', 'likes.is_in([1, 2, 3])'),
    'IS NULL': condition('likes IS NULL', 'likes.is_null()'),
    'LIKE': condition("title LIKE '%a_e%'", f"{TITLE}.contains('a.e')"),
    'ILIKE': condition("title ILIKE '%AE%'", f"{TITLE}.contains('(?i)ae')"),
    'contains()': condition("contains(title, 'ae')", f"{TITLE}.contains('ae', literal=True)"),
    'starts_with()': condition("starts_with(city, 'A')", "c('city').str.starts_with('A')"),
    'ends_with()': condition("ends_with(city, 'a')", "c('city').str.ends_with('a')"),
    'regexp_matches()': condition("regexp_matches(title, 'a.e')", f"{TITLE}.contains('a.e')"),
    'list_contains()': condition("list_contains(tags, 'a')", "c('tags').list.contains('a')"),
    'count()': calculation('count(likes)', 'likes.count()'),
    'count(DISTINCT)': calculation('count(DISTINCT url)', "c('url').n_unique()"),
    'sum()': calculation('sum(price)', 'price.sum()'),
    'avg()': calculation('avg(price)', 'price.mean()'),
    'median()': calculation('median(price)', 'price.median()'),
    'min()': calculation('min(price)', 'price.min()'),
    'max()': calculation('max("at")', 'at.max()'),
    'string_agg()': calculation('string_agg(email)', "c('email').str.join(',')"),
    'array_agg()': calculation('array_agg(email)', "c('email')"),
}  # fmt: skip
CASES = OPERATIONS | FUNCTIONS
