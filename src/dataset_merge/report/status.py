"""The live status line."""

from dataset_merge.sources.reader import Pass

_SECS_BEFORE_AN_ESTIMATE = 2


def status_line(reading: Pass | None, written: int, now: float) -> str:
    if reading is None:
        return 'Finding the sources.'
    line = f'{reading.purpose}: {reading.done:,} of {reading.total:,} rows ({100 * reading.done // reading.total}%)'
    line += f', {written:,} written.' if written else '.'
    elapsed = now - reading.started
    if elapsed >= _SECS_BEFORE_AN_ESTIMATE and 0 < reading.done < reading.total:
        line += f' About {_duration(elapsed * (reading.total - reading.done) / reading.done)} left.'
    return line


def _duration(secs: float) -> str:
    for unit, size in (('h', 3600), ('min', 60)):
        if secs >= 1.5 * size:
            return f'{secs / size:.0f} {unit}'
    return f'{max(1, secs):.0f} s'
