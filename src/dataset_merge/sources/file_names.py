"""Which entries of `fileOptions` belong to which of a run's files."""

from collections import Counter
from dataclasses import replace
from pathlib import Path, PurePath
from urllib.parse import unquote

from dataset_merge.errors import Code, RunError
from dataset_merge.formats.options import FileOptions
from dataset_merge.sources.locations import file_label, is_link
from dataset_merge.sources.references import without_query
from dataset_merge.sources.wanted import FILTER, MASTER, Copied, File, Inline, Record, SourceRequest
from dataset_merge.wording import listed

_THE_WHOLE_LINK = '<its whole link>'


class FileNames:
    """Refuses a name that matches no file as soon as it is made, which is before any file is read."""

    def __init__(self, request: SourceRequest, scratch: Path) -> None:
        self._settings = request.file_settings
        self._scratch = scratch
        files = {each for group in request.groups.values() for each in group if isinstance(each, File | Record)}
        self._files_by_name = Counter(name for file in files for name in set(self._names(file)))
        if unknown := [name for name in self._settings.by_name if name not in self._files_by_name]:
            labels = sorted(set(map(self.label, files)))
            raise RunError(
                Code.INVALID_INPUT,
                f'"fileOptions" names {listed(list(map(without_query, unknown)))}, and the run reads no such file. '
                + (f'Name one of {listed(labels, 20)}, or give "*" for all.' if labels else 'Remove it.'),
            )

    def label(self, wanted: Copied) -> str:
        if isinstance(wanted, Record):
            return f'{wanted.store.text}+{wanted.key}'
        return wanted.label if isinstance(wanted, Inline) else file_label(wanted.location, self._scratch)

    def shortest(self, wanted: Copied) -> str:
        """The shortest name that means this file alone, and that a message may show."""
        label = self.label(wanted)
        for name in (_last_part(label), label):
            if self._files_by_name[name] <= 1:
                return name
        return _THE_WHOLE_LINK if is_link(label) else label

    def own_options(self, wanted: Copied) -> FileOptions:
        """The options that were given by one of the file's names. A fuller name overrides a shorter one."""
        options = FileOptions()
        for name in self._names(wanted):
            options = self._settings.by_name.get(name, FileOptions()).over(options)
        return options

    def options(self, wanted: Copied, group: str) -> FileOptions:
        general = self._settings.for_every_file
        if group == FILTER:  # a list must not lose sheets to a choice that was meant for the sources
            general = replace(general, sheets=None)
        elif group == MASTER:
            # After its first run, an upsert's list is as we write it, whatever the sources are like. Only our CSV
            # always starts with a byte-order mark, which overrides an encoding.
            is_csv = self.label(wanted).lower().endswith('.csv')
            general = FileOptions(encoding=general.encoding if is_csv else None)
        return self.own_options(wanted).over(general)

    def _names(self, wanted: Copied) -> list[str]:
        label = self.label(wanted)
        return [_last_part(label), label, wanted.location if isinstance(wanted, File) else label]


def _last_part(label: str) -> str:
    return unquote(PurePath(label).name) if is_link(label) else PurePath(label).name
