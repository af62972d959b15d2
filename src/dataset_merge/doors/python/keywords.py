"""The keywords of `merge`, made from the input models by `scripts/generate.py`."""
# ruff: noqa: E501
# fmt: off

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class Keywords(TypedDict, total=False):
    dataset_ids: Sequence[str] | None
    files: Sequence[str | PathLike[str]] | None
    fields: Sequence[str] | None
    job: Literal['auto', 'merge', 'join', 'filter', 'columns', 'summarise', 'changes', 'check-duplicates', 'provenance', 'forget', 'inspect'] | None
    normalize: Sequence[Literal['trim', 'spaces', 'number', 'case', 'accents', 'punctuation', 'sort-keys', 'url', 'domain', 'email', 'phone']] | None
    phone_region: str | None
    match_preset: Literal['places', 'contacts', 'products', 'pages'] | None
    keep: Literal['first', 'last', 'highest', 'lowest', 'most-complete', 'merged'] | None
    keep_by: str | None
    where: str | None
    dataset_ids_of_filter_items: Sequence[str] | None
    filter_files: Sequence[str | PathLike[str]] | None
    memory_name: str | None
    query: str | None
    columns: Sequence[str] | None
    output_dataset_id: str | None
    output_write: Literal['append', 'replace', 'upsert'] | None
    dry_run: bool | None
    preview_rows: int | None
    redact_values: bool | None
    max_removed_percent: float | None
    output_to: Literal['dataset', 'key-value-store'] | None
    output: Literal['unique-items', 'duplicate-items', 'pairs', 'questions', 'nothing'] | None
    append_dataset_ids: bool | None
    actor_or_task_id: str | None
    only_runs_newer_than: str | None
    raw_data: Sequence[Mapping[str, Any]] | None
    file_options: Mapping[str, Any] | None
    rename_columns: Mapping[str, Any] | None
    fields_to_load: Sequence[str] | None
    offset: int | None
    limit: int | None
    match_level: Literal['sure', 'likely'] | None
    sources_are_unique: bool | None
    match_rules: Sequence[Mapping[str, Any]] | None
    match_decisions: Sequence[str | PathLike[str]] | None
    ignore_fields: Sequence[str] | None
    rows_without_key: Literal['keep', 'match', 'drop'] | None
    filter_field_names: Mapping[str, Any] | None
    watch_fields: Sequence[str] | None
    min_change_percent: float | None
    report_removed: bool | None
    compare_with: str | None
    compare_with_file: Sequence[str | PathLike[str]] | None
    forget_after_days: float | None
    additional_dataset_ids: Sequence[str] | None
    join_file: Sequence[str | PathLike[str]] | None
    join_keys: Sequence[str] | None
    join_kind: Literal['inner', 'left', 'full', 'semi', 'anti'] | None
    group_by: Sequence[str] | None
    calculation: Literal['count', 'count_distinct', 'sum', 'mean', 'median', 'min', 'max', 'first', 'list'] | None
    calculation_column: str | None
    compute: Mapping[str, Any] | None
    sort_by: Sequence[str] | None
    top_rows: int | None
    top_rows_per: Sequence[str] | None
    decimal_mark: Literal['.', ','] | None
    date_order: Literal['day-first', 'month-first'] | None
    pipeline: Mapping[str, Any] | str | None
    pre_dedup_transform_function: str | None
    post_dedup_transform_function: str | None
    custom_input_data: Mapping[str, Any] | None
    mode: Literal['dedup-after-load', 'dedup-as-loading'] | None
    max_rows: int | None
    field_mappings: Mapping[str, Any] | None
    dataset_id: str | None
    only_runs_older_than: str | None
    key_value_store_record: str | None
    file_sheets: Sequence[str] | None
    file_encoding: str | None
    inline_items: Sequence[Mapping[str, Any]] | None
    slicing_scope: Literal['per-dataset', 'combined'] | None
    on_unknown_write: Literal['verify', 'stop'] | None
    on_unknown_transform: Literal['stop', 'rerun'] | None
    unknown_write_wait_secs: float | None
    parallel_loads: int | None
    parallel_pushes: int | None
    upload_batch_size: int | None
    verbose_log: bool | None
    max_group_size: int | None
    null_as_unique: bool | None
    batch_size_load: int | None
    join_other_keys: Sequence[str] | None
    join_cardinality: Literal['one-to-one', 'many-to-one', 'one-to-many', 'many-to-many'] | None
    join_keys_as_text: bool | None
    join_suffix: str | None
    filter_column: str | None
    filter_comparison: Literal['eq', 'ne', 'gt', 'gte', 'lt', 'lte', 'contains', 'starts_with', 'ends_with'] | None
    filter_value: str | float | bool | None
    columns_mode: Literal['keep', 'drop'] | None
    result_column: str | None
    pipeline_url: str | None
    field: str | None
    min_duplications: int | None
    show_indexes: bool | None
    show_items: bool | None
    show_missing: bool | None
    check_only_clean_items: bool | None
    pre_check_function: str | None
    batch_size: int | None
    profile: Literal['auto', 'apify', 'generic', 'AP-002', 'AP-003', 'AP-014', 'AP-021', 'AP-027'] | None
    start_offset: int | None
    include_original: bool | None
    output_mode: Literal['default', 'default_and_named'] | None
    output_dataset_name: str | None
